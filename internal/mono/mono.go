// Package mono is the only clock that an instance trusts: its own monotonic
// one. The wall clock can be minutes off, and can jump.
package mono

import (
	"math"
	"time"
)

// A Time is an instant on a Clock. The zero Time is long past.
type Time int64

// Never is later than any other Time.
const Never Time = math.MaxInt64

// Forever is the duration that never ends.
const Forever time.Duration = math.MaxInt64

// origin is what a new Clock reads. It leaves room for instants before the
// process began, such as when another instance loaded a value.
const origin = Time(100 * 365 * 24 * time.Hour)

// Add returns t+d, or Never if that is out of range.
func (t Time) Add(d time.Duration) Time {
	sum := t + Time(d)
	if t == Never || (d > 0 && sum < t) {
		return Never
	}
	return sum
}

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// A Clock tells Times. Each client has its own, so that one made inside a
// testing/synctest bubble follows the bubble's time.
type Clock struct{ start time.Time }

// NewClock starts a Clock.
func NewClock() Clock { return Clock{start: time.Now()} }

// Now returns the current Time, at half the cost of time.Now.
func (c Clock) Now() Time { return origin + Time(time.Since(c.start)) }

// Time returns t for use with the time package, whose comparisons it suits.
func (c Clock) Time(t Time) time.Time { return c.start.Add(t.Sub(origin)) }

// Interval returns the time between events at a rate above zero.
func Interval(perSecond float64) time.Duration {
	return time.Duration(min(max(float64(time.Second)/perSecond, 1), 1e18))
}
