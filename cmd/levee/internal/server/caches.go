package server

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/leveecache/levee/internal/conn"
)

// Has reports, for each key, whether Redis has it.
func (s *Server) Has(ctx context.Context, keys ...string) ([]bool, error) {
	const missing = "-2"
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	cmds, has := make([]conn.Command, len(keys)), make([]bool, len(keys))
	for i, key := range keys {
		cmds[i] = OnKey("PTTL", key) // levee's rights do not include EXISTS
	}
	for i, reply := range s.conn.Do(ctx, cmds) {
		if reply.Err != nil {
			return nil, reply.Err
		}
		has[i] = reply.Values[0] != missing
	}
	return has, nil
}

// Knows reports whether Redis holds a journal of a cache, as every instance that
// reads the cache sees to. If not, it has no entry of it that could be served.
func (s *Server) Knows(ctx context.Context, cache string) (bool, error) {
	names := s.Names(cache)
	has, err := s.Has(ctx, names.Tags, names.Keys)
	return slices.Contains(has, true), err
}

// Caches returns the names of the caches that Redis knows, in order. If ctx ends
// first, they are those found so far.
func (s *Server) Caches(ctx context.Context) (caches []string, err error) {
	for keys, scanErr := range s.Scan(s.Prefix + ":*#") {
		for _, key := range keys {
			name, _ := url.QueryUnescape(strings.TrimPrefix(s.Base(key), s.Prefix+":"))
			if names := s.Names(name); key == names.Tags || key == names.Keys {
				caches = append(caches, name)
			}
		}
		if err = scanErr; err == nil {
			err = context.Cause(ctx)
		}
		if err != nil {
			break
		}
	}
	slices.Sort(caches)
	return slices.Compact(caches), err
}
