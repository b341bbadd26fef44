package store

import (
	"context"
	"slices"

	"github.com/leveecache/levee/internal/tasks"
)

func (s *Store) channel() string { return s.Prefix + ":events" }

// Subscribed reports whether the instance hears the fleet's events.
func (s *Store) Subscribed() bool { return s.subscribed.Load() && s.hearsEveryShard() }

// listen stays subscribed until the Store closes. It reports the outcome of
// its first attempt.
func (s *Store) listen(first chan<- error) {
	report := func(err error) {
		select {
		case first <- err:
		default:
		}
	}
	for lostAt := s.Clock.Now(); ; {
		err := s.subscribe(func() {
			s.heartbeats.restart(s.Clock.Now()) // those so far could not be heard
			s.missed()
			s.subscribed.Store(true)
			report(nil)
		})
		report(err)
		s.logIfPermanent(err)
		if s.subscribed.Swap(false) && s.ctx.Err() == nil {
			lostAt = s.Clock.Now()
			s.Logger.Warn("levee: the subscription to invalidations is lost; renewing it", "error", err)
			for _, n := range s.routes.Load().nodes { // it may be the only sign of a new master
				n.interrupted.Store(true)
				n.probeNow()
			}
		}
		if !tasks.Sleep(s.ctx, retryAfter(s.Clock.Now().Sub(lostAt))) {
			return
		}
	}
}

// missed says that every message is heard from now on, and not all were before.
func (s *Store) missed() {
	if s.started.Load() { // else there was nobody to hear them
		s.heardSince.Store(int64(s.Clock.Now()))
	}
	s.Listener.Missed()
}

// subscribe listens until the subscription breaks or goes deaf.
func (s *Store) subscribe(ready func()) error {
	ctx, hangUp := context.WithCancel(s.ctx)
	defer hangUp()
	s.heartbeats.restart(s.Clock.Now())
	s.workers.Go(func() {
		for warned := false; tasks.Sleep(ctx, deafAfter/3); {
			if s.heartbeats.deaf(s.Clock.Now()) {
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
			s.missed()
		}
	})
}

func (s *Store) hearsEveryShard() bool {
	return !slices.ContainsFunc(s.routes.Load().nodes, func(n *node) bool { return s.heartbeats.missing(n.scratchKeys()) })
}
