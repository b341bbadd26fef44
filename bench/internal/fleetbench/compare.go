// Package fleetbench measures what a fleet of instances costs one Redis, for the working
// tree and for the last release. All instances of a run share one process.
package fleetbench

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/internal/versions"
)

// growth is how many times the small fleet's instances the large one has.
const growth = 10

// A Plan says what to measure.
type Plan struct {
	// Instances is the size of the small fleet.
	Instances int
	// Phase is how long each measurement lasts, and the wait before the first.
	Phase time.Duration
	// IdleOnly leaves out the writes and the restart.
	IdleOnly bool
}

// Compare runs each version with a small fleet, and with one of ten times the size.
func Compare(ctx context.Context, plan Plan) (*Report, error) {
	// A large fleet can pass the default of 10,000 connections.
	redis, err := testenv.StartRedis(testenv.RedisOptions{Config: []string{"maxclients 30000"}})
	if err != nil {
		return nil, err
	}
	defer redis.Close()
	programs, err := versions.Build()
	if err != nil {
		return nil, err
	}
	defer programs.Close()

	report := &Report{}
	if report.RedisVersion, err = redis.Info("server", "redis_version"); err != nil {
		return nil, err
	}
	for _, size := range []int{plan.Instances, growth * plan.Instances} {
		for _, program := range []versions.Program{programs.Current, programs.Released} {
			run, err := plan.measure(ctx, redis, program, size)
			if err = cmp.Or(context.Cause(ctx), err); err != nil {
				return nil, fmt.Errorf("%d instances of %s: %w", size, program.Version, err)
			}
			report.Runs = append(report.Runs, run)
		}
	}
	small, large, released := report.Runs[0], report.Runs[2], report.Runs[3]
	report.Targets = targets(small, large, released)
	return report, nil
}

func targets(small, large, released Run) []Target {
	return []Target{
		{
			Text:  fmt.Sprintf("Redis's processor time for %d idle instances, against %s's", large.Instances, released.Version),
			Value: ratio(large.Idle.CPU, released.Idle.CPU), Bound: 0.1,
		},
		{
			Text:  fmt.Sprintf("The same, against that for %d", small.Instances),
			Value: ratio(large.Idle.CPU, small.Idle.CPU), Bound: 12,
		},
	}
}

// ratio is nil if b is too small to have been measured.
func ratio(a, b float64) *float64 {
	if b == 0 {
		return nil
	}
	return new(a / b)
}
