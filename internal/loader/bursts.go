package loader

import (
	"sync/atomic"
	"time"
)

// The breaker remembers each key that is loaded, and by itself forgets only when more
// come. After a burst, an idle cache would keep megabytes of them.

const (
	// burstPeriod is longer than a load counts against the default KeyLoadsPerSecond.
	burstPeriod = 100 * time.Millisecond
	// A burst is over when a period has a burstEnd'th of the keys of its busiest.
	burstEnd = 4
)

// watchBurst is called after keys have been counted as loaded. It has the breaker
// pruned when their rate has fallen.
func (l *Loader) watchBurst() {
	if !l.bursts.watched.Load() && !l.bursts.watched.Swap(true) {
		time.AfterFunc(burstPeriod, l.endPeriod)
	}
}

type bursts struct {
	watched atomic.Bool
	// Only the timer that watches has these: the keys loaded so far, and in the busiest period.
	loaded, peak uint64
}

func (l *Loader) endPeriod() {
	b := &l.bursts
	keys := l.Meters.KeysLoaded.Load() - b.loaded
	if b.loaded, b.peak = b.loaded+keys, max(b.peak, keys); keys <= b.peak/burstEnd {
		l.Breaker.Prune(l.Clock.Now())
		b.peak = keys
	}
	if b.watched.Store(false); keys > 0 && l.Ctx.Err() == nil {
		l.watchBurst()
	}
}
