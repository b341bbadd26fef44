package rueidisconn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"
)

// sentinelPoll is how often each sentinel is asked for the master. Events can
// be missed, and a replaced master goes on taking writes for seconds, so
// neither they nor errors would reveal every failover.
const sentinelPoll = 400 * time.Millisecond

// A view is one sentinel's idea of the master. The higher epoch is the newer.
type view struct {
	master string
	epoch  int64
}

// sentinels keeps a standalone deployment pointed at the current master.
type sentinels struct {
	standalone
	scope *scope
	cfg   config

	mu    sync.Mutex
	views map[string]view // by watched sentinel; zero while it does not answer
}

func followSentinels(s *scope, cfg config) (deployment, error) {
	d := &sentinels{scope: s, cfg: cfg, views: map[string]view{}}
	seeds := make([]*node, len(cfg.seeds))
	for i, addr := range cfg.seeds {
		seeds[i] = newNode(s, cfg.sentinel, addr)
		defer seeds[i].retire()
	}
	first, _, err := firstAnswer(s.ctx, s, seeds, "SENTINEL", "MASTER", cfg.masterSet)
	if err != nil {
		return nil, fmt.Errorf("asking Sentinel for %q: %w", cfg.masterSet, err)
	}
	v, _, err := d.ask(first)
	if err != nil {
		return nil, err
	}
	d.master.Store(newNode(s, cfg.data, v.master))
	d.watch(cfg.seeds, true)
	return d, nil
}

// watch starts to poll those of the sentinels that are not polled yet. One
// that is no seed is dropped when it fails, until a peer names it again.
func (d *sentinels) watch(addrs []string, seed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, addr := range addrs {
		if _, ok := d.views[addr]; !ok {
			d.views[addr] = view{}
			d.scope.spawn(func() { d.poll(addr, seed) })
		}
	}
}

func (d *sentinels) poll(addr string, seed bool) {
	n := newNode(d.scope, d.cfg.sentinel, addr)
	defer n.retire()
	for {
		v, peers, err := d.ask(n)
		d.record(addr, v)
		d.watch(peers, false)
		select {
		case <-time.After(sentinelPoll):
		case <-n.ctx.Done():
			return
		}
		if err != nil && !seed {
			d.mu.Lock()
			delete(d.views, addr)
			d.mu.Unlock()
			return
		}
	}
}

// ask returns a sentinel's view and its live peers. The epoch is read before
// the address, so that a new epoch never vouches for an old master.
func (d *sentinels) ask(n *node) (view, []string, error) {
	l, err := n.connected(n.ctx)
	if err != nil {
		return view{}, nil, err
	}
	results := l.DoMulti(context.Background(), // ends when the link breaks
		l.B().Arbitrary("SENTINEL", "MASTER", d.cfg.masterSet).Build(),
		l.B().SentinelGetMasterAddrByName().Master(d.cfg.masterSet).Build(),
		l.B().SentinelSentinels().Master(d.cfg.masterSet).Build())
	state, stateErr := results[0].AsStrMap()
	hostPort, addrErr := results[1].AsStrSlice()
	if err := errors.Join(stateErr, addrErr); err != nil {
		return view{}, nil, translate(err)
	}
	epoch, err := strconv.ParseInt(state["config-epoch"], 10, 64)
	if err != nil || len(hostPort) != 2 {
		return view{}, nil, fmt.Errorf("malformed reply from the Sentinel at %s", n.addr)
	}

	var peers []string
	others, _ := results[2].ToArray() // without this right, the seeds will do
	for _, other := range others {
		if peer, err := other.AsStrMap(); err == nil && !strings.Contains(peer["flags"], "down") {
			peers = append(peers, net.JoinHostPort(peer["ip"], peer["port"]))
		}
	}
	return view{net.JoinHostPort(hostPort[0], hostPort[1]), epoch}, peers, nil
}

// record notes a sentinel's view, and follows the newest of all views.
func (d *sentinels) record(addr string, v view) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.views[addr] = v
	current := d.master.Load()
	newest := view{current.addr, -1}
	for _, v := range d.views {
		if v.master != "" && (v.epoch > newest.epoch || v.epoch == newest.epoch && v.master == current.addr) {
			newest = v
		}
	}
	if newest.master != current.addr {
		d.replace(current, newest.master)
	}
}
