package codec

import (
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
)

// How a time's zone is stored.
const (
	zoneUTC   = iota
	zoneLocal // with offset and abbreviation, for a reader whose own zone differs
	zoneOther // with offset and abbreviation
)

func (e *encoder) time(t time.Time) {
	e.int(t.Unix())
	e.uint(uint64(t.Nanosecond()))
	switch t.Location() {
	case time.UTC:
		e.uint(zoneUTC)
		return
	case time.Local:
		e.uint(zoneLocal)
	default:
		e.uint(zoneOther)
	}
	name, offset := t.Zone()
	e.int(int64(offset))
	e.string(name)
}

func (d *decoder) time() time.Time {
	seconds := d.int()
	t := time.Unix(seconds, int64(d.atMost(uint64(time.Second-1))))
	kind := d.atMost(zoneOther)
	if kind == zoneUTC {
		return t.UTC()
	}
	offset := d.int()
	if offset < math.MinInt32 || offset > math.MaxInt32 {
		d.fail(errCorrupt)
	}
	name := d.take(d.uint())
	if kind == zoneLocal {
		if localName, localOffset := t.Zone(); localName == name && localOffset == int(offset) {
			return t
		}
	}
	return t.In(fixedZone(name, int(offset)))
}

type zone struct {
	name     string
	offset   int
	location *time.Location
}

// zones holds the first zones that the process decodes, for good: a Location
// costs three allocations, and times are == only if they share one.
var zones [256]atomic.Pointer[zone]

const (
	zoneProbes  = 8
	maxZoneName = 64
)

func fixedZone(name string, offset int) *time.Location {
	hash := xxh3.HashStringSeed(name, uint64(offset))
	for i := uint64(0); i < zoneProbes && len(name) <= maxZoneName; i++ {
		slot := &zones[(hash+i)%uint64(len(zones))]
		if slot.Load() == nil {
			owned := strings.Clone(name)
			slot.CompareAndSwap(nil, &zone{owned, offset, time.FixedZone(owned, offset)})
		}
		if z := slot.Load(); z.offset == offset && z.name == name {
			return z.location
		}
	}
	return time.FixedZone(strings.Clone(name), offset)
}
