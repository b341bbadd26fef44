package driver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/leveecache/levee"
)

// TagOf returns the tag of a row.
func TagOf(id int64) string { return fmt.Sprint("row:", id) }

// A writer is a Cache or an Invalidator.
type writer interface {
	Invalidate(context.Context, ...int64) error
	MarkStale(context.Context, ...int64) error
	InvalidateTags(context.Context, ...string) error
	Clear(context.Context) error
}

type cache = levee.Cache[int64, Row]

type instance struct {
	client *levee.Client
	config Config
	origin remoteOrigin
	caches map[string]writer
}

func openInstance(c Config, origin remoteOrigin) (*instance, error) {
	client, err := levee.Open(c.URL, levee.ClientOptions{Prefix: c.Prefix, RedisTimeout: c.RedisTimeout, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	in := &instance{client: client, config: c, origin: origin, caches: map[string]writer{}}
	if err := in.addCaches(c.Caches); err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return in, nil
}

func (in *instance) addCaches(names []string) (err error) {
	for _, name := range names {
		if in.config.WriteOnly {
			in.caches[name], err = levee.NewInvalidator[int64](in.client, name)
		} else {
			in.caches[name], err = levee.New(in.client, name, in.config.options(in.origin))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c Config) options(origin remoteOrigin) levee.Options[int64, Row] {
	opts := levee.Options[int64, Row]{TTL: time.Hour, NotFoundTTL: time.Hour, LoadMany: origin.load, Local: levee.LocalOptions{MaxAge: c.MaxAge}}
	if c.NoLocalTier {
		opts.Local.MaxBytes = levee.Off
	}
	if !c.NoTags {
		opts.Tags = func(id int64, _ Row) []string { return []string{TagOf(id)} }
	}
	if c.Bloom {
		// A spot check would find a row that the filter hides.
		opts.Bloom = levee.BloomOptions[int64]{Keys: origin.keys, ChecksPerSecond: levee.Off}
	}
	return opts
}

func (in *instance) read(ctx context.Context, r Read) ([]Row, error) {
	c, ok := in.caches[r.Cache].(*cache)
	if !ok {
		return nil, fmt.Errorf("the instance does not read %q", r.Cache)
	}
	found, err := c.GetMany(ctx, r.Keys)
	rows := make([]Row, len(r.Keys))
	for i, key := range r.Keys {
		rows[i] = found[key]
	}
	return rows, err
}

func (in *instance) write(ctx context.Context, w Write) error {
	target, known := in.caches[w.Cache]
	c, reads := target.(*cache)
	switch {
	case !known:
		return fmt.Errorf("the instance has no cache %q", w.Cache)
	case w.Method == Invalidate:
		return target.Invalidate(ctx, w.Row.ID)
	case w.Method == MarkStale:
		return target.MarkStale(ctx, w.Row.ID)
	case w.Method == InvalidateTags && len(w.Tags) > 0:
		return target.InvalidateTags(ctx, w.Tags...)
	case w.Method == InvalidateTags:
		return target.InvalidateTags(ctx, TagOf(w.Row.ID))
	case w.Method == Clear:
		return target.Clear(ctx)
	case w.Method == Set && reads:
		return c.Set(ctx, w.Row.ID, w.Row)
	}
	return fmt.Errorf("the instance cannot call %q", w.Method)
}

func (in *instance) stats() Stats {
	all := in.client.Stats()
	s := Stats{Degraded: all.Degraded, Subscribed: all.Subscribed}
	for _, c := range all.Caches {
		s.Scans += c.Bloom.Scans
		s.BloomRejections += c.BloomRejections
		s.LeaseWaits += c.LeaseWaits
		if c.Bloom.Ready {
			s.FiltersReady++
		}
	}
	return s
}
