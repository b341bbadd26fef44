package contract_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

type basket struct {
	Items  []string
	Counts map[string]int
	Owner  *string
}

func newBasket() basket {
	return basket{Items: []string{"tea"}, Counts: map[string]int{"tea": 2}, Owner: new("ann")}
}

func (b basket) spoil() { b.Items[0], b.Counts["tea"], *b.Owner = "spoilt", -1, "spoilt" }

func TestContractEachCallerOwnsItsCopy(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		for name, opts := range map[string]levee.Options[int64, basket]{
			"default": {}, "JSON": {Codec: levee.JSON[basket]()}, "too large to cache": {MaxValueBytes: 2},
		} {
			w.step(name, func(w *world) {
				kept, proceed := make(chan basket, 100), make(chan struct{})
				opts.Load = func(ctx context.Context, _ int64) (basket, error) {
					b := newBasket()
					kept <- b
					select {
					case <-proceed:
					case <-ctx.Done():
					}
					return b, nil
				}
				caches := cachesOf(w, 2, opts)
				use := func(b basket) {
					equal(w, "the value", b, newBasket())
					b.spoil()
				}

				shared := make(chan basket, 3)
				for range 3 {
					go func() { b, _ := caches[0].Get(w.Context(), hot); shared <- b }()
					w.eventually("the load has begun", func() bool { return len(kept) > 0 })
				}
				w.eventually("three callers share a load", func() bool { return caches[0].Stats().Joined == 2 })
				close(proceed)
				answers := []basket{<-shared, <-shared, <-shared}
				(<-kept).spoil()
				for _, b := range answers {
					use(b)
				}

				for _, c := range append(caches, caches...) {
					b, err := c.Get(w.Context(), hot)
					use(b)
					many, err2 := c.GetMany(w.Context(), []int64{hot})
					use(many[hot])
					e, err3 := c.Lookup(w.Context(), hot)
					use(e.Value)
					w.ok(errors.Join(err, err2, err3))
				}
			})
		}
	})
}

func TestContractNoCopySharesOneValue(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		_, c := w.one(rowOptions{Local: levee.LocalOptions{NoCopy: true}})
		equal(w, "shared", &w.get(c, hot).row.Labels[0] == &w.get(c, hot).row.Labels[0], true) //nolint:staticcheck // two reads
	})
}

// loudCodec is a codec that does not give back what it was given.
type loudCodec struct{}

func (loudCodec) Marshal(s string) ([]byte, error) {
	if s == "" {
		return nil, errors.New("nothing to say")
	}
	return []byte(strings.ToUpper(s)), nil
}
func (loudCodec) Unmarshal(b []byte) (string, error) { return string(b), nil }

func TestContractTheFirstLoadEqualsTheLaterHits(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		caches := cachesOf(w, 2, levee.Options[string, string]{Codec: loudCodec{}, Load: func(_ context.Context, key string) (string, error) {
			return key, nil
		}})
		for _, key := range []string{"quiet", strings.Repeat("long ", 200)} {
			for _, c := range append(caches, caches...) {
				value, err := c.Get(w.Context(), key)
				w.ok(err)
				equal(w, "the value", value, strings.ToUpper(key))
			}
		}
		_, err := caches[0].Get(w.Context(), "")
		w.mentions(err, "nothing to say")
		equal(w, "Unencodable", caches[0].Stats().Unencodable, 1)
	})
}

func TestContractAnEntryOfAnotherShapeIsAMiss(t *testing.T) {
	type grownRow struct {
		ID, Version int64
		Labels      []string
		Added       string
	}
	contract(t, onRedis, func(w *world) {
		origin, before := w.one(rowOptions{})
		after := fleettest.Cache(w, w.client(1), before.Stats().Name, levee.Options[int64, grownRow]{
			Load: func(context.Context, int64) (grownRow, error) { return grownRow{Added: "new"}, nil },
		})
		w.is(w.get(before, hot), 1)
		grown, err := after.Get(w.Context(), hot)
		w.ok(err)
		equal(w, "the added field", grown.Added, "new")
		w.is(w.get(w.sibling(origin, 2, before), hot), 1)
		equal(w, "loads of the old shape", origin.Calls(), 1)
	})
}

func TestContractADamagedEntryIsAMissAndIsReplaced(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		origin, caches := w.caches(3, rowOptions{})
		w.getsAll(caches[0], span(0, 4))
		fleettest.AwaitStored(w, caches[0], span(0, 4)...)
		key := func(id int64) string { return w.entryKey(caches[0], id) }
		stored, _ := w.redis("GET", key(0)).Text()
		w.redis("SETRANGE", key(0), len(stored)-1, "#")
		w.redis("SET", key(1), stored[:len(stored)/2])
		w.redis("SET", key(2), "what another program wrote")
		w.redis("DEL", key(3))
		w.redis("LPUSH", key(3), "a list")
		for _, c := range caches[1:] {
			for id := range int64(4) {
				w.is(w.await(path{id: id}.begin(w.Context(), c)), 1)
				equal(w, "loads of a key", origin.Loads(id), 2)
			}
		}
	})
}

