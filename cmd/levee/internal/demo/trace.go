package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/keyfile"
	"github.com/leveecache/levee/cmd/levee/internal/origin"
	"github.com/leveecache/levee/cmd/levee/internal/stage"
)

const (
	traceCallers = 256
	// traceTTL outlasts any replay, so that a second load of a key is a fault.
	traceTTL = 6 * time.Hour
	// maxRequests bounds a replay's memory, which is some bytes a request.
	maxRequests = 10_000_000
)

// A Trace is a run of requests, with each distinct key turned into a product.
type Trace struct {
	Requests []int64
	Distinct int
}

// ReadTrace numbers the keys in the order in which they first appear.
func ReadTrace(file io.Reader) (t Trace, err error) {
	ids := map[string]int64{}
	for line, err := range keyfile.Lines(file) {
		if err != nil {
			return t, err
		}
		if len(t.Requests) == maxRequests {
			return t, fmt.Errorf("more than %s requests; replay a part of it", count(maxRequests))
		}
		if _, ok := ids[line.Key]; !ok {
			ids[line.Key] = int64(len(ids))
		}
		t.Requests = append(t.Requests, ids[line.Key])
	}
	if t.Distinct = len(ids); t.Distinct == 0 {
		return t, errors.New("no keys in it")
	}
	return t, nil
}

// A Replay is what became of a Trace.
type Replay struct {
	Distinct int `json:"distinct_keys"`
	stage.Figures
	Seconds float64 `json:"seconds"`
}

// Replay sends the requests in order through a fleet of levee, as fast as it
// answers. The Stage needs a product for each distinct key. Progress is told
// of each request, from many goroutines.
func (t Trace) Replay(ctx context.Context, s *stage.Stage, progress func()) (Replay, error) {
	fleet, err := s.Start(ctx, stage.Levee{}, stage.Plan{TTL: func(origin.Product) time.Duration { return traceTTL }})
	if err != nil {
		return Replay{}, err
	}
	defer fleet.Close()
	var taken atomic.Int64
	tally, began := fleet.NewTally(), time.Now()
	stage.Together(traceCallers, func(caller int) {
		for i := taken.Add(1) - 1; i < int64(len(t.Requests)) && ctx.Err() == nil; i = taken.Add(1) - 1 {
			tally.Read(ctx, caller, t.Requests[i])
			progress()
		}
	})
	return Replay{Distinct: t.Distinct, Seconds: time.Since(began).Seconds(), Figures: tally.Take()}, ctx.Err()
}
