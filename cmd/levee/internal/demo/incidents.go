package demo

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/cmd/levee/internal/origin"
	"github.com/leveecache/levee/cmd/levee/internal/stage"
)

var (
	unprotected = contender{name: "unprotected", design: stage.Aside{}}
	protected   = contender{name: "levee", design: stage.Levee{}}
)

// Incidents returns all of them, in the order in which they are shown.
func Incidents(z Size) []Incident {
	return []Incident{
		hotKey(z),
		massExpiry(z),
		outage(z, "redis-flushed", "Redis is flushed", "Redis loses every key", false, trial.Flush),
		outage(z, "redis-frozen", "Redis freezes", "Redis stops answering", true, func(t trial) error { t.link.Freeze(); return nil }),
		outage(z, "redis-gone", "Redis is gone", "Redis drops every connection", true, func(t trial) error { t.link.Cut(); return nil }),
		largeFleet(z),
		absentIDs(z),
		flashSale(z),
	}
}

func hotKey(z Size) Incident {
	const id, life = 0, 200 * time.Millisecond
	// Only the revision from before the crowd is short-lived, so that the key
	// expires once however slow the machine is.
	var doomed atomic.Int64
	return Incident{
		Name: "hot-key", Title: "A hot key expires",
		Story: fmt.Sprintf("A product's price has changed, its entry expires, and %s callers ask for it at once.", count(z.Callers)),
		contenders: []contender{
			unprotected,
			{name: "SETNX and sleep " + stage.LockSleep.String(), design: stage.Aside{Lock: true}},
			{name: "levee Wait", design: stage.Levee{OnExpiry: levee.Wait}},
			{name: "levee RefreshInline", design: stage.Levee{OnExpiry: levee.RefreshInline}},
			{name: "levee RefreshInBackground", design: stage.Levee{OnExpiry: levee.RefreshInBackground}},
		},
		plan: stage.Plan{TTL: func(p origin.Product) time.Duration {
			if p.Revision == doomed.Load() {
				return life
			}
			return time.Minute
		}},
		prepare: func(ctx context.Context, t trial) error {
			doomed.Store(t.stage.Table.Revision(id))
			t.Read(ctx, 0, id) // once, for a second read could start the refresh early
			if err := stage.Sleep(ctx, life*3/2); err != nil {
				return err
			}
			return t.stage.Table.Revise(ctx, id)
		},
		play: func(ctx context.Context, t trial, tally *stage.Tally) error {
			stage.Together(z.Callers, func(caller int) { tally.Read(ctx, caller, id) })
			// A refresh in the background is a query too.
			return stage.Await(ctx, "the new price", func() bool {
				verdict, _ := t.Read(ctx, 0, id)
				return verdict == origin.Right
			})
		},
	}
}

func massExpiry(z Size) Incident {
	ids, span := stage.Range(0, z.Products), z.Span*3/2
	return Incident{
		Name: "mass-expiry", Title: "Everything expires together",
		Story: fmt.Sprintf("%s products were cached together with a TTL of %v, and are read %s times a second for %v.",
			count(z.Products), z.Span, count(z.Rate), span),
		contenders: []contender{unprotected, protected},
		plan:       stage.Plan{TTL: func(origin.Product) time.Duration { return z.Span }},
		prepare:    func(ctx context.Context, t trial) error { return t.Fill(ctx, ids) },
		play:       steadyTraffic(z, stage.Uniform(ids, z.Reads(span))),
	}
}

// outage starts with all products in Redis, and in the instances only those
// that a short spell of traffic has brought there.
func outage(z Size, name, title, event string, linked bool, strike func(trial) error) Incident {
	ids, lead := stage.Range(0, z.Products), z.Reads(z.Span/4)
	reads := stage.Skewed(ids, lead+z.Reads(z.Span))
	return Incident{
		Name: name, Title: title,
		Story: fmt.Sprintf("%s under %s reads a second of %s products, a few of them popular. These are the next %v.",
			event, count(z.Rate), count(z.Products), z.Span),
		contenders: []contender{unprotected, protected},
		linked:     linked,
		prepare: func(ctx context.Context, t trial) error {
			if err := t.Fill(ctx, ids); err != nil {
				return err
			}
			stage.Steadily(ctx, lead, z.Rate, func(i int) { t.Read(ctx, i, reads[i]) })
			return strike(t)
		},
		play: steadyTraffic(z, reads[lead:]),
	}
}

func largeFleet(z Size) Incident {
	large := stage.NewLargeFleet(stage.Range(0, z.Products), 2*time.Second, 3*z.Span)
	return Incident{
		Name: "large-fleet", Title: "A large fleet loses Redis",
		Story: fmt.Sprintf("%v These are the next %v, and %s reads.", large, 3*z.Span, count(large.Reads())),
		contenders: []contender{
			{name: "levee, FleetMaxLoads Off", design: stage.Levee{Singly: true, FleetMaxLoads: levee.Off}},
			{name: "levee", design: stage.Levee{Singly: true}},
		},
		plan:   stage.Plan{Instances: stage.LargeInstances},
		linked: true,
		prepare: func(ctx context.Context, t trial) error {
			defer t.link.Cut()
			return large.Prepare(ctx, t.Fleet)
		},
		play: func(ctx context.Context, _ trial, tally *stage.Tally) error {
			large.Play(ctx, tally)
			return nil
		},
	}
}

func absentIDs(z Size) Incident {
	reads := stage.Uniform(stage.Range(z.Products, z.Products), z.Reads(z.Span))
	distinct := len(slices.Compact(slices.Sorted(slices.Values(reads))))
	return Incident{
		Name: "absent-ids", Title: "A flood of absent ids",
		Story: fmt.Sprintf("%s reads in %v ask for %s ids that have no row. The Bloom filter was built beforehand, and lets a few through as spot checks.",
			count(len(reads)), z.Span, count(distinct)),
		contenders: []contender{
			unprotected,
			{name: "levee, cached absence", design: stage.Levee{}},
			{name: "levee, Bloom filter", design: stage.Levee{Bloom: true}},
		},
		play: steadyTraffic(z, reads),
	}
}

func flashSale(z Size) Incident {
	ids := stage.Range(0, z.Products/4)
	return Incident{
		Name: "flash-sale", Title: "A flash sale opens",
		Story: fmt.Sprintf("%s callers come at once, and each reads %d of %s products that nobody has read before. The last cache called Warm beforehand.",
			count(z.Callers), stage.RushReads, count(len(ids))),
		contenders: []contender{
			{name: "unprotected, cold", design: stage.Aside{}},
			{name: "levee, cold", design: stage.Levee{}},
			{name: "levee, warmed", design: stage.Levee{}, warmed: true},
		},
		prepare: func(ctx context.Context, t trial) error {
			if !t.warmed {
				return nil
			}
			return t.Warm(ctx, ids)
		},
		play: func(ctx context.Context, _ trial, tally *stage.Tally) error {
			stage.Rush(z.Callers, ids, func(caller int, id int64) { tally.Read(ctx, caller, id) })
			return nil
		},
	}
}

func steadyTraffic(z Size, reads []int64) func(context.Context, trial, *stage.Tally) error {
	return func(ctx context.Context, _ trial, tally *stage.Tally) error {
		stage.Steadily(ctx, len(reads), z.Rate, func(i int) { tally.Read(ctx, i, reads[i]) })
		return nil
	}
}
