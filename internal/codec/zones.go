package codec

import (
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
)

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

// maxNamedZones is more than the database has, with its aliases. Only a file
// system that ignores case has more names for them.
const maxNamedZones = 2048

var (
	namedZones     sync.Map // string to *time.Location
	namedZoneCount atomic.Int64
)

// namedZone is time.LoadLocation, which reads a file, with a cache.
func namedZone(name string) (*time.Location, error) {
	if location, ok := namedZones.Load(name); ok {
		return location.(*time.Location), nil
	}
	// "Local" is another zone on another machine, and ValidPath leaves a file one name.
	if name == "Local" || len(name) > maxZoneName || !fs.ValidPath(name) {
		return nil, fmt.Errorf("unknown time zone %.*q", maxZoneName, name)
	}
	owned := strings.Clone(name)
	location, err := time.LoadLocation(owned)
	if err != nil || namedZoneCount.Add(1) > maxNamedZones {
		return location, err
	}
	first, _ := namedZones.LoadOrStore(owned, location)
	return first.(*time.Location), nil
}
