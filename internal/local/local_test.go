package local_test

import (
	"testing"

	"github.com/leveecache/levee/internal/local"
)

type entry struct{ key, id string }

func (e *entry) Identity() (string, string) { return e.key, e.id }
func (*entry) Retire()                      {}
func (*entry) Weight() uint32               { return 1 }

func TestOneRedisKeyHasOneEntryWhateverItsTypedKeys(t *testing.T) {
	tier := local.New[string, *entry](100)
	upper, lower := &entry{"A", "a"}, &entry{"a", "a"}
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
