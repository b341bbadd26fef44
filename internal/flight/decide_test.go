package flight

import (
	"testing"

	"github.com/leveecache/levee/internal/cached"
)

func TestWhatAWaiterGetsFromARead(t *testing.T) {
	const fresh, due, stale, backup, dead = cached.Fresh, cached.Due, cached.Stale, cached.Backup, cached.Dead
	for _, c := range []struct {
		name string
		readCase
		want action
	}{
		{"fresh", readCase{state: fresh}, serve},
		{"due", readCase{state: due}, serve},
		{"missing", readCase{state: dead}, keepWaiting},
		{"about to expire under KeepWarm", readCase{state: fresh, expiresTooSoon: true, want: FreshOnly | Warming}, keepWaiting},

		{"written, but the caller came first", readCase{state: fresh, written: true}, serve},
		{"strict, but the caller came first", readCase{state: fresh, strict: true}, serve},
		{"late, and no write is known", readCase{state: fresh, arrivedLate: true}, serve},
		{"late and written", readCase{state: fresh, arrivedLate: true, written: true}, readAgain},
		{"late and strict", readCase{state: backup, arrivedLate: true, strict: true}, readAgain},
		{"late and written, from the local tier", readCase{state: fresh, arrivedLate: true, written: true, fromLocal: true}, serve},
		{"late for a miss", readCase{state: dead, arrivedLate: true, strict: true}, keepWaiting},
		{"late for a miss of GetCached", readCase{state: dead, arrivedLate: true, written: true, want: CachedOnly}, readAgain},
		{"late for a miss, with a result held back", readCase{state: dead, arrivedLate: true, strict: true, heldBack: true}, readAgain},

		{"stored while it waited, and expired", readCase{state: dead, handedOver: true}, serveHandedOver},
		{"held back, and nobody loads", readCase{state: dead, heldBack: true}, serveHeldBack},
		{"held back, and another loads", readCase{state: dead, heldBack: true, leased: true}, keepWaiting},
		{"held back, and there is a value", readCase{state: fresh, heldBack: true}, serve},

		{"GetCached, missing", readCase{state: dead, want: CachedOnly, leased: true}, notCached},
		{"GetCached, stale", readCase{state: stale, want: CachedOnly, mayWaitInline: true}, serveStale},
		{"GetCached in a loader, stale", readCase{state: stale, want: CachedOnly | FreshOnly}, notCached},
		{"GetCached, backup", readCase{state: backup, want: CachedOnly}, notCached},
		{"GetCached, backup in an outage", readCase{state: backup, want: CachedOnly, redisAway: true}, serveStale},
		{"GetCached during a Set", readCase{state: dead, want: CachedOnly, leased: true, setting: true}, waitForSet},

		{"stale", readCase{state: stale}, serveStale},
		{"stale, in a loader", readCase{state: stale, want: FreshOnly}, keepWaiting},
		{"stale, the first under RefreshInline", readCase{state: stale, mayWaitInline: true}, waitInline},
		{"stale, already waiting inline", readCase{state: stale, waitsInline: true}, waitInline},
		{"stale, and another refreshes", readCase{state: stale, mayWaitInline: true, waitsInline: true, leased: true}, serveStale},
		{"backup", readCase{state: backup}, waitWithFallback},
		{"backup, in a loader", readCase{state: backup, want: FreshOnly}, keepWaiting},
	} {
		if got := decideRead(c.readCase); got != c.want {
			t.Errorf("%s: got action %d, want %d", c.name, got, c.want)
		}
	}
}

func TestWhatAWaiterGetsFromALoad(t *testing.T) {
	for _, c := range []struct {
		name string
		loadCase
		want  action
		keeps bool
	}{
		{"early, before the commit is answered", loadCase{commit: pending, beforeLoad: true}, serve, false},
		{"the same, but strict", loadCase{commit: pending, beforeLoad: true, strict: true}, keepWaiting, false},
		{"the same, but warming", loadCase{commit: pending, beforeLoad: true, want: Warming}, keepWaiting, false},
		{"late, before the commit is answered", loadCase{commit: pending, beforeCommit: true, trusted: true}, keepWaiting, false},

		{"early and fenced", loadCase{commit: fenced, beforeLoad: true}, serve, false},
		{"early, and reads could go back in time", loadCase{commit: fenced, beforeLoad: true, unordered: true}, holdBack, false},
		{"the same, once too often", loadCase{commit: fenced, beforeLoad: true, unordered: true, holdBacks: maxHoldBacks}, serve, false},
		{"late and fenced", loadCase{commit: fenced, beforeCommit: true, trusted: true, unordered: true}, readAgain, false},

		{"late, and the lease stood", loadCase{commit: confirmed, beforeCommit: true, strict: true}, serve, true},
		{"the same, with a write since", loadCase{commit: confirmed, beforeCommit: true, written: true}, serve, false},
		{"after the commit", loadCase{commit: confirmed, trusted: true}, serve, true},
		{"after the commit, and strict", loadCase{commit: confirmed, trusted: true, strict: true}, readAgain, true},
		{"after the commit and a write", loadCase{commit: confirmed, trusted: true, written: true}, readAgain, false},
		{"after the commit and the value's expiry", loadCase{commit: confirmed}, readAgain, true},

		{"late, with no lease and no write known", loadCase{commit: unconfirmed, beforeCommit: true, trusted: true}, serve, true},
		{"the same, but strict", loadCase{commit: unconfirmed, beforeCommit: true, trusted: true, strict: true}, readAgain, true},
		{"the same, but written", loadCase{commit: unconfirmed, beforeCommit: true, trusted: true, written: true}, readAgain, false},
	} {
		if got := decideLoad(c.loadCase); got != c.want || c.loadCase.keeps() != c.keeps {
			t.Errorf("%s: got action %d and keeps %t, want %d and %t", c.name, got, c.loadCase.keeps(), c.want, c.keeps)
		}
	}
}
