// Package leveegoredis runs levee over the go-redis client that a service
// already has.
package leveegoredis

import (
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/backend"
	"github.com/leveecache/levee/internal/conn"
)

// Open is [levee.Open] over rdb, which may be a standalone, failover or Cluster
// client that reads from masters. Closing the levee client leaves rdb open, so
// close the levee client first.
func Open(rdb redis.UniversalClient, opts levee.ClientOptions) (*levee.Client, error) {
	if opts.TLS != nil || opts.Credentials != nil {
		return nil, errors.New("leveegoredis: set TLS and Credentials on the go-redis client, not in ClientOptions")
	}
	c, err := conn.Wrap(rdb)
	if err != nil {
		return nil, fmt.Errorf("leveegoredis: %w", err)
	}
	return backend.Open[*levee.Client](backend.Backend{Conn: c}, opts)
}
