package leveemysql

import "testing"

func TestPreparedRowsAreHeldUpToALimit(t *testing.T) {
	var b branches
	prepare := func(id xid, rows int) {
		b.open = &branch{id: id}
		for range rows {
			b.hold(change{})
		}
		b.prepare()
	}
	prepare("a", maxHeld-1)
	prepare("b", 2)
	if a, b := b.end("a"), b.end("b"); a.incomplete || !b.incomplete || len(a.changes)+len(b.changes) != maxHeld {
		t.Errorf("a has %d rows, incomplete: %t; b has %d, incomplete: %t", len(a.changes), a.incomplete, len(b.changes), b.incomplete)
	}
	if prepare("c", 2); b.end("c").incomplete {
		t.Error("those that ended have left no room")
	}
}
