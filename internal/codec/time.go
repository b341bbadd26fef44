package codec

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// How a time's zone is stored. All but the first come with the offset and the
// abbreviation at that instant.
const (
	zoneUTC = iota
	zoneLocal
	// zoneOffset has an empty abbreviation. An entry that has one there may stand
	// for a zone with clock changes, and is not used.
	zoneOffset
	zoneFixed
	zoneNamed // followed by its name in the time zone database
)

var errZoneLost = errors.New("a time was stored without the name of its zone")

func (e *encoder) time(t time.Time) {
	e.int(t.Unix())
	e.uint(uint64(t.Nanosecond()))
	location := t.Location()
	if location == time.UTC {
		e.uint(zoneUTC)
		return
	}
	abbreviation, offset := t.Zone()
	kind := uint64(zoneLocal)
	if location != time.Local {
		kind = e.zoneKind(t, abbreviation)
	}
	e.uint(kind)
	e.int(int64(offset))
	e.string(abbreviation)
	if kind == zoneNamed {
		e.string(location.String())
	}
}

func (e *encoder) zoneKind(t time.Time, abbreviation string) uint64 {
	if abbreviation == "" {
		return zoneOffset
	}
	start, end := t.ZoneBounds()
	name, fixed := t.Location().String(), start.IsZero() && end.IsZero()
	if fixed && name == abbreviation { // of time.FixedZone, whatever its name suggests
		return zoneFixed
	}
	if location, err := namedZone(name); err == nil && sameZone(t, t.In(location)) {
		return zoneNamed
	}
	if name == time.Local.String() && sameZone(t, t.Local()) { // a copy of time.Local
		return zoneLocal
	}
	if !fixed {
		e.fail(fmt.Errorf("time.LoadLocation does not give the zone %q: import time/tzdata, or convert the time to UTC", name))
	}
	return zoneFixed
}

// sameZone reports whether two times have one offset and abbreviation, and keep
// them until the same moment.
func sameZone(a, b time.Time) bool {
	abbreviation, offset := a.Zone()
	_, endA := a.ZoneBounds()
	_, endB := b.ZoneBounds()
	return hasZone(b, abbreviation, offset) && endA.Equal(endB)
}

func hasZone(t time.Time, abbreviation string, offset int) bool {
	name, seconds := t.Zone()
	return name == abbreviation && seconds == offset
}

func (d *decoder) time() time.Time {
	seconds := d.int()
	t := time.Unix(seconds, int64(d.atMost(uint64(time.Second-1))))
	kind := d.atMost(zoneNamed)
	if kind == zoneUTC {
		return t.UTC()
	}
	offset := d.int()
	if offset < math.MinInt32 || offset > math.MaxInt32 {
		d.fail(errCorrupt)
	}
	abbreviation := d.take(d.uint())
	switch {
	case kind == zoneLocal && hasZone(t, abbreviation, int(offset)):
		return t
	case kind == zoneOffset && abbreviation != "":
		d.fail(errZoneLost)
	case kind == zoneNamed:
		return d.inNamedZone(t, abbreviation, int(offset))
	}
	return t.In(fixedZone(abbreviation, int(offset)))
}

// inNamedZone fails if this instance lacks the zone or has other rules for it.
// A fixed zone in its place would give wrong answers to calendar arithmetic.
func (d *decoder) inNamedZone(t time.Time, abbreviation string, offset int) time.Time {
	location, err := namedZone(d.take(d.uint()))
	if err != nil {
		d.fail(err)
		return t
	}
	if t = t.In(location); !hasZone(t, abbreviation, offset) {
		d.fail(fmt.Errorf("the writer had other rules for the time zone %v", location))
	}
	return t
}

// How a *time.Location is stored.
const (
	locationNil = iota
	locationLocal
	locationOther // followed by zoneSample in that zone
)

var zoneSample = time.Date(2020, time.July, 1, 0, 0, 0, 0, time.UTC)

func (e *encoder) location(l *time.Location) {
	switch {
	case l == nil:
		e.uint(locationNil)
	case l == time.Local && l != time.UTC:
		e.uint(locationLocal)
	default:
		e.uint(locationOther)
		e.time(zoneSample.In(l))
	}
}

func (d *decoder) location() *time.Location {
	switch d.atMost(locationOther) {
	case locationLocal:
		return time.Local
	case locationOther:
		return d.time().Location()
	default:
		return nil
	}
}
