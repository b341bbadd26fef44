package rueidisconn

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/leveecache/levee/internal/conn"
)

// maxRedirects stops a command that nodes pass back and forth.
const maxRedirects = 5

var asking = conn.Command{Args: []string{"ASKING"}}

// A hop is where the command at index goes next.
type hop struct {
	index int
	node  *node
	ask   bool
}

func (c *cluster) do(ctx context.Context, cmds []conn.Command, replies []conn.Reply) {
	layout := c.layout.Load()

	// A command without keys stays with the first one that has some.
	var home *node
	if i := slices.IndexFunc(cmds, func(cmd conn.Command) bool { return cmd.Keys > 0 }); i >= 0 {
		home = layout.owner(cmds[i], nil)
	} else {
		home = c.anyMaster()
	}

	var hops []hop
	if slices.ContainsFunc(cmds, func(cmd conn.Command) bool { return layout.owner(cmd, home) != home }) {
		for i, cmd := range cmds {
			hops = append(hops, hop{index: i, node: layout.owner(cmd, home)})
		}
	} else {
		home.do(ctx, cmds, replies)
		for i, r := range replies {
			hops = c.redirect(hops, hop{index: i, node: home}, r.Err)
		}
	}

	for range maxRedirects {
		if len(hops) == 0 {
			return
		}
		scatter(ctx, hops, cmds, replies)
		var next []hop
		for _, h := range hops {
			next = c.redirect(next, h, replies[h.index].Err)
		}
		hops = next
	}
}

// redirect appends the next hop of a command that came back with err, if it
// has one. A refused command has not run, so sending it on is safe.
func (c *cluster) redirect(hops []hop, from hop, err error) []hop {
	if err == nil {
		return hops
	}
	code, detail := refusal(err)
	switch code {
	case "", "MOVED", "CLUSTERDOWN", "READONLY":
		c.suspect()
	}
	if code != "MOVED" && code != "ASK" {
		return hops
	}
	_, target, _ := strings.Cut(detail, " ")
	colon := strings.LastIndexByte(target, ':')
	if colon < 0 {
		return hops
	}
	to := c.node(endpoint(target[:colon], target[colon+1:], from.node))
	return append(hops, hop{index: from.index, node: to, ask: code == "ASK"})
}

// scatter sends each node its commands, in order, and all nodes at once.
func scatter(ctx context.Context, hops []hop, cmds []conn.Command, replies []conn.Reply) {
	byNode := map[*node][]hop{}
	for _, h := range hops {
		byNode[h.node] = append(byNode[h.node], h)
	}
	var wg sync.WaitGroup
	for n, hops := range byNode {
		wg.Go(func() {
			batch := make([]conn.Command, 0, len(hops))
			for _, h := range hops {
				if h.ask {
					batch = append(batch, asking)
				}
				batch = append(batch, cmds[h.index])
			}
			got := make([]conn.Reply, len(batch))
			n.do(ctx, batch, got)
			for _, h := range hops {
				if h.ask {
					got = got[1:]
				}
				replies[h.index], got = got[0], got[1:]
			}
		})
	}
	wg.Wait()
}

func (c *cluster) anyMaster() *node {
	masters := c.layout.Load().masters
	if i := slices.IndexFunc(masters, func(n *node) bool { return !n.failing.Load() }); i >= 0 {
		return masters[i]
	}
	return masters[rand.IntN(len(masters))]
}
