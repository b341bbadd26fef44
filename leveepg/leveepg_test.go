package leveepg

import "testing"

// The tests on real servers are in test/follow.

func TestASnapshotShowsTheTransactionsThatHaveEnded(t *testing.T) {
	for _, c := range []struct {
		snapshot string
		xid      xid
		want     bool
	}{
		{"10:20:10,14", 9, true},
		{"10:20:10,14", 13, true},
		{"10:20:10,14", 14, false},
		{"10:10:", 10, false},
		{"4294967306:4294967316:4294967310", 14, false}, // in the second epoch
		{"4294967306:4294967316:4294967310", 20, false},
		{"4294967306:4294967316:", 4294967290, true},
		{"4294967290:4294967290:", 3, false},
	} {
		s, err := parseSnapshot(c.snapshot)
		if err != nil || s.shows(c.xid) != c.want {
			t.Errorf("%s shows %d: %t, %v", c.snapshot, c.xid, !c.want, err)
		}
	}
}

func TestWhichSettingsMakeASynchronousStandby(t *testing.T) {
	for setting, want := range map[string]bool{
		"": false, "a, b": false, "FIRST 1 (levee, follow)": false,
		"*": true, `"*"`: true, "a,*": true, "ANY 2(a,*)": true, `1 ("Levee-Follow")`: true,
	} {
		if matchesStandby(setting, applicationName) != want {
			t.Errorf("%q: want %t", setting, want)
		}
	}
}

func TestWhenThereIsAGap(t *testing.T) {
	saved := parsePosition(position{100, "here", "a,b"}.text())
	for name, c := range map[string]struct {
		saved   position
		history string
		server  server
		want    bool
	}{
		"the slot is behind":     {saved, "here", server{Flushed: 100, Slot: &slot{Confirmed: 90}}, false},
		"the slot is there":      {saved, "here", server{Flushed: 200, Slot: &slot{Confirmed: 100}}, false},
		"the slot is ahead":      {saved, "here", server{Flushed: 200, Slot: &slot{Confirmed: 101}}, true},
		"the slot is lost":       {saved, "here", server{Flushed: 200, Slot: &slot{Lost: true}}, true},
		"there is no slot":       {saved, "here", server{Flushed: 200}, true},
		"the log has gone back":  {saved, "here", server{Flushed: 99, Slot: &slot{}}, true},
		"it is another timeline": {saved, "there", server{Flushed: 200, Slot: &slot{}}, true},
		"the position is broken": {parsePosition("a b c"), "b", server{Flushed: 200, Slot: &slot{}}, true},
	} {
		if got := gapBefore(c.saved, c.history, &c.server); (got != "") != c.want {
			t.Errorf("%s: the gap is %q", name, got)
		}
	}
}
