package driver

import (
	"context"
	"iter"
	"net/rpc"
)

// A remoteOrigin is the table that the parent process serves.
type remoteOrigin struct{ client *rpc.Client }

func (o remoteOrigin) load(_ context.Context, ids []int64) (rows map[int64]Row, err error) {
	err = o.client.Call("Origin.Load", ids, &rows)
	return rows, err
}

func (o remoteOrigin) keys(context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		var ids []int64
		if err := o.client.Call("Origin.Keys", None{}, &ids); err != nil {
			yield(0, err)
			return
		}
		for _, id := range ids {
			if !yield(id, nil) {
				return
			}
		}
	}
}
