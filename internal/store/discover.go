package store

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	discoverEvery = 2 * time.Second
	discoverLimit = 2 * time.Second
)

// followTopology finds the nodes, and keeps doing so until the Store closes. It
// reports the outcome of its first attempt.
func (s *Store) followTopology(first chan<- error) {
	for workedAt := s.Clock.Now(); ; {
		var err error
		// A single server has nothing more to tell, unless it has been given shards.
		if r := s.routes.Load(); len(r.nodes) == 0 || r.layout != Single || s.batchRefused.Swap(false) {
			err = s.discover()
			s.logIfPermanent(err)
		}
		if first != nil {
			first <- err
			first = nil
		}
		if err == nil && s.Healthy() {
			workedAt = s.Clock.Now()
		}
		if !tasks.Sleep(s.ctx, retryAfter(s.Clock.Now().Sub(workedAt))) || !s.awaitDiscovery(err != nil) {
			return
		}
	}
}

// awaitDiscovery waits for discoverEvery, or less if a master may have been
// replaced. It reports whether the Store is still open.
func (s *Store) awaitDiscovery(failed bool) bool {
	if r := s.routes.Load(); len(r.nodes) == 0 || r.layout == Cluster && (failed || !s.Healthy()) {
		return true
	}
	select {
	case <-time.After(discoverEvery):
	case <-s.nodeFailed:
	case <-s.ctx.Done():
	}
	return s.ctx.Err() == nil
}

func (s *Store) discover() error {
	ctx, cancel := context.WithTimeout(s.ctx, discoverLimit)
	defer cancel()
	masters, err := s.conn.Masters(ctx)
	layout := Cluster
	if err == nil && len(masters) == 0 {
		layout, err = s.endpointLayout(ctx)
	}
	if err != nil {
		return err
	}
	before := s.routes.Load().unserved
	for _, n := range s.reroute(layout, masters) {
		s.workers.Go(n.monitor)
	}
	if unserved := s.routes.Load().unserved; unserved > 0 && before == 0 {
		s.Logger.Warn("levee: some slots of the Cluster have no master; serving without them", "slots", unserved)
	}
	return nil
}

// endpointLayout finds out whether there are shards behind an endpoint, by a script
// with keys of many slots. Each service refuses that in its own words, so any
// refusal counts that not every script with one of those keys meets too.
func (s *Store) endpointLayout(ctx context.Context) (Layout, error) {
	script := func(keys []string) conn.Command {
		return conn.Command{Args: append([]string{"EVAL", "return #KEYS", strconv.Itoa(len(keys))}, keys...), FirstKey: 3, Keys: len(keys)}
	}
	keys := spreadKeys(s.Prefix + ":#probe:")
	many := s.conn.Do(ctx, []conn.Command{script(keys)})[0].Err
	if !conn.IsServerError(many) {
		return Single, many
	}
	singly := make([]conn.Command, len(keys))
	for i := range keys {
		singly[i] = script(keys[i : i+1])
	}
	replies := s.conn.Do(ctx, singly)
	if i := slices.IndexFunc(replies, func(r conn.Reply) bool { return conn.IsPermanent(r.Err) }); i >= 0 {
		return Single, replies[i].Err
	}
	if !slices.ContainsFunc(replies, func(r conn.Reply) bool { return r.Err == nil }) {
		return Single, many
	}
	return Sharded, nil
}