func TestContractEveryWayToSayNotFoundIsCached(t *testing.T) {
	errNoRecord := errors.New("record not found")
	ways := []error{nil, levee.ErrNotFound, fmt.Errorf("query: %w", sql.ErrNoRows), errNoRecord}
	contract(t, withLoad, func(w *world) {
		var loads atomic.Int64
		caches := cachesOf(w, 2, levee.Options[int, *row]{
			IsNotFound: func(err error) bool { return errors.Is(err, errNoRecord) },
			Load:       func(_ context.Context, way int) (*row, error) { loads.Add(1); return nil, ways[way] },
		})
		w.ok(caches[0].Set(w.Context(), len(ways), nil))
		for _, c := range caches {
			for way := range len(ways) + 1 {
				_, err := c.Get(w.Context(), way)
				w.fails(err, levee.ErrNotFound)
			}
		}
		equal(w, "loads", loads.Load(), int64(len(ways)))
	})
}

func TestContractANilPointerFromLoadManyIsAbsent(t *testing.T) {
	inBubble(t, withLoadMany, func(w *world) {
		c := cachesOf(w, 1, levee.Options[int, *row]{LoadMany: func(context.Context, []int) (map[int]*row, error) {
			return map[int]*row{0: nil, 1: {}, 9: {}}, nil
		}})[0]
		rows, err := c.GetMany(w.Context(), []int{0, 1, 2})
		w.ok(err)
		equal(w, "the rows", rows, map[int]*row{1: {}})
	})
}

func TestContractAnInvalidKeyIsRefusedBeforeAnyIO(t *testing.T) {
	errOdd := errors.New("odd")
	contract(t, onRedis, func(w *world) {
		tap := w.tapped(0)
		origin, c := w.one(rowOptions{
			ValidateKey: func(id int64) error { return []error{nil, errOdd}[id%2] },
			Key:         func(id int64) string { return strings.Repeat("k", int(id)) },
		})
		reads := tap.count(readCommand)
		for _, err := range []error{w.get(c, hot).err, w.getCached(c, hot).err, byGetMany.read(w.Context(), c).err, c.Set(w.Context(), hot, row{})} {
			w.fails(err, levee.ErrInvalidKey)
			w.fails(err, errOdd)
		}
		w.fails(w.get(c, 1026).err, levee.ErrInvalidKey)
		equal(w, "reads of Redis", tap.count(readCommand), reads)
		equal(w, "loads", origin.Calls(), 0)

		found, failed := w.getMany(c, []int64{1, 2, 1024, 1026})
		equal(w, "the keys found", found, []int64{2})
		equal(w, "the keys that failed", failed, []int64{1, 1026})
		origin.Write(2)
		w.fails(c.Invalidate(w.Context(), 1026, 2), levee.ErrInvalidKey)
		w.is(w.get(c, 2), 2)
	})
}

func TestContractDistinctKeysAndNamesNeverCollide(t *testing.T) {
	type pairKey struct{ A, B string }
	keys := []pairKey{{"a:b", "c"}, {"a", "b:c"}, {"", "a"}, {"a", ""}, {"{a}", "\x00\r\n"}, {"#tags", "*"}, {"3:x", " "}}
	contract(t, withLoad, func(w *world) {
		for _, name := range []string{"n", "n:a", "n#tags", "{n}"} {
			var version atomic.Int64
			want := func(key pairKey) string { return fmt.Sprintf("%q %q %d", name, key, version.Load()) }
			opts := levee.Options[pairKey, string]{Local: trustForAnHour, Load: func(_ context.Context, key pairKey) (string, error) { return want(key), nil }}
			reader := fleettest.Cache(w, w.client(0), name, opts)
			writer, err := levee.NewInvalidator[pairKey](w.client(1), name)
			w.ok(err)
			for range 2 {
				for _, key := range keys {
					w.eventually("the key has its own value", func() bool {
						value, _ := reader.Get(w.Context(), key)
						return value == want(key)
					})
				}
				version.Add(1)
				w.ok(writer.Invalidate(w.Context(), keys...))
			}
		}
	})
}

func TestContractKeysWithTheSameTextAreOneEntry(t *testing.T) {
	contract(t, withLoad, func(w *world) {
		var version atomic.Int64
		c := cachesOf(w, 1, levee.Options[string, int64]{Key: strings.ToLower, Load: func(context.Context, string) (int64, error) {
			return version.Add(1), nil
		}})[0]
		for want := range int64(2) {
			for _, key := range []string{"ann", "Ann", "ann"} {
				value, err := c.Get(w.Context(), key)
				w.ok(err)
				equal(w, "the load that answered", value, want+1)
			}
			w.ok(c.Invalidate(w.Context(), "ANN"))
		}
	})
}

func TestContractALocalHitOfAFlatValueAllocatesNothing(t *testing.T) {
	type flat struct {
		ID   int64
		Name string
	}
	w := newWorld(t, setup{deployment: inMemory}, "memory://")
	c := cachesOf(w, 1, levee.Options[int64, flat]{TTL: time.Hour, Load: func(_ context.Context, id int64) (flat, error) {
		return flat{ID: id, Name: "tea"}, nil
	}})[0]
	ctx := t.Context()
	equal(w, "allocations", testing.AllocsPerRun(1000, func() {
		if value, err := c.Get(ctx, 123456); err != nil || value.ID != 123456 {
			t.Fatal(value, err)
		}
	}), 0)
}
