package bloom_test

import (
	"math"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/leveecache/levee/internal/bloom"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func empty(t testing.TB, l bloom.Layout) *bloom.Filter {
	t.Helper()
	f, err := bloom.Empty(l)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func mergeAll(t testing.TB, to, from *bloom.Filter) {
	t.Helper()
	for i := range from.Chunks() {
		if err := to.Merge(i, from.Chunk(i)); err != nil {
			t.Error(err)
		}
	}
}

func TestAddedHashesAreFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := bloom.New(rapid.IntRange(1, 1000).Draw(t, "capacity"), rapid.Float64Range(1e-6, 0.5).Draw(t, "rate"))
		hashes := rapid.SliceOf(rapid.Uint64()).Draw(t, "hashes")
		for _, h := range hashes {
			if had, changed := f.Has(h), f.Add(h); had == changed {
				t.Fatalf("Has(%#x) = %v, then Add = %v", h, had, changed)
			}
		}
		for _, h := range hashes {
			if !f.Has(h) || f.Add(h) {
				t.Fatalf("%#x was lost", h)
			}
		}
	})
}

func TestConcurrentAddsAndMergesLoseNothing(t *testing.T) {
	const writers, each = 4, 50
	// Few blocks, so that the writers meet in the same words.
	layout := bloom.Layout{Blocks: 8, Probes: 4}
	for range 200 {
		f, want := empty(t, layout), empty(t, layout)
		var wg sync.WaitGroup
		for w := range writers {
			wg.Go(func() {
				for i := range each {
					f.Add(decimal(w*each + i))
					if i%10 == 0 {
						mergeAll(t, f, f)
					}
					if !f.Has(decimal(w*each + i)) {
						t.Errorf("key %d is missing after its Add", w*each+i)
					}
				}
			})
		}
		wg.Wait()
		fill(want, writers*each, decimal)
		if f.Chunk(0) != want.Chunk(0) {
			t.Fatal("the bits differ from those of a serial build")
		}
	}
}

func TestMergeGivesTheUnion(t *testing.T) {
	const keys, blocksPerChunk = 5000, bloom.ChunkBytes / 64
	for blocks, chunks := range map[int]int{100: 1, blocksPerChunk: 1, blocksPerChunk + 1: 2, 3 * blocksPerChunk: 3} {
		layout := bloom.Layout{Blocks: blocks, Probes: 9}
		from, to, want := empty(t, layout), empty(t, layout), empty(t, layout)
		if to.Chunks() != chunks || to.Bytes() != 64*blocks || to.Layout() != layout {
			t.Fatalf("%+v: got %d chunks, %d bytes, %+v", layout, to.Chunks(), to.Bytes(), to.Layout())
		}
		fill(from, keys, decimal)
		fill(to, keys, uuid)
		fill(want, keys, decimal)
		fill(want, keys, uuid)

		mergeAll(t, to, from)
		for i := range chunks {
			if to.Chunk(i) != want.Chunk(i) {
				t.Errorf("%+v: chunk %d is not the union", layout, i)
			}
		}
	}
}

func TestMergeRefusesAChunkThatDoesNotFit(t *testing.T) {
	f := empty(t, bloom.Layout{Blocks: bloom.ChunkBytes/64 + 1, Probes: 1})
	for _, c := range []struct{ index, length int }{
		{0, 0}, {0, 64}, {0, bloom.ChunkBytes + 1}, {1, 63}, {1, bloom.ChunkBytes}, {-1, 64}, {2, 0}, {math.MaxInt, 64},
	} {
		if f.Merge(c.index, strings.Repeat("\xff", c.length)) == nil {
			t.Errorf("Merge accepted %+v", c)
		}
	}
	if strings.Trim(f.Chunk(0)+f.Chunk(1), "\x00") != "" {
		t.Error("a refused chunk set bits")
	}
}

func TestEmptyRefusesBadLayouts(t *testing.T) {
	for layout, cause := range map[bloom.Layout]string{
		{}:                               "blocks",
		{Blocks: -1, Probes: 9}:          "blocks",
		{Blocks: 1<<26 + 1, Probes: 9}:   "blocks",
		{Blocks: math.MaxInt, Probes: 9}: "blocks",
		{Blocks: 1, Probes: 0}:           "probes",
		{Blocks: 1, Probes: 33}:          "probes",
	} {
		if _, err := bloom.Empty(layout); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Empty(%+v) = %v, want an error about %s", layout, err, cause)
		}
	}
}

func TestHashAgreesWithHashString(t *testing.T) {
	// XXH3 changes method at several lengths, the last of them 1,024.
	text := strings.Repeat("0123456789abcdefg", 70)
	for n := range len(text) {
		if bloom.Hash([]byte(text[:n])) != bloom.HashString(text[:n]) {
			t.Fatalf("the hashes of %d bytes differ", n)
		}
	}
}

func TestKeysStayOnTheStack(t *testing.T) {
	f := bloom.New(100, 0.001)
	allocs := testing.AllocsPerRun(100, func() {
		var key [16]byte
		f.Add(bloom.Hash(key[:]))
		f.Has(bloom.HashString(string(key[:])))
	})
	if allocs != 0 {
		t.Errorf("got %v allocations, want none", allocs)
	}
}
