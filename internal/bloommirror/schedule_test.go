package bloommirror

import (
	"testing"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

func TestWhenAScanIsDue(t *testing.T) {
	for name, c := range map[string]struct {
		standing
		suspect bool
		want    reason
	}{
		"young":                   {standing: standing{age: time.Minute, keys: 10, capacity: 10}},
		"old":                     {standing: standing{age: time.Hour}, want: routine},
		"full":                    {standing: standing{age: time.Second, keys: 11, capacity: 10}, want: routine},
		"full, and just scanned":  {standing: standing{age: time.Millisecond, keys: 11, capacity: 10}},
		"it has hidden a row":     {standing: standing{age: time.Minute}, suspect: true, want: inDoubt},
		"the same, just scanned":  {standing: standing{age: time.Second}, suspect: true},
		"the same, old otherwise": {standing: standing{age: time.Hour}, suspect: true, want: inDoubt},
	} {
		if got := c.scanDue(time.Hour, c.suspect); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestSteadyInsertsNeedFewScansInAnHour(t *testing.T) {
	for _, c := range []struct {
		rows, perSecond, most int
		stay                  bool // else each row is deleted again
	}{{0, 10, 4, true}, {1000, 1000, 7, true}, {1000, 1000, 8, false}, {1_000_000, 100, 2, true}} {
		s, scans := standing{scanned: c.rows, keys: c.rows, capacity: capacityFor(c.rows, standing{}, time.Hour)}, 0
		for second := range 3600 {
			if s.age, s.keys = s.age+time.Second, s.keys+c.perSecond; s.scanDue(time.Hour, false) == noScan {
				continue
			}
			rows := c.rows
			if scans++; c.stay {
				rows += (second + 1) * c.perSecond
			}
			s = standing{scanned: rows, keys: rows, capacity: capacityFor(rows, s, time.Hour)}
		}
		if scans > c.most {
			t.Errorf("%+v: %d scans", c, scans)
		}
	}
}

func TestOneImportDoesNotMakeAFilterHuge(t *testing.T) {
	const rows = 10_000_000
	if got := capacityFor(rows, standing{age: time.Second, keys: rows}, time.Hour); got > 2*rows {
		t.Errorf("the capacity is %d", got)
	}
}

func TestAJournalThatKeepsBeingLostPutsScansOffForLongerEachTime(t *testing.T) {
	l, now := losses{keys: 10_000_000}, mono.Time(time.Hour)
	if l.add(now); l.scanAt != now {
		t.Errorf("the first loss puts it off by %v", l.scanAt.Sub(now))
	}
	for range 20 {
		l.add(now)
	}
	if pause := l.scanAt.Sub(now); pause < longestScanRetry/2 || pause > longestScanRetry {
		t.Errorf("many put it off by %v", pause)
	}
	now = now.Add(2 * lossesCountFor)
	if l.add(now); l.scanAt != now {
		t.Errorf("one much later puts it off by %v", l.scanAt.Sub(now))
	}
}
