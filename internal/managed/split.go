package managed

import (
	"slices"
	"sync/atomic"
)

// plainReads are the commands of levee and its tests that a replica can answer.
var plainReads = []string{"GET", "MGET", "EXISTS", "PTTL", "SCAN", "TIME"}

// Split is an endpoint that sends plain reads to a replica, and all else to the
// master. It passes HELLO on, so it looks like the master itself.
type Split struct {
	Proxy
	every atomic.Int64
	reads atomic.Int64
}

// StartSplit starts a proxy to the two addresses.
func StartSplit(master, replica string) (*Split, error) {
	const toMaster, toReplica = 0, 1
	p := &Split{}
	p.servers, p.publishers = []string{master, replica}, []int{toMaster}
	p.every.Store(1)
	p.route = func(s *session, name string, args []string) reply {
		if every := p.every.Load(); slices.Contains(plainReads, name) && every > 0 && p.reads.Add(1)%every == 0 {
			return s.forward(toReplica, args...)
		}
		return s.forward(toMaster, args...)
	}
	return p, p.start()
}

// SendToReplica gives the replica only one in so many plain reads, or with 0, none.
func (p *Split) SendToReplica(every int) { p.every.Store(int64(every)) }
