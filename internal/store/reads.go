package store

import (
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/mono"
)

// A read must come from the master, or it could return what a confirmed write
// has removed. A Cluster sees to that itself. Any other endpoint may be a proxy
// that sends scripts to the master and some or all plain reads to replicas, and
// no test at the start can rule that out. A read by script is safe, but slower.
//
// So each MGET also asks for the master's mark, which the probe leaves and Redis
// does not replicate. A reply without it is discarded, and the keys are read
// again by script. Scripts are used from the start where there can be no mark,
// and behind a sharded endpoint, where the mark would prove that of one shard only.

// Once a replica has answered, scripts are used for a time that doubles each time.
// It starts short, since a mark that was lost and left again looks the same.
const (
	leastScriptPeriod = 2 * time.Second
	mostScriptPeriod  = time.Minute
)

// readsPlainly reports whether a read that leaves now may be an MGET.
func (n *node) readsPlainly(layout Layout, now mono.Time) bool {
	return layout == Cluster || layout == Single && mono.Time(n.plainReadsFrom.Load()) <= now
}

// noteMark records whether a probe has left the mark.
func (n *node) noteMark(left bool) {
	if left {
		n.plainReadsFrom.CompareAndSwap(int64(mono.Never), 0)
	} else {
		n.plainReadsFrom.Store(int64(mono.Never))
	}
}

// noteUnmarkedRead records an MGET that lacked the mark. If the master lacked it
// too, it was flushed or evicted, and the next probe leaves it again.
func (n *node) noteUnmarkedRead(masterHadMark bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := n.store.Clock.Now()
	switch {
	case !n.readsPlainly(Single, now): // another trip has met the same
	case masterHadMark:
		n.scriptPeriod = min(max(2*n.scriptPeriod, leastScriptPeriod), mostScriptPeriod)
		n.plainReadsFrom.Store(int64(now.Add(n.scriptPeriod)))
	default:
		n.plainReadsFrom.Store(int64(mono.Never))
	}
}

// readCommand makes the command for reads, which on a single endpoint has the mark
// as its last key.
func (t *trip) readCommand(ops []*Op) conn.Command {
	args := append(make([]string, 0, 2+len(ops)), "MGET")
	for _, op := range ops {
		args = append(args, op.key)
	}
	if t.layout == Single {
		args = append(args, t.store.markKey)
	}
	return conn.Command{Args: args, FirstKey: 1, Keys: len(args) - 1}
}

// checkMarks repeats by script each MGET whose reply lacks the mark, and then
// takes the mark out of the commands and their replies.
func (t *trip) checkMarks() {
	marked := func(r conn.Reply) bool { return len(r.Values) > 0 && r.Values[len(r.Values)-1] != "" }
	first := len(t.cmds)
	for first > 0 && t.cmds[first-1].Args[0] == "MGET" {
		first--
	}
	repeated := t.resend(first, func(cmd conn.Command, r conn.Reply) (conn.Command, bool) {
		if r.Err != nil || marked(r) {
			return cmd, false
		}
		fetch := t.store.scriptCommand(kindFetch, cmd.Keys, 0)
		copy(fetch.Args[fetch.FirstKey:], cmd.Args[cmd.FirstKey:])
		return withSource(fetch), true
	})
	if len(repeated) > 0 {
		t.noteUnmarkedRead(marked(t.replies[repeated[0]]))
	}
	for i := first; i < len(t.cmds); i++ {
		t.cmds[i].Keys--
		if values := t.replies[i].Values; len(values) > 0 {
			t.replies[i].Values = values[:len(values)-1]
		}
	}
}
