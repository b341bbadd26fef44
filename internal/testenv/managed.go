package testenv

import (
	"testing"
	"time"

	"github.com/leveecache/levee/internal/managed"
	"github.com/leveecache/levee/internal/proxy"
)

const (
	shardCount = 3
	// ReplicaLag is how far the replica of a [Split] is behind.
	ReplicaLag = 100 * time.Millisecond
)

// Sharded is three servers behind a model of a managed service's proxy.
type Sharded struct {
	*managed.Sharded
	group
}

// NewSharded is [StartSharded] for a test.
func NewSharded(tb testing.TB, opts managed.ShardedOptions) *Sharded {
	tb.Helper()
	s, err := StartSharded(opts)
	return own(tb, s, err)
}

// StartSharded starts the servers and the proxy.
func StartSharded(opts managed.ShardedOptions) (_ *Sharded, err error) {
	s := &Sharded{}
	var addrs []string
	for len(addrs) < shardCount && err == nil {
		var shard *Redis
		if shard, err = s.add(&Redis{}); err == nil {
			addrs = append(addrs, shard.Addr())
		}
	}
	if err == nil {
		s.Sharded, err = managed.StartSharded(opts, addrs...)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// Close stops the proxy and the servers.
func (s *Sharded) Close() {
	s.Sharded.Close()
	s.close()
}

// Split is a master and a lagging replica behind a model of a proxy that splits
// reads from writes.
type Split struct {
	*managed.Split
	Master, Replica *Redis

	group
	stream *proxy.Proxy // from the master to the replica
}

// NewSplit is [StartSplit] for a test.
func NewSplit(tb testing.TB) *Split {
	tb.Helper()
	s, err := StartSplit()
	return own(tb, s, err)
}

// StartSplit starts the servers and the proxy.
func StartSplit() (*Split, error) {
	s := &Split{}
	if err := s.start(); err != nil {
		s.closeServers()
		return nil, err
	}
	return s, nil
}

func (s *Split) start() (err error) {
	// After a diskless sync the stream starts up to a second late.
	if s.Master, err = s.add(&Redis{opts: RedisOptions{Config: []string{"repl-diskless-sync no"}}}); err != nil {
		return err
	}
	if s.Replica, err = s.add(&Redis{}); err != nil {
		return err
	}
	if s.stream, err = proxy.Start(s.Master.Addr()); err != nil {
		return err
	}
	if err := s.Replica.ReplicaOf(s.stream); err != nil {
		return err
	}
	s.stream.SetDelay(ReplicaLag)
	s.Split, err = managed.StartSplit(s.Master.Addr(), s.Replica.Addr())
	return err
}

// StopReplication keeps the replica as it is now.
func (s *Split) StopReplication() { s.stream.Freeze() }

// Close stops the proxy and the servers.
func (s *Split) Close() {
	s.Split.Close()
	s.closeServers()
}

func (s *Split) closeServers() {
	if s.stream != nil {
		s.stream.Close()
	}
	s.close()
}
