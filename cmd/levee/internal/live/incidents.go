package live

import (
	"fmt"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/demo"
	"github.com/leveecache/levee/cmd/levee/internal/origin"
	"github.com/leveecache/levee/cmd/levee/internal/stage"
)

// A shelf is a range of ids. Those of the incidents have short TTLs.
type shelf int

const (
	catalogue shelf = iota // what the steady traffic reads
	hot
	expiring
	sale
	absent // has no rows
)

// Products returns how many rows a Show needs.
func Products(size demo.Size) int { return int(absent) * size.Products }

func (s *Show) shelf(which shelf) []int64 {
	return stage.Range(int(which)*s.size.Products, s.size.Products)
}

func (s *Show) ttl(p origin.Product) time.Duration {
	switch shelf(p.ID / int64(s.size.Products)) {
	case catalogue:
		return time.Hour
	case hot:
		return s.size.Span / 6
	}
	return s.size.Span / 2
}

type incident struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	Story string `json:"story"`
	lesson
	// Obstacle says why it cannot be set off.
	Obstacle string `json:"obstacle,omitempty"`
	play     func() error
}

// A lesson says how to read an incident's outcome.
type lesson struct {
	// Figure is the JSON name of the figure that matters most.
	Figure string `json:"figure"`
	Why    string `json:"why"`
}

func (s *Show) incidents() []incident {
	z, obstacle := s.size, s.stage.Obstacle()
	opening := fmt.Sprintf("%d callers come at once, and each reads %d of %d new products", z.Callers, stage.RushReads, z.Products/4)
	return []incident{{
		Name: "hot-key", Title: "Hot key", play: s.hotKey,
		Story:  fmt.Sprintf("Three times, %d callers ask at once for a product that has just expired.", z.Callers),
		lesson: lesson{"queries", "Unprotected, every caller who misses runs a query. With levee they share one."},
	}, {
		Name: "mass-expiry", Title: "Mass expiry", play: s.massExpiry,
		Story:  fmt.Sprintf("%d more products are cached together with a TTL of %v, and read all the while.", z.Products, z.Span/2),
		lesson: lesson{"peak_queries", "levee merges reloads that overlap, which takes a database that is slow enough. It also reloads early, so it loads more keys, and can make more queries in all."},
	}, {
		Name: "redis-flushed", Title: "Redis flushed", play: s.flush,
		Story:  "Redis loses every key of both caches.",
		lesson: lesson{"peak_queries", "Both caches must load each product again, so their totals are close. levee merges loads that overlap, which takes a database that is slow enough."},
	}, {
		Name: "redis-frozen", Title: "Redis frozen", Obstacle: obstacle, play: func() error { return s.outage(s.link.Freeze) },
		Story:  fmt.Sprintf("Redis stops answering for %v.", z.Span),
		lesson: lesson{"queries", "Unprotected, every read waits for a timeout and then runs a query. levee stops asking Redis, and answers from memory what it can."},
	}, {
		Name: "redis-gone", Title: "Redis gone", Obstacle: obstacle, play: func() error { return s.outage(s.link.Cut) },
		Story:  fmt.Sprintf("Redis drops every connection for %v.", z.Span),
		lesson: lesson{"queries", "Unprotected, every read runs a query. levee answers from memory what it can."},
	}, {
		Name: "large-fleet", Title: "Large fleet", Obstacle: obstacle, play: s.largeFleet,
		Story:  fmt.Sprintf("Each side starts a second fleet. Its %v", stage.LargeFleet{}),
		lesson: lesson{"errors", "Unprotected, so many queries run at once that few end in time. levee's instances keep to one limit, so the database answers as many as it can, and the rest are shed."},
	}, {
		Name: "absent-ids", Title: "Absent ids", play: s.absentIDs,
		Story:  fmt.Sprintf("%d more reads a second ask for ids that have no row.", z.Rate),
		lesson: lesson{"queries", "Unprotected, every such read runs a query. levee's Bloom filter stops all but a few spot checks."},
	}, {
		Name: "flash-sale", Title: "Flash sale", play: func() error { return s.flashSale(false) },
		Story:  opening + ".",
		lesson: lesson{"peak_queries", "Unprotected, every miss runs a query. levee loads each product once, many in a query."},
	}, {
		Name: "flash-sale-warmed", Title: "Warmed sale", play: func() error { return s.flashSale(true) },
		Story:  opening + ", which levee has preloaded with Warm.",
		lesson: lesson{"queries", "levee's queries are those of Warm, before the callers come."},
	}}
}

func (s *Show) hotKey() error {
	id := s.shelf(hot)[0]
	return both(s.sides, func(d side) (err error) {
		for i := 0; i < 3 && err == nil; i++ {
			stage.Together(s.size.Callers, func(caller int) { s.read(d, caller, id) })
			err = stage.Sleep(s.ctx, s.size.Span/4)
		}
		return err
	})
}

func (s *Show) massExpiry() error {
	ids := s.shelf(expiring)
	if err := s.cacheTogether(ids); err != nil {
		return err
	}
	s.restartOutcome()
	s.forSpan(ids)
	return nil
}

// cacheTogether gives every product a whole TTL on both sides. Warm alone would skip
// what an earlier incident has left fresh, and levee would start with older entries.
func (s *Show) cacheTogether(ids []int64) error {
	return both(s.sides, func(d side) error {
		if err := d.Invalidate(s.ctx, ids); err != nil {
			return err
		}
		return d.Fill(s.ctx, ids)
	})
}

func (s *Show) absentIDs() error {
	s.forSpan(s.shelf(absent))
	return nil
}

// forSpan doubles the traffic with reads of ids.
func (s *Show) forSpan(ids []int64) {
	reads := stage.Uniform(ids, s.size.Reads(s.size.Span))
	s.steadily(len(reads), func(i int) int64 { return reads[i] })
}

func (s *Show) flush() error {
	if err := both(s.sides, side.Flush); err != nil {
		return err
	}
	return stage.Sleep(s.ctx, s.size.Span)
}

func (s *Show) outage(strike func()) error {
	strike()
	if err := stage.Sleep(s.ctx, s.size.Span); err != nil {
		return err // what the link holds must not reach Redis during the clean-up
	}
	s.link.Heal()
	return stage.Sleep(s.ctx, s.size.Span/6)
}

func (s *Show) flashSale(warmed bool) error {
	ids := s.shelf(sale)[:s.size.Products/4]
	if warmed {
		if err := s.sides.Levee.Warm(s.ctx, ids); err != nil {
			return err
		}
	}
	return both(s.sides, func(d side) error {
		stage.Rush(s.size.Callers, ids, func(caller int, id int64) { s.read(d, caller, id) })
		return stage.Sleep(s.ctx, s.size.Span/2)
	})
}
