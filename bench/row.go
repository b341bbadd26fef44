package main

import (
	"context"
	"fmt"
	"slices"
)

// A metric is one column of a row.
type metric struct {
	name         string
	moreIsBetter bool
}

var (
	perSecond   = metric{"ops/s", true}
	nanosPerOp  = metric{"ns/op", false}
	ownPerOp    = metric{"program CPU ns/op", false}
	redisPerOp  = metric{"Redis CPU ns/op", false}
	allocations = metric{"allocs/op", false}
	p50         = metric{"p50 µs", false}
	p99         = metric{"p99 µs", false}
	p999        = metric{"p99.9 µs", false}
	loads       = metric{"loads", false}
	// strayLoads spoil a round: they are loads beyond those that the work calls
	// for, as when a late reply makes a subject give up on Redis. Any row shows
	// them if there are any.
	strayLoads = metric{"stray loads", false}
)

// A sample is what one subject did in one round.
type sample map[metric]float64

// A row is one piece of work, which all its subjects do.
type row struct {
	name, title string
	subjects    []subject
	// metrics are the columns. The first is the one that subjects are compared by.
	metrics []metric
	// targets hold on loopback, and farTargets with Redis farDelay away.
	targets, farTargets []target
	far                 bool
	// once marks a row that counts rather than times, so one round is enough.
	once bool
	// run is called with an empty Redis.
	run func(context.Context, subject) (sample, error)
}

// A target bounds one of levee's figures from its worse side.
type target struct {
	text   string
	metric metric
	bound  float64
	// against, if set, makes the figure a ratio to the best of these subjects.
	against func(subject) bool
	// theirs is the metric taken from them, if it is another than levee's.
	theirs metric
}

func peers(s subject) bool           { return s.role == rolePeer }
func leaselessPeers(s subject) bool  { return peers(s) && s.name != rueidisAside.name }
func pipeliningPeers(s subject) bool { return peers(s) && s.pipelines }

func oneOf(subjects ...subject) func(subject) bool {
	return func(s subject) bool {
		return slices.ContainsFunc(subjects, func(other subject) bool { return other.name == s.name })
	}
}

// measure runs the row's subjects in turn, round after round. Each round starts
// with the next subject, so that drift and position favour none.
func (b *bench) measure(ctx context.Context, r row) (rowReport, error) {
	if b.far = r.far; r.far && b.relay == nil {
		var err error
		if b.relay, err = startRelay(b.redis.Addr()); err != nil {
			return rowReport{}, err
		}
	}
	rounds := b.rounds
	if r.once {
		rounds = 1
	}
	samples := make([][]sample, len(r.subjects))
	for round := range rounds {
		for turn := range r.subjects {
			i := (round + turn) % len(r.subjects)
			if err := b.flush(); err != nil {
				return rowReport{}, err
			}
			s, err := r.run(ctx, r.subjects[i])
			if err != nil {
				return rowReport{}, fmt.Errorf("%s, %s: %w", r.name, r.subjects[i].name, err)
			}
			samples[i] = append(samples[i], s)
		}
	}
	return summarize(r, samples), ctx.Err()
}

// addr is where the subjects of the present row find Redis.
func (b *bench) addr() string {
	if b.far {
		return b.relay.addr
	}
	return b.redis.Addr()
}

func (b *bench) flush() error {
	_, err := b.redis.Do("FLUSHALL", "SYNC")
	return err
}
