package bloom_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/leveecache/levee/internal/bloom"
)

// The expected values in this file come from the formulas in the package doc and
// the C implementation of XXH3. If a test fails, stored filters would hide keys.

func TestKeysSetTheDocumentedBits(t *testing.T) {
	for _, c := range []struct {
		key   string
		hash  uint64
		block int
		bits  []int
	}{
		{"", 0x2d06800538d394c2, 175, []int{46, 202, 187, 317, 430, 168, 136, 405, 325}},
		{"42", 0x1217cb28c0ef2191, 70, []int{252, 194, 479, 144, 272, 465, 167, 254, 107}},
		{"123e4567-e89b-42d3-a456-426614174000", 0xa94b3e41168e4e09, 661, []int{276, 115, 498, 386, 506, 396, 365, 402, 205}},
		{strings.Repeat("k", 1024), 0x686d3de82e988280, 407, []int{350, 353, 361, 383, 104, 346, 168, 138, 398}},
	} {
		if got := bloom.HashString(c.key); got != c.hash {
			t.Errorf("HashString(%.40q) = %#x, want %#x", c.key, got, c.hash)
		}
		f := empty(t, bloom.Layout{Blocks: 1000, Probes: 9})
		f.Add(c.hash)
		want := make([]byte, 64_000)
		for _, bit := range c.bits {
			want[c.block*64+bit/8] |= 1 << (bit % 8)
		}
		if f.Chunk(0) != string(want) {
			t.Errorf("%.40q did not set exactly bits %v of block %d", c.key, c.bits, c.block)
		}
	}
}

func TestChunksKeepTheirBytes(t *testing.T) {
	f := empty(t, bloom.Layout{Blocks: 5000, Probes: 15})
	fill(f, 10_000, decimal)
	for i, want := range []string{
		"c4f256001459859f2f6bbad261d36ecb0029c1a6345e5c4ee6fb0e888fd43969",
		"9e844c32644a97bf9da05a901096e4bb61d9fadee00e8248d919974ae258b109",
	} {
		if got := fmt.Sprintf("%x", sha256.Sum256([]byte(f.Chunk(i)))); got != want {
			t.Errorf("chunk %d has SHA-256 %s, want %s", i, got, want)
		}
	}
}
