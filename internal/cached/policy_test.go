package cached

import (
	"testing"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

func TestStateOfAValue(t *testing.T) {
	at := func(seconds float64) mono.Time { return mono.Time(1000+seconds) * mono.Time(time.Second) }
	stored := Life{LoadedAt: at(0), FreshUntil: at(100), TrustedUntil: mono.Never}
	with := func(change func(*Life)) Life {
		l := stored
		change(&l)
		return l
	}
	var (
		kept        = with(func(l *Life) { l.TrustedFrom, l.TrustedUntil = at(20), at(30) })
		keptExpired = with(func(l *Life) { l.TrustedFrom, l.TrustedUntil = at(100), at(110) })
		Absent      = with(func(l *Life) { l.Absent = true })
		Provisional = with(func(l *Life) { l.Provisional = true })
		endless     = with(func(l *Life) { l.FreshUntil = mono.Never })

		wait    = Policy{RefreshAhead: 0.1}
		lenient = Policy{RefreshAhead: 0.1, StaleFor: 50 * time.Second, StaleIfError: 200 * time.Second}
	)
	for _, c := range []struct {
		name   string
		Policy Policy
		Life   Life
		now    float64
		want   State
	}{
		{"young", wait, stored, 89, Fresh},
		{"in its last tenth", wait, stored, 90, Due},
		{"in its last tenth without RefreshAhead", Policy{}, stored, 99, Fresh},
		{"at its expiry", wait, stored, 100, Dead},
		{"within StaleFor", lenient, stored, 149, Stale},
		{"past StaleFor", lenient, stored, 150, Backup},
		{"past StaleIfError", lenient, stored, 300, Dead},
		{"stale for ever", Policy{StaleFor: mono.Forever}, stored, 1e8, Stale},
		{"fresh for ever", wait, endless, 1e8, Fresh},
		{"absence is refreshed ahead", lenient, Absent, 95, Due},
		{"absence is never stale", lenient, Absent, 100, Dead},
		{"from a replica, not refreshed ahead", lenient, Provisional, 99, Fresh},
		{"from a replica, never stale", lenient, Provisional, 100, Dead},
		{"trusted", wait, kept, 28, Fresh},
		{"in the last tenth of its trust", wait, kept, 29, Due},
		{"no longer trusted", wait, kept, 30, Dead},
		{"no longer trusted, as a backup", lenient, kept, 229, Backup},
		{"untrusted for longer than StaleIfError", lenient, kept, 230, Dead},
		{"stale while trusted", lenient, keptExpired, 109, Stale},
		{"not stale once untrusted", lenient, keptExpired, 110, Backup},
	} {
		if got := c.Policy.State(&c.Life, at(c.now)); got != c.want {
			t.Errorf("%s: state is %d, want %d", c.name, got, c.want)
		}
	}
}
