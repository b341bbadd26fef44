package history

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/managed"
	"github.com/leveecache/levee/internal/testenv"
)

// A deployment is a Redis that one test has to itself.
type deployment struct {
	url     string
	nodes   []*testenv.Redis
	cluster *testenv.Cluster // nil unless it is one
	// prepare takes a snapshot of the master of key. It is nil if none can be rolled back.
	prepare func(key string) (testenv.Rollback, error)
}

func standalone(t *testing.T) deployment {
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	return deployment{url: redis.URL(), nodes: []*testenv.Redis{redis}}
}

func cluster(t *testing.T) deployment {
	c := testenv.NewCluster(t, testenv.ClusterOptions{NodeTimeout: time.Minute})
	return deployment{url: c.URL(), nodes: c.Nodes(), cluster: c}
}

// sentinel never fails over: the replica is gone, and only the master is troubled.
func sentinel(t *testing.T) deployment {
	s := testenv.NewSentinel(t, testenv.RedisOptions{})
	s.Nodes()[1].Kill()
	return deployment{url: s.URL(), nodes: s.Nodes()[:1]}
}

func sharded(t *testing.T) deployment {
	s := testenv.NewSharded(t, managed.ShardedOptions{})
	return deployment{url: s.URL(), nodes: s.Nodes()}
}

func split(t *testing.T) deployment {
	s := testenv.NewSplit(t)
	return deployment{url: s.URL(), nodes: []*testenv.Redis{s.Master}}
}

// pause sleeps for a random time below limit, and reports whether ctx goes on.
func pause(ctx context.Context, rng *rand.Rand, limit time.Duration) bool {
	select {
	case <-time.After(time.Duration(rng.Int64N(int64(limit)))):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// troubleLink gives a link one fault after another, some of them longer than
// Local.MaxAge, until ctx ends.
func troubleLink(ctx context.Context, rng *rand.Rand, l *link) {
	for pause(ctx, rng, 4*maxAge) {
		l.inject(1 + linkFault(rng.IntN(int(linkFaults-1))))
		pause(ctx, rng, 3*maxAge)
		l.inject(sound)
	}
}

// trouble does the same to the servers. It never rolls one back: see rollBack.
func (d deployment) trouble(ctx context.Context, rng *rand.Rand, prefix string) (err error) {
	for err == nil && pause(ctx, rng, 5*maxAge) {
		node := d.nodes[rng.IntN(len(d.nodes))]
		keys := []string{prefix + ":row#tags", prefix + ":row#keys", fmt.Sprint(prefix, ":row:", rng.IntN(4))}
		key := keys[rng.IntN(len(keys))]
		switch rng.IntN(6) {
		case 0:
			_, err = node.Do("FLUSHALL")
		case 1:
			_, err = node.Do("SCRIPT", "FLUSH")
		case 2:
			_, err = node.Do("CLIENT", "KILL", "USER", "default")
		case 3:
			err = node.Freeze()
			pause(ctx, rng, 2*maxAge)
			err = errors.Join(err, node.Thaw())
		default:
			if d.cluster != nil {
				err = d.cluster.Reshard(key)
			} else {
				_, err = node.Do("DEL", key) // as an eviction would
			}
		}
	}
	return err
}
