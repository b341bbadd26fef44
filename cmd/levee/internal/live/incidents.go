package live

import (
	"fmt"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/demo"
	"github.com/leveecache/levee/cmd/levee/internal/origin"
	"github.com/leveecache/levee/cmd/levee/internal/stage"
)

// A shelf is a range of ids. Those of the incidents have short TTLs, so that
// each incident finds its shelf cold again.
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
	// Obstacle says why it cannot be set off.
	Obstacle string `json:"obstacle,omitempty"`
	play     func() error
}

func (s *Show) incidents() []incident {
	z, obstacle := s.size, s.stage.Obstacle()
	opening := fmt.Sprintf("%d callers come at once, and each reads %d of %d new products", z.Callers, stage.RushReads, z.Products/4)
	return []incident{
		{"hot-key", "Hot key", fmt.Sprintf("Three times, %d callers ask at once for a product that has just expired.", z.Callers), "", s.hotKey},
		{"mass-expiry", "Mass expiry", fmt.Sprintf("%d more products are cached together with a TTL of %v, and read all the while.", z.Products, z.Span/2), "", s.massExpiry},
		{"redis-flushed", "Redis flushed", "Redis loses every key of both caches.", "", s.flush},
		{"redis-frozen", "Redis frozen", fmt.Sprintf("Redis stops answering for %v.", z.Span), obstacle, func() error { return s.outage(s.link.Freeze) }},
		{"redis-gone", "Redis gone", fmt.Sprintf("Redis drops every connection for %v.", z.Span), obstacle, func() error { return s.outage(s.link.Cut) }},
		{"absent-ids", "Absent ids", fmt.Sprintf("%d more reads a second ask for ids that have no row. levee has a Bloom filter.", z.Rate), "", s.absentIDs},
		{"flash-sale", "Flash sale", opening + ".", "", func() error { return s.flashSale(false) }},
		{"flash-sale-warmed", "Warmed sale", opening + ", which levee has preloaded with Warm.", "", func() error { return s.flashSale(true) }},
	}
}

func (s *Show) hotKey() error {
	id := s.shelf(hot)[0]
	return s.both(func(d side) (err error) {
		for i := 0; i < 3 && err == nil; i++ {
			stage.Together(s.size.Callers, func(caller int) { s.read(d, caller, id) })
			err = stage.Sleep(s.ctx, s.size.Span/4)
		}
		return err
	})
}

func (s *Show) massExpiry() error {
	ids := s.shelf(expiring)
	if err := s.both(func(d side) error { return d.Fill(s.ctx, ids) }); err != nil {
		return err
	}
	s.forSpan(ids)
	return nil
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
	if err := s.both(side.Flush); err != nil {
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
	return s.both(func(d side) error {
		stage.Rush(s.size.Callers, ids, func(caller int, id int64) { s.read(d, caller, id) })
		return stage.Sleep(s.ctx, s.size.Span/2)
	})
}
