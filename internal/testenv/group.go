package testenv

import (
	"net"
	"slices"
)

// A group is the servers of one deployment.
type group struct{ nodes []*Redis }

func (g *group) add(r *Redis) (*Redis, error) {
	r, err := startServer(r)
	if err == nil {
		g.nodes = append(g.nodes, r)
	}
	return r, err
}

func (g *group) close() {
	for _, n := range g.nodes {
		n.Close()
	}
}

func (g *group) running() []*Redis {
	return slices.DeleteFunc(g.Nodes(), func(n *Redis) bool { return !n.running() })
}

// Nodes returns every server that holds data, running or not.
func (g *group) Nodes() []*Redis { return slices.Clone(g.nodes) }

// Masters returns the running nodes that take themselves for masters.
func (g *group) Masters() ([]*Redis, error) {
	var masters []*Redis
	for _, n := range g.running() {
		role, err := n.List("ROLE")
		if err != nil {
			return nil, err
		}
		if role[0] == "master" {
			masters = append(masters, n)
		}
	}
	return masters, nil
}

// DoAll runs a command on each of Masters, and returns their replies.
func (g *group) DoAll(args ...string) ([]string, error) {
	masters, err := g.Masters()
	if err != nil {
		return nil, err
	}
	replies := make([]string, len(masters))
	for i, n := range masters {
		if replies[i], err = n.Do(args...); err != nil {
			return nil, err
		}
	}
	return replies, nil
}

// inStep fails for a replica that has not finished its first sync.
func (r *Redis) inStep() error {
	role, err := r.Info("replication", "role")
	if err != nil || role == "master" {
		return err
	}
	return r.expect("master_link_status:up", "INFO", "replication")
}

// ReplicaOf makes r a replica of master, or of a proxy to one, and waits for its
// first sync.
func (r *Redis) ReplicaOf(master interface{ Addr() string }) error {
	host, port, _ := net.SplitHostPort(master.Addr())
	if _, err := r.Do("REPLICAOF", host, port); err != nil {
		return err
	}
	return await("a replica to sync", r.inStep)
}
