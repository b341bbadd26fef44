package mono

import "time"

// An Alarm is one timer for many deadlines. It rings at the earliest, and its
// owner then looks at them all and sets it again. That is far cheaper than a
// timer for each, when nearly none is reached. The owner's lock guards it.
type Alarm struct {
	clock Clock
	at    Time
	timer *time.Timer
}

// NewAlarm returns an Alarm that is not set.
func (c Clock) NewAlarm(ring func()) *Alarm {
	a := &Alarm{clock: c, at: Never, timer: time.AfterFunc(time.Hour, ring)}
	a.timer.Stop()
	return a
}

// Set makes sure that the Alarm rings by the given time.
func (a *Alarm) Set(at Time) {
	if at < a.at {
		a.at = at
		a.timer.Reset(at.Sub(a.clock.Now()))
	}
}

// Rang must be called when the Alarm has rung. It returns the time.
func (a *Alarm) Rang() Time {
	if a.at != 0 {
		a.at = Never
	}
	return a.clock.Now()
}

// Stop silences the Alarm for good.
func (a *Alarm) Stop() {
	a.at = 0
	a.timer.Stop()
}
