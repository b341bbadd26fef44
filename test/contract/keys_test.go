package contract_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/leveecache/levee"
)

// A buffer lends its bytes to strings, as a web framework's request does.
type buffer []byte

func (b buffer) holding(text string) string {
	return unsafe.String(&b[0], copy(b, text))
}

// reusesItsKeys reads keys over one buffer, so that a refresh finds the bytes of
// a later key. The value of a key is its name and the number of its load.
func reusesItsKeys[K comparable](w *world, text func(K) string, key func(string) K, name func(K) string) {
	var loads atomic.Int64
	caches := cachesOf(w, 2, levee.Options[K, string]{
		Key: text, OnExpiry: levee.RefreshInBackground,
		Load: func(_ context.Context, k K) (string, error) { return fmt.Sprint(name(k), " ", loads.Add(1)), nil },
	})
	get := func(c *levee.Cache[K, string], k K) string {
		value, err := c.Get(w.Context(), k)
		w.ok(err)
		return value
	}
	b := make(buffer, 3)
	equal(w, "the value", get(caches[0], key(b.holding("ann"))), "ann 1")
	equal(w, "the value", get(caches[0], key(b.holding("bob"))), "bob 2")
	w.ok(caches[0].MarkStale(w.Context(), key("ann")))
	equal(w, "the stale value", get(caches[0], key(b.holding("ann"))), "ann 1")
	b.holding("eve")
	for _, c := range caches {
		w.eventually("the value is refreshed", func() bool { return get(c, key("ann")) != "ann 1" })
		equal(w, "the refreshed value", get(c, key("ann")), "ann 3")
	}
	w.ok(caches[0].Set(w.Context(), key(b.holding("joe")), "set"))
	b.holding("eve")
	if entry, err := caches[0].Lookup(w.Context(), key("joe")); entry.Value != "set" || !w.noLocal && entry.Source != levee.SourceLocal {
		w.Errorf("got %+v, %v", entry, err)
	}
}

func TestContractACallerMayReuseTheMemoryOfItsKey(t *testing.T) {
	type tenantKey struct {
		tenant string
		ID     int
	}
	type pointerKey struct{ Name *string }
	contract(t, withLoad, func(w *world) {
		same := func(s string) string { return s }
		reusesItsKeys(w, nil, same, same)
		reusesItsKeys(w, strings.ToUpper, same, same)
		reusesItsKeys(w, nil, func(s string) tenantKey { return tenantKey{s, 7} }, func(k tenantKey) string { return k.tenant })
		name := func(k pointerKey) string { return *k.Name }
		reusesItsKeys(w, name, func(s string) pointerKey { return pointerKey{&s} }, name)
	})
}

func TestContractAKeyThatPointsToChangedMemoryIsAnotherKey(t *testing.T) {
	type query struct{ Page *int }
	contract(t, withLoad, func(w *world) {
		c := cachesOf(w, 1, levee.Options[query, int]{
			Key:  func(q query) string { return fmt.Sprint(*q.Page) },
			Load: func(_ context.Context, q query) (int, error) { return *q.Page, nil },
		})[0]
		q := query{new(int)}
		for _, *q.Page = range []int{1, 2, 1} {
			pages, err := c.GetMany(w.Context(), []query{q})
			w.ok(err)
			equal(w, "the page", pages[q], *q.Page)
		}
		equal(w, "loads", c.Stats().Loads, 2)
	})
}

func TestContractAStreamMayReuseTheMemoryOfItsKeys(t *testing.T) {
	inBubble(t, withLoad, func(w *world) {
		c := cachesOf(w, 1, levee.Options[string, string]{Load: func(_ context.Context, key string) (string, error) { return key, nil }})[0]
		b := make(buffer, 3)
		result, err := c.Warm(w.Context(), func(yield func(string, error) bool) {
			_ = yield(b.holding("ann"), nil) && yield(b.holding("bob"), nil)
		}, levee.WarmOptions{})
		w.ok(err)
		equal(w, "keys loaded", result.Loaded, 2)
		value, err := c.GetCached(w.Context(), "ann")
		w.ok(err)
		equal(w, "the value", value, "ann")
	})
}

