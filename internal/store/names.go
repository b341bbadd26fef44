package store

import (
	"fmt"
	"net/url"
	"strings"
)

// Names are the Redis keys of one cache. The cache's name is escaped in them,
// so that the first ':' or '#' after the prefix is where it ends.
type Names struct {
	// Base is the prefix and the cache's name.
	Base string
	// Entries is what the key of each entry starts with.
	Entries string
	// Tags is the journal of invalidated tags, and Keys that of written keys.
	Tags, Keys string
	// Bloom is the entry that describes the Bloom filter.
	Bloom string
}

// Names returns the Redis keys of the named cache.
func (s *Store) Names(cache string) Names {
	base := s.Prefix + ":" + url.QueryEscape(cache)
	return Names{Base: base, Entries: base + ":", Tags: base + "#tags", Keys: base + "#keys", Bloom: base + "#bloom"}
}

// BloomChunk returns the key of one piece of one build of the Bloom filter.
func (n Names) BloomChunk(build string, i int) string {
	return fmt.Sprintf("%s:%s:%d", n.Bloom, build, i)
}

// Base returns the Names.Base of the cache that owns a key.
func (s *Store) Base(key string) string {
	start := min(len(s.Prefix)+1, len(key))
	return key[:start+max(0, strings.IndexAny(key[start:], ":#"))]
}
