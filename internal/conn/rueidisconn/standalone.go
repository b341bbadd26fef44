package rueidisconn

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/leveecache/levee/internal/conn"
)

// discover asks the seeds what kind of deployment they belong to.
func discover(s *scope, cfg config) (deployment, error) {
	seeds := make([]*node, len(cfg.seeds))
	for i, addr := range cfg.seeds {
		seeds[i] = newNode(s, cfg.data, addr)
	}
	d, err := classify(s, cfg, seeds)
	if err != nil {
		for _, n := range seeds {
			n.retire()
		}
		return nil, err
	}
	return d, nil
}

// classify goes by HELLO, which needs no ACL right and, unlike CLUSTER SLOTS,
// does not make miniredis pass for a Cluster.
func classify(s *scope, cfg config, seeds []*node) (deployment, error) {
	protocol := "3"
	if cfg.data.option.AlwaysRESP2 {
		protocol = "2"
	}
	_, hello, err := firstAnswer(s.ctx, s, seeds, "HELLO", protocol)
	// Some proxies have no HELLO. They stand for one server.
	if err != nil && !strings.Contains(err.Error(), "unknown command") {
		return nil, err
	}
	fields, _ := hello.AsMap()
	field := fields["mode"]
	switch mode, _ := field.ToString(); {
	case mode == "cluster":
		return newCluster(s, cfg.data, seeds)
	case mode == "sentinel":
		return nil, conn.ServerError("this server is a Sentinel: add ?master_set=NAME to the URL")
	case len(seeds) > 1:
		return nil, conn.ServerError("this server is not part of a Cluster: remove addr from the URL")
	}
	d := &standalone{}
	d.master.Store(seeds[0])
	return d, nil
}

// A standalone deployment has one master at a time.
type standalone struct {
	master atomic.Pointer[node]
}

func (d *standalone) anyMaster() *node { return d.master.Load() }

func (d *standalone) do(ctx context.Context, cmds []conn.Command, replies []conn.Reply) {
	n := d.master.Load()
	n.do(ctx, cmds, replies)
	for _, r := range replies {
		if demoted(r.Err) {
			// The name may lead to the new master by now.
			d.replace(n, n.addr)
			return
		}
	}
}

// replace moves on from old, unless another goroutine has done so.
func (d *standalone) replace(old *node, addr string) {
	next := newNode(old.scope, old.dialer, addr)
	if d.master.CompareAndSwap(old, next) {
		old.retire()
	} else {
		next.retire()
	}
}

// demoted reports whether err comes from a replica. Before Redis 7 a script's
// error has the code in its middle.
func demoted(err error) bool {
	if err == nil {
		return false
	}
	reply, _ := errors.AsType[conn.ServerError](err)
	return strings.Contains(string(reply), "READONLY ") || strings.HasPrefix(string(reply), "MASTERDOWN ")
}
