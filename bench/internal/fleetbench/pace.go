package fleetbench

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// paced makes n calls, spread evenly over d, with at most limit running at a time.
func paced(ctx context.Context, n int, d time.Duration, limit int, call func(i int) error) (err error) {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(limit)
	start := time.Now()
	for i := 0; i < n && err == nil; i++ {
		calls.Go(func() error { return call(i) })
		err = pause(ctx, d*time.Duration(i+1)/time.Duration(n)-time.Since(start))
	}
	return cmp.Or(calls.Wait(), err)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
