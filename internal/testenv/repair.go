package testenv

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/leveecache/levee/internal/conn"
)

// Wipe restarts a node without its data and its nodes.conf. It is then a new node
// that knows no other, and the others list the old one without an address.
func (c *Cluster) Wipe(n *Redis) error {
	n.Kill()
	if err := os.Remove(filepath.Join(n.dir, "nodes.conf")); err != nil {
		return err
	}
	return n.Restart()
}

// Forget has every other running node forget the id that n had when it last
// joined, which leaves its slots without a master.
func (c *Cluster) Forget(n *Redis) error {
	for _, other := range c.running() {
		if other != n && other.expect(c.ids[n], "CLUSTER", "NODES") == nil {
			if _, err := other.Do("CLUSTER", "FORGET", c.ids[n]); err != nil {
				return err
			}
		}
	}
	return nil
}

// Repair does what an operator would for a Cluster without replicas, of which one
// master at least was not wiped. It restarts the masters that were killed, and has
// the wiped ones join again and share the slots that are left without a master.
func (c *Cluster) Repair() error {
	var wiped []*Redis
	for _, n := range c.nodes {
		if !n.running() {
			if err := n.Restart(); err != nil {
				return err
			}
		}
		if n.expect(c.ids[n], "CLUSTER", "MYID") != nil {
			wiped = append(wiped, n)
		}
	}
	for _, n := range wiped {
		if err := c.Forget(n); err != nil {
			return err
		}
	}
	if len(wiped) > 0 {
		if err := c.rejoin(wiped); err != nil {
			return err
		}
	}
	return c.WaitHealthy()
}

func (c *Cluster) rejoin(wiped []*Redis) error {
	witness := slices.IndexFunc(c.nodes, func(n *Redis) bool { return !slices.Contains(wiped, n) })
	if witness < 0 {
		return errors.New("every master was wiped")
	}
	owners, err := c.ownersSeenBy(c.nodes[witness])
	if err != nil {
		return err
	}
	var free []string
	for slot := range conn.Slots {
		if owners[slot] == nil {
			free = append(free, strconv.Itoa(slot))
		}
	}
	for i, n := range wiped {
		share := free[i*len(free)/len(wiped) : (i+1)*len(free)/len(wiped)]
		if _, err := n.Do(append([]string{"CLUSTER", "ADDSLOTS"}, share...)...); err != nil {
			return err
		}
		if c.ids[n], err = n.Do("CLUSTER", "MYID"); err != nil {
			return err
		}
		for _, peer := range c.nodes {
			if _, err := n.Do("CLUSTER", "MEET", loopback, peer.port.number); err != nil {
				return err
			}
		}
	}
	return nil
}
