package local

import (
	"testing"

	"github.com/leveecache/levee/internal/cached"
)

func entry(key, id string) *cached.Entry {
	k, typed := cached.NewKey[string]([]byte(id))
	*typed = key
	return &cached.Entry{Key: k, Weight: 1}
}

func TestOneRedisKeyHasOneEntryWhateverItsTypedKeys(t *testing.T) {
	tier := New[string](100)
	upper, lower := entry("A", "a"), entry("a", "a")
	tier.Put(upper)
	tier.Put(lower)
	if tier.Get("A") != nil || tier.Get("a") != lower || tier.Find("a") != lower {
		t.Fatal("the older entry is still there, or the newer is not")
	}
	tier.Remove("a")
	if tier.Get("a") != nil || tier.Find("a") != nil {
		t.Fatal("the entry outlived Remove")
	}
}

// Remove finds an entry by its Redis key. If an eviction has taken that out of the
// index and not yet out of the cache, Remove misses it while Get still finds it.
func TestAnEntryThatRemoveMissesDuringItsEvictionIsRetired(t *testing.T) {
	tier := New[string](100)
	e := entry("a", "a")
	tier.Put(e)
	tier.unindex(e) // the first step of an eviction
	tier.Remove("a")
	if got := tier.Get("a"); got != e || !got.Retired() {
		t.Errorf("got %+v, want the entry, retired", got)
	}
}
