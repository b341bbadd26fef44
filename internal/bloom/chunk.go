package bloom

import (
	"encoding/binary"
	"fmt"
	"strings"
	"sync/atomic"
)

// ChunkBytes is the size of every chunk but the last, which may be shorter.
const ChunkBytes = 256 << 10

const chunkWords = ChunkBytes / wordBytes

// Chunks returns the number of chunks in the filter.
func (f *Filter) Chunks() int { return (len(f.words) + chunkWords - 1) / chunkWords }

// Chunk returns a copy of chunk i, which must be in [0, [Filter.Chunks]). The
// copy has the bits of every Add that returned before the call, and may have
// some bits of those that run during it.
func (f *Filter) Chunk(i int) string {
	words := f.chunk(i)
	var chunk strings.Builder
	chunk.Grow(len(words) * wordBytes)
	var buf [wordBytes]byte
	for w := range words {
		binary.LittleEndian.PutUint64(buf[:], words[w].Load())
		chunk.Write(buf[:])
	}
	return chunk.String()
}

// Merge sets the bits of chunk i of a filter with the same layout, and keeps
// those already set. If i or the length is wrong, it changes nothing and returns
// an error.
func (f *Filter) Merge(i int, chunk string) error {
	if i < 0 || i >= f.Chunks() {
		return fmt.Errorf("bloom: no chunk %d in a filter of %d chunks", i, f.Chunks())
	}
	words := f.chunk(i)
	if want := len(words) * wordBytes; len(chunk) != want {
		return fmt.Errorf("bloom: chunk %d has %d bytes, want %d", i, len(chunk), want)
	}
	for w := range words {
		words[w].Or(binary.LittleEndian.Uint64([]byte(chunk[w*wordBytes:][:wordBytes])))
	}
	return nil
}

func (f *Filter) chunk(i int) []atomic.Uint64 {
	rest := f.words[i*chunkWords:]
	return rest[:min(len(rest), chunkWords)]
}
