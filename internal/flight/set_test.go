package flight

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/leveecache/levee/internal/cached"
)

func TestASetAgreesWithAMap(t *testing.T) {
	for name, hashBits := range map[string]uint64{"distinct hashes": ^uint64(0), "four hashes": 3 * shardCount} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			keys := make([]cached.Key, 200)
			for i := range keys {
				keys[i] = cached.Key{ID: strconv.Itoa(i), Hash: random.Uint64() & hashBits}
			}
			var s set
			want := map[*cached.Key]*flight{}
			for range 20_000 {
				key := &keys[random.IntN(len(keys))]
				f := &flight{key: key, hash: key.Hash}
				s.remove(f) // it is not the one in the set
				switch old := want[key]; {
				case s.find(key) != old:
					t.Fatalf("key %s has the wrong flight", key.ID)
				case old == nil:
					s.add(f)
					want[key] = f
				default:
					s.remove(old)
					delete(want, key)
				}
			}
			for _, f := range want {
				s.remove(f)
			}
			if s.root != nil {
				t.Errorf("key %s is left", s.root.key.ID)
			}
		})
	}
}