func TestContractACallerMayReuseTheMemoryOfATag(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, c := w.one(rowOptions{Tags: func(int64, row) []string { return []string{"tea"} }})
		w.is(w.get(c, hot), 1)
		origin.Write(hot)
		b := make(buffer, 3)
		w.ok(c.InvalidateTags(w.Context(), b.holding("tea")))
		b.holding("pot")
		w.is(w.get(c, hot), 2)
	})
}

// foldedRows is a table whose collation ignores case. It has the rows "a" and "b".
func foldedRows(_ context.Context, keys []string) (map[string]string, error) {
	rows := map[string]string{}
	for _, key := range keys {
		if key = strings.ToLower(key); key == "a" || key == "b" {
			rows[key] = "row " + key
		}
	}
	return rows, nil
}

func TestContractARowUnderAnotherSpellingIsNotTakenForAbsent(t *testing.T) {
	keys, want := []string{"A", "b", "c"}, map[string]string{"A": "row a", "b": "row b"}
	contract(t, withLoadMany, func(w *world) {
		for name, opts := range map[string]levee.Options[string, string]{
			"Key": {Key: strings.ToLower},
			"Load": {Load: func(ctx context.Context, key string) (string, error) {
				rows, _ := foldedRows(ctx, []string{key})
				for _, row := range rows {
					return row, nil
				}
				return "", levee.ErrNotFound
			}},
		} {
			opts.LoadMany = foldedRows
			for _, c := range cachesOf(w, 2, opts) {
				rows, err := c.GetMany(w.Context(), keys)
				w.ok(err)
				equal(w, "the rows, with "+name, rows, want)
			}
		}

		c := cachesOf(w, 1, levee.Options[string, string]{LoadMany: foldedRows})[0]
		rows, err := c.GetMany(w.Context(), keys)
		equal(w, "the rows", rows, map[string]string{"b": "row b"})
		w.mentions(err, "1 of the keys failed")
		_, err = c.GetMany(w.Context(), []string{"a", "A"})
		w.mentions(err, "1 of the keys failed")
		_, err = c.Get(w.Context(), "A")
		w.mentions(err, "Options.Key")
		equal(w, "taken for a missing row", errors.Is(err, levee.ErrNotFound), false)
	})
}

func TestContractAnInstantIsOneKeyInEveryZone(t *testing.T) {
	utc := time.Date(2030, 5, 1, 9, 0, 0, 0, time.UTC)
	tokyo := utc.In(time.FixedZone("JST", 9*3600))
	contract(t, everywhere, func(w *world) {
		var version atomic.Int64
		c := cachesOf(w, 1, levee.Options[time.Time, int64]{LoadMany: func(context.Context, []time.Time) (map[time.Time]int64, error) {
			return map[time.Time]int64{utc.Local(): version.Add(1)}, nil
		}})[0]
		for want := range int64(2) {
			for _, at := range []time.Time{utc, tokyo, utc} {
				value, err := c.Get(w.Context(), at)
				w.ok(err)
				equal(w, "the load that answered", value, want+1)
			}
			w.ok(c.Invalidate(w.Context(), tokyo))
		}
	})
}

func TestContractZeroIsOneKeyAndNaNIsNone(t *testing.T) {
	type cell struct{ Lat, Lon float64 }
	contract(t, withLoad, func(w *world) {
		var version atomic.Int64
		c := cachesOf(w, 1, levee.Options[cell, int64]{
			Key:  func(c cell) string { return fmt.Sprintf("%g,%g", c.Lat, c.Lon) },
			Load: func(context.Context, cell) (int64, error) { return version.Add(1), nil },
		})[0]
		for want := range int64(2) {
			value, err := c.Get(w.Context(), cell{51, 0})
			w.ok(err)
			equal(w, "the load that answered", value, want+1)
			w.ok(c.Invalidate(w.Context(), cell{51, math.Copysign(0, -1)}))
		}
		_, err := c.Get(w.Context(), cell{51, math.NaN()})
		w.fails(err, levee.ErrInvalidKey)
		w.fails(c.Set(w.Context(), cell{Lat: math.NaN()}, 1), levee.ErrInvalidKey)
		equal(w, "local entries", c.Stats().LocalEntries, 0)
	})
}
