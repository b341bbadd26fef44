package doctor

import (
	"cmp"
	"context"
	"fmt"

	"github.com/leveecache/levee/cmd/levee/internal/server"
	"github.com/leveecache/levee/internal/store"
)

func masters(s *server.Server) (checks []Check) {
	status := s.Status()
	const assign = "give the Cluster's slots to its masters"
	if len(status.Nodes) == 0 {
		return []Check{{Name: "master", Status: Failed, Detail: "none was found", Fix: "see that Redis is up, and on a Cluster " + assign}}
	}
	for _, node := range status.Nodes {
		c := Check{Name: "master", Status: OK, Detail: "takes writes"}
		switch {
		case mentions(node.Fault, "READONLY"):
			c.Status, c.Detail, c.Fix = Failed, node.Fault.Error(), "this is a replica: point the URL at the master"
		case !node.Up:
			c.Status, c.Detail = Failed, cmp.Or(node.Fault, store.ErrTimeout).Error()
			c.Fix = "start the node or fail it over, and make sure that clients can reach its address"
		case node.Fault != nil:
			c.Status, c.Detail, c.Fix = Failed, "a shard fails: "+node.Fault.Error(), "start the shard or fail it over"
		}
		checks = append(checks, on(s, node, c))
	}
	if status.Unserved > 0 {
		checks = append(checks, Check{Name: "master", Status: Failed, Detail: fmt.Sprintf("%d slots have none", status.Unserved), Fix: assign})
	}
	return checks
}

func on(s *server.Server, node store.NodeStatus, c Check) Check {
	if s.Layout() == store.Cluster {
		c.Node = node.Addr
	}
	return c
}

// reads says how levee makes sure of reading from masters, which it learns by reading.
func reads(s *server.Server) Check {
	if _, err := s.DoOne(store.Read(s.Status().Nodes[0].Keys[0])); err != nil {
		return Check{Name: "reads", Status: Failed, Detail: err.Error(), Fix: "use a Redis, or a proxy, that has MGET"}
	}
	c := Check{Name: "reads", Status: OK, Detail: "MGET is answered by the master"}
	if s.Layout() == store.Sharded {
		c.Detail = "there are shards behind this endpoint, so levee reads each key with a script"
	} else if s.Status().Nodes[0].ReadsByScript {
		c.Detail = "MGET may be answered by a replica here, so levee reads with a script"
	}
	return c
}

// pubSub has a second client invalidate a scratch key on each master and shard,
// and listens for the news as an instance would.
func pubSub(ctx context.Context, s *server.Server, target server.Target) Check {
	fail := func(detail string) Check {
		return Check{Name: "pub/sub", Status: Failed, Detail: detail,
			Fix: "use a service whose PUBLISH reaches every shard, and on a Cluster open the bus port between the nodes; until then instances follow writes only within Local.MaxAge"}
	}
	writer, err := target.Open(ctx)
	if err != nil {
		return fail(err.Error())
	}
	defer writer.Close()
	ctx, cancel := context.WithTimeout(ctx, target.Timeout)
	defer cancel()
	for _, node := range s.Status().Nodes {
		for _, key := range node.Keys {
			if _, err := writer.DoOne(store.Drop(key)); err != nil {
				return fail(err.Error())
			}
			for heard := ""; heard != key; {
				select {
				case heard = <-s.Dropped():
				case <-ctx.Done():
					return on(s, node, fail(fmt.Sprintf("an invalidation of %s did not reach another client within %v", key, target.Timeout)))
				}
			}
		}
	}
	return Check{Name: "pub/sub", Status: OK, Detail: "an invalidation on each master reached another client"}
}
