package store

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/leveecache/levee/internal/conn"
)

const tagsSuffix = "#tags"

// Names are the Redis keys of one cache. The cache's name is escaped in them,
// so that the first ':' or '#' after the prefix is where it ends.
type Names struct {
	// Base is the prefix and the cache's name.
	Base string
	// Entries is what the key of each entry starts with.
	Entries string
	// Tags is the journal of invalidated tags, and Keys that of written keys.
	Tags, Keys string
	// Epochs are the copies of the tag journal's epoch. The first is in that journal's
	// slot, and the others are a third of all slots from it and from each other.
	Epochs [3]string
	// Bloom is the entry that describes the Bloom filter.
	Bloom string
}

// Names returns the Redis keys of the named cache.
func (s *Store) Names(cache string) Names { return NamesOf(s.Prefix + ":" + url.QueryEscape(cache)) }

// NamesOf returns the Names that have a Base.
func NamesOf(base string) Names {
	n := Names{Base: base, Entries: base + ":", Tags: base + tagsSuffix, Keys: base + "#keys", Bloom: base + "#bloom"}
	n.Epochs[0] = base + "#epoch:{" + n.Tags + "}"
	for i := 1; i < len(n.Epochs); i++ {
		n.Epochs[i] = keyNear(base+"#epoch:", conn.Slot(n.Tags)+i*conn.Slots/len(n.Epochs))
	}
	return n
}

// keyNear returns base with the first number that puts it just after a slot.
func keyNear(base string, slot int) string {
	const leeway = 128
	for i := 0; ; i++ {
		if key := base + strconv.Itoa(i); (conn.Slot(key)-slot+2*conn.Slots)%conn.Slots < leeway {
			return key
		}
	}
}

// IsEntry reports whether a key is that of an entry, in any cache.
func (s *Store) IsEntry(key string) bool {
	base := s.Base(key)
	return len(base) > len(s.Prefix)+1 && strings.HasPrefix(key, s.Prefix+":") && key[len(base)] == ':'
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
