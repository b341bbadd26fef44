package bloom_test

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"

	"github.com/leveecache/levee/internal/bloom"
)

// A keySet returns the hash of its i-th key.
type keySet func(i int) uint64

var keySets = map[string]keySet{"decimal": decimal, "uuid": uuid}

func decimal(i int) uint64 {
	var buf [20]byte
	return bloom.Hash(strconv.AppendInt(buf[:0], int64(i), 10))
}

// uuid hashes the text of a version 4 UUID that depends on i alone.
func uuid(i int) uint64 {
	random := rand.NewPCG(uint64(i), uint64(i))
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:8], random.Uint64()&^0xf000|0x4000)
	binary.BigEndian.PutUint64(raw[8:], random.Uint64()>>2|1<<63)

	text := make([]byte, 0, 37)
	for _, group := range [...][]byte{raw[:4], raw[4:6], raw[6:8], raw[8:10], raw[10:]} {
		text = append(hex.AppendEncode(text, group), '-')
	}
	return bloom.Hash(text[:36])
}

func fill(f *bloom.Filter, n int, keys keySet) {
	for i := range n {
		f.Add(keys(i))
	}
}
