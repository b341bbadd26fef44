package codec

import (
	"fmt"
	"sync"

	"github.com/klauspost/compress/s2"
)

const (
	// compressFrom is the shortest encoding that is worth compressing: shorter
	// text shrinks little, and every read pays to unpack it. zstd saves a little
	// more than Snappy, but is slower to read.
	compressFrom = 2 << 10
	// maxExpansion holds for every Snappy block: its densest element turns 3
	// bytes into 64. A length beyond it is a lie, and gets no memory.
	maxExpansion = 22
)

var blocks = sync.Pool{New: func() any { return new([]byte) }}

// pack copies raw into a payload, as a Snappy block if that saves an eighth.
func pack(raw []byte) Payload {
	if room := s2.MaxEncodedLen(len(raw)); len(raw) >= compressFrom && room > 0 {
		block := blocks.Get().(*[]byte)
		defer blocks.Put(block)
		*block = s2.EncodeSnappy((*block)[:cap(*block)], raw)
		if len(*block) <= len(raw)-len(raw)/8 {
			return Payload{Data: string(*block), Compressed: true}
		}
	}
	return Payload{Data: string(raw)}
}

func unpack(p Payload, maxBytes int) (string, error) {
	n := unpackedLen(p)
	switch {
	case n > maxBytes:
		return "", tooLarge(maxBytes)
	case !p.Compressed:
		return p.Data, nil
	case n/maxExpansion > len(p.Data):
		return "", errCorrupt
	}
	raw, err := s2.Decode(nil, bytesOf(p.Data))
	if err != nil {
		return "", fmt.Errorf("decompress: %w", err)
	}
	return stringOf(raw), nil
}

// unpackedLen is the uncompressed length that p declares. It is 0 for a broken
// block, which fails when it is decompressed.
func unpackedLen(p Payload) int {
	if !p.Compressed {
		return len(p.Data)
	}
	n, _ := s2.DecodedLen(bytesOf(p.Data))
	return n
}
