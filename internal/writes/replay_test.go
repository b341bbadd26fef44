package writes

import "testing"

func TestAReplayDoesNotStandForAWriteThatFailedAfterItWasSent(t *testing.T) {
	const sentIn = 1
	n := &Namespace{}
	n.replay.ids = map[string]uint64{"before": sentIn, "after": sentIn + 1}
	n.replay.confirm(writeSet{ids: []string{"before", "after"}}, sentIn)
	if n.Distrusts("before") || !n.Distrusts("after") {
		t.Errorf("these are pending: %v, want only the later write", n.replay.ids)
	}
}
