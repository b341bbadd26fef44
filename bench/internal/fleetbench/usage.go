package fleetbench

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/versions"
)

// counters are fields of INFO, as they were at one time.
type counters struct {
	at     time.Time
	fields map[string]float64
}

func (f *fleet) readCounters() (counters, error) {
	info, err := f.redis.Do("INFO")
	c := counters{at: time.Now(), fields: map[string]float64{}}
	for line := range strings.Lines(info) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), ":")
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			c.fields[name] = value
		}
	}
	if _, ok := c.fields["used_cpu_user"]; err == nil && !ok {
		err = fmt.Errorf("INFO does not give the processor time:\n%s", info)
	}
	return c, err
}

// during measures one phase.
func (f *fleet) during(ctx context.Context, work func() error) (Phase, error) {
	loads, failures := f.origin.KeysLoaded(), f.failures.Load()
	before, err := f.readCounters()
	if err != nil {
		return Phase{}, err
	}
	if err := work(); err != nil {
		return Phase{}, err
	}
	after, err := f.readCounters()
	if err != nil {
		return Phase{}, err
	}
	seconds := after.at.Sub(before.at).Seconds()
	rate := func(field string) float64 { return (after.fields[field] - before.fields[field]) / seconds }
	p := Phase{
		Seconds: seconds, Commands: rate("total_commands_processed"), CPU: rate("used_cpu_user") + rate("used_cpu_sys"),
		BytesIn: rate("total_net_input_bytes"), BytesOut: rate("total_net_output_bytes"), Connections: int(after.fields["connected_clients"]),
		Loads: f.origin.KeysLoaded() - loads, Failures: f.failures.Load() - failures,
	}
	var degraded atomic.Int64
	err = f.onAll(ctx, func(in versions.Instance) error {
		stats, err := in.Stats()
		if stats.Degraded {
			degraded.Add(1)
		}
		return err
	})
	p.Degraded = int(degraded.Load())
	return p, err
}
