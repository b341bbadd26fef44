package store

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
)

const (
	scanPageSize = "500"
	// A tracer is a key that a scan of a sharded endpoint has to find.
	tracerInfix = "\x00tracer:"
	tracerLife  = time.Hour
)

var errPartialScan = errors.New("the keys cannot all be listed, since SCAN on this endpoint does not cover every shard")

// Scan yields, a page at a time, the keys on every master that start with the
// prefix, which must have no wildcard. It ends at the first error, and it is one
// if some keys are out of reach.
func (s *Store) Scan(prefix string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		err := s.scan(prefix, func(keys []string) bool { return yield(keys, nil) })
		if err != nil {
			yield(nil, err)
		}
	}
}

func (s *Store) scan(prefix string, yield func([]string) bool) error {
	routes := s.routes.Load()
	if len(routes.nodes) == 0 || routes.unserved > 0 {
		return ErrUnavailable
	}
	// A proxy does not say which shards its SCAN visits, so each is given a key.
	var tracers []string
	if routes.layout == Sharded {
		tracers = spreadKeys(prefix + tracerInfix + rand.Text()[:8] + ":")
		defer s.putAll(slices.Clone(tracers), 0) //nolint:errcheck // they expire anyway
		if err := s.putAll(tracers, tracerLife); err != nil {
			return fmt.Errorf("the keys cannot be listed: %w", err)
		}
	}
	for _, n := range routes.nodes {
		for cursor, more := "0", true; more; more = cursor != "0" {
			page, err := s.DoOne(Op{kind: kindScan, key: n.scratchKeys()[0], args: []string{cursor, "MATCH", prefix + "*", "COUNT", scanPageSize}})
			if cursor = page.Raw(); cursor == "" {
				return fmt.Errorf("the keys cannot be listed: %w", cmp.Or(err, errBadReply))
			}
			keys := page.values[1:]
			tracers = slices.DeleteFunc(tracers, func(key string) bool { return slices.Contains(keys, key) })
			if !yield(slices.DeleteFunc(keys, func(key string) bool { return routes.layout == Sharded && strings.Contains(key, tracerInfix) })) {
				return nil
			}
		}
	}
	if len(tracers) > 0 {
		return errPartialScan
	}
	return nil
}

func (s *Store) putAll(keys []string, life time.Duration) error {
	ops := make([]Op, len(keys))
	for i, key := range keys {
		ops[i] = Put(key, "", life)
	}
	return s.Do(ops)
}
