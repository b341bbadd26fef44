package levee

import (
	"testing"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

func TestStateOfAValue(t *testing.T) {
	at := func(seconds float64) mono.Time { return mono.Time(1000+seconds) * mono.Time(time.Second) }
	stored := life{loadedAt: at(0), freshUntil: at(100), trustedUntil: mono.Never}
	with := func(change func(*life)) life {
		l := stored
		change(&l)
		return l
	}
	var (
		kept        = with(func(l *life) { l.trustedFrom, l.trustedUntil = at(20), at(30) })
		keptExpired = with(func(l *life) { l.trustedFrom, l.trustedUntil = at(100), at(110) })
		absent      = with(func(l *life) { l.absent = true })
		provisional = with(func(l *life) { l.provisional = true })
		endless     = with(func(l *life) { l.freshUntil = mono.Never })

		wait    = policy{refreshAhead: 0.1}
		lenient = policy{refreshAhead: 0.1, staleFor: 50 * time.Second, staleIfError: 200 * time.Second}
	)
	for _, c := range []struct {
		name   string
		policy policy
		life   life
		now    float64
		want   state
	}{
		{"young", wait, stored, 89, fresh},
		{"in its last tenth", wait, stored, 90, due},
		{"in its last tenth without RefreshAhead", policy{}, stored, 99, fresh},
		{"at its expiry", wait, stored, 100, dead},
		{"within StaleFor", lenient, stored, 149, stale},
		{"past StaleFor", lenient, stored, 150, backup},
		{"past StaleIfError", lenient, stored, 300, dead},
		{"stale for ever", policy{staleFor: Forever}, stored, 1e8, stale},
		{"fresh for ever", wait, endless, 1e8, fresh},
		{"absence is refreshed ahead", lenient, absent, 95, due},
		{"absence is never stale", lenient, absent, 100, dead},
		{"from a replica, not refreshed ahead", lenient, provisional, 99, fresh},
		{"from a replica, never stale", lenient, provisional, 100, dead},
		{"trusted", wait, kept, 28, fresh},
		{"in the last tenth of its trust", wait, kept, 29, due},
		{"no longer trusted", wait, kept, 30, dead},
		{"no longer trusted, as a backup", lenient, kept, 229, backup},
		{"untrusted for longer than StaleIfError", lenient, kept, 230, dead},
		{"stale while trusted", lenient, keptExpired, 109, stale},
		{"not stale once untrusted", lenient, keptExpired, 110, backup},
	} {
		if got := c.policy.state(&c.life, at(c.now)); got != c.want {
			t.Errorf("%s: state is %d, want %d", c.name, got, c.want)
		}
	}
}
