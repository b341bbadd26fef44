package store

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/leveecache/levee/internal/tasks"
)

// deafAfter is how long a subscription may miss its heartbeats. One can look
// healthy and deliver nothing, as on a master that Sentinel has replaced.
const deafAfter = 3 * probeEvery

// An Event is something that happened to a key.
type Event string

// The events. On the channel each is followed by a space, its sender's id, a
// space, and then keys, each as its length, a colon and its bytes.
const (
	// Dropped says that an entry was deleted, or that a journal has changed.
	Dropped Event = "drop"
	// MarkedStale says that an entry is no longer fresh.
	MarkedStale Event = "stale"
	// Released says that a watched lease has ended.
	Released Event = "wake"
)

// A Listener hears what other instances do. Its methods must not block.
type Listener interface {
	Heard(event Event, key string)
	// Resubscribed says that events are heard again, and that some may have
	// been missed.
	Resubscribed()
}

func (s *Store) channel() string { return s.Prefix + ":events" }

// listen stays subscribed until the Store closes. It reports the outcome of
// its first attempt.
func (s *Store) listen(first chan<- error) {
	report := func(err error) {
		select {
		case first <- err:
		default:
		}
	}
	for {
		err := s.subscribe(func() {
			s.Listener.Resubscribed()
			s.subscribed.Store(true)
			report(nil)
		})
		report(err)
		s.logIfPermanent(err)
		if s.subscribed.Swap(false) && s.ctx.Err() == nil {
			s.Logger.Warn("levee: the subscription to invalidations is lost; renewing it", "error", err)
		}
		if !tasks.Sleep(s.ctx, probeDownEvery) {
			return
		}
	}
}

// subscribe listens until the subscription breaks or goes deaf.
func (s *Store) subscribe(ready func()) error {
	ctx, hangUp := context.WithCancel(s.ctx)
	defer hangUp()
	s.heartbeats.restart(s.Clock.Now())
	s.workers.Go(func() {
		for warned := false; tasks.Sleep(ctx, probeEvery); {
			if s.heartbeats.deaf() {
				hangUp()
			} else if !warned && s.subscribed.Load() && !s.hearsEveryShard() {
				warned = true
				s.Logger.Warn("levee: invalidations from some shards of Redis do not reach this instance")
			}
		}
	})
	events := s.channel()
	return s.conn.Subscribe(ctx, []string{events, events + ":" + s.id}, ready, func(channel, message string) {
		if channel == events {
			s.hear(message)
		} else if s.heartbeats.heard(message, s.Clock.Now()) {
			s.Listener.Resubscribed()
		}
	})
}

func (s *Store) hearsEveryShard() bool {
	return !slices.ContainsFunc(s.routes.Load().nodes, func(n *node) bool { return s.heartbeats.missing(n.scratchKeys()) })
}

// hear passes on the keys of a message, as far as it is well formed.
func (s *Store) hear(message string) {
	verb, message, _ := strings.Cut(message, " ")
	sender, message, _ := strings.Cut(message, " ")
	event := Event(verb)
	if sender == s.id && event != Released {
		return // a writer has already told its own instance
	}
	for {
		digits, rest, found := strings.Cut(message, ":")
		size, err := strconv.Atoi(digits)
		if !found || err != nil || size < 0 || size > len(rest) {
			return
		}
		s.Listener.Heard(event, rest[:size])
		message = rest[size:]
	}
}
