package format_test

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"math/bits"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// The files in testdata are entries as format 1 wrote them. They are never made
// again: a release that cannot open them needs a new format version.

type product struct {
	ID    int64
	Name  string
	Sizes []float64
}

type pricedProduct struct {
	ID, Cents int64
	Name      string
}

var (
	kettle       = product{ID: 42, Name: "水壶 kettle", Sizes: []float64{1.5, 2}}
	longKettle   = product{ID: 42, Name: strings.Repeat("kettle ", 1000)}
	pricedKettle = pricedProduct{ID: 42, Cents: 1999, Name: "kettle"}
)

const entryKey = "levee:product:42"

func golden(t *testing.T, name string) string {
	text, err := os.ReadFile("testdata/" + name + ".hex")
	testenv.Check(t, err)
	bytes, err := hex.DecodeString(strings.Join(strings.Fields(string(text)), ""))
	testenv.Check(t, err)
	return string(bytes)
}

// goldenFleet has the journal in which the golden entries were written.
func goldenFleet(t *testing.T, site fleettest.Site) *fleettest.Fleet {
	fleet := pageFleet(t, site)
	member, err := os.ReadFile("testdata/tags.txt")
	testenv.Check(t, err)
	site.Do(t, "ZADD", "levee:product#tags", "0", strings.TrimSpace(string(member)))
	return fleet
}

// reader returns a cache that reads Redis each time, and loads the zero value.
func reader[V any](t *testing.T, fleet *fleettest.Fleet) *levee.Cache[int64, V] {
	return fleettest.Cache(t, fleet.Client(), "product", levee.Options[int64, V]{
		Load:  func(context.Context, int64) (zero V, _ error) { return zero, nil },
		Local: levee.LocalOptions{MaxBytes: levee.Off}, KeyLoadsPerSecond: levee.Off, RefreshAhead: levee.Off,
	})
}

func opens[V any](t *testing.T, c *levee.Cache[int64, V], want V, wantErr error) {
	t.Helper()
	e, err := c.Lookup(t.Context(), 42)
	if !errors.Is(err, wantErr) || e.Source != levee.SourceRedis || !reflect.DeepEqual(e.Value, want) {
		t.Errorf("got %.200v, %v", fmt.Sprintf("%+v", e), err)
	}
}

func TestGoldenEntriesOpen(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		fleet := goldenFleet(t, site)
		c := reader[product](t, fleet)
		site.Do(t, "SET", entryKey, golden(t, "plain"))
		opens(t, c, kettle, nil)
		site.Do(t, "SET", entryKey, golden(t, "absent"))
		opens(t, c, product{}, levee.ErrNotFound)
		site.Do(t, "SET", entryKey, golden(t, "compressed"))
		opens(t, c, longKettle, nil)
		site.Do(t, "SET", entryKey, golden(t, "two-shapes"))
		opens(t, c, kettle, nil)
		opens(t, reader[pricedProduct](t, fleet), pricedKettle, nil)
	})
}

func TestAnEntryOfAnUnknownVersionOrWithDamageIsAMissAndIsReplaced(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		c, sound := reader[product](t, goldenFleet(t, site)), golden(t, "plain")
		isMiss := func(what string) {
			t.Helper()
			if e, err := c.Lookup(t.Context(), 42); err != nil || e.Source != levee.SourceOrigin {
				t.Errorf("%s: got %+v, %v", what, e, err)
			}
			opens(t, c, product{}, nil)
		}
		entries := []string{"\x00" + sound[1:], "\x02" + sound[1:], `{"ID":42,"Name":"written by another library"}`}
		for i := range len(sound) {
			if entries = append(entries, sound[:i]); i >= 23 {
				entries = append(entries, sound[:i]+string([]byte{sound[i] ^ 0x10})+sound[i+1:])
			}
		}
		for _, entry := range entries {
			site.Do(t, "SET", entryKey, entry)
			isMiss(hex.EncodeToString([]byte(entry)))
		}
		site.Do(t, "DEL", entryKey)
		site.Do(t, "HSET", entryKey, "ID", "42")
		isMiss("a hash")
	})
}

func number(bytes string) uint64 { return new(big.Int).SetBytes([]byte(bytes)).Uint64() }

func TestANewEntryHasTheLayoutOnThePage(t *testing.T) {
	site := sites.Standalone(t)
	c := fleettest.Cache(t, pageFleet(t, site).Client(), "a b:c", levee.Options[int64, product]{
		Load: func(context.Context, int64) (product, error) { return kettle, nil }, TTL: time.Hour, Jitter: levee.Off,
	})
	testenv.Check(t, c.InvalidateTags(t.Context(), "any"))
	_, err := c.Get(t.Context(), 42)
	testenv.Check(t, err)
	fleettest.AwaitStored(t, c, 42)
	entry, meta := site.Do(t, "GET", "levee:a+b%3Ac:42"), strings.Fields(site.Do(t, "ZRANGE", "levee:a+b%3Ac#tags", "0", "0"))
	head, slot := entry[:23], entry[23:]
	loadedAt := number(slot[11:17])
	for field, pair := range map[string][2]any{
		"version":          {head[:1], "\x01"},
		"rest of the head": {head[9:], string(make([]byte, 14))},
		"checksum":         {number(slot[:4]), xxh3.HashString(slot[4:]) & (1<<32 - 1)},
		"flags":            {slot[10:11], "\x00"},
		"load is recent":   {time.Since(time.UnixMilli(int64(loadedAt))).Abs() < time.Minute, true},
		"life":             {number(slot[17:23]) - loadedAt, uint64(3_600_000)},
		"epoch":            {fmt.Sprint(number(slot[23:30])), meta[0]},
		"sequence":         {fmt.Sprint(number(slot[30:37])), meta[2]},
		"length":           {number(slot[37:41]), uint64(len(slot) - 41)},
		"payload":          {slot[41:], golden(t, "plain")[23+41:]},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s is %#v, want %#v", field, pair[0], pair[1])
		}
	}
}

func TestTheStoredFilterCanBeReadAsThePageSays(t *testing.T) {
	site := sites.Standalone(t)
	testenv.Check(t, products(t, pageFleet(t, site), fleettest.NewOrigin(50)).RebuildBloom(t.Context()))
	var snapshot struct {
		Build     string
		Layout    struct{ Blocks, Probes uint64 }
		Checksums []uint64
	}
	slot := site.Do(t, "GET", "levee:product#bloom")[23:]
	testenv.Check(t, json.Unmarshal([]byte(slot[41:]), &snapshot))
	chunk := site.Do(t, "GET", "levee:product#bloom:"+snapshot.Build+":0")
	if number(slot[4:10]) != 1 || xxh3.HashString(chunk) != snapshot.Checksums[0] {
		t.Fatal("the shape or the chunk's checksum is wrong")
	}
	for id := range 100 {
		h, has := xxh3.HashString(fmt.Sprint(id)), true
		block, _ := bits.Mul64(h, snapshot.Layout.Blocks)
		for range snapshot.Layout.Probes {
			h *= 0xf1357aea2e62a9c5
			bit := h >> 55
			has = has && chunk[block*64+bit/8]&(1<<(bit%8)) != 0
		}
		if has != (id < 50) {
			t.Errorf("the filter has key %d: %v", id, has)
		}
	}
}
