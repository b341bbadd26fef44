package codec

import (
	"math/big"
	"reflect"
	"time"
	"unsafe"

	"github.com/zeebo/xxh3"
)

type entry struct{ key, elem unsafe.Pointer }

// entryIndex has the entries of a map by the digests of their keys.
type entryIndex map[uint64][]entry

// search finds in the map at back a key that is equal without being ==, as times
// and pointers can be. It fills the index on first use.
func (c *comparer) search(p *plan, want entry, back unsafe.Pointer, index entryIndex) error {
	if len(index) == 0 {
		p.eachEntry(pointee(back), func(key, elem unsafe.Pointer) bool {
			d := digest(p.key, key, digestDepth)
			index[d] = append(index[d], entry{p.key.cloneRun(key, 1), p.elem.cloneRun(elem, 1)})
			return true
		})
	}
	err := errDifferent
	among := func(entries []entry) bool {
		for _, e := range entries {
			if c.value(p.key, want.key, e.key) == nil {
				if err = c.value(p.elem, want.elem, e.elem); err == nil {
					return true
				}
			}
		}
		return false
	}
	likely := digest(p.key, want.key, digestDepth)
	if among(index[likely]) {
		return nil
	}
	for d, entries := range index { // a key in another form may have another digest
		if d != likely && among(entries) {
			return nil
		}
	}
	return err
}

// digestDepth is how far into a key a digest looks, so a cycle ends too.
const digestDepth = 6

// digest hashes what a value holds, without its addresses and zones.
func digest(p *plan, at unsafe.Pointer, depth int) (sum uint64) {
	const prime = 1099511628211
	switch {
	case depth == 0, p.kind == reflect.Map, p.kind == kindLock:
	case p.kind == kindTime:
		return uint64((*time.Time)(at).UnixNano())
	case p.kind == kindBigInt:
		return xxh3.Hash((*big.Int)(at).Bytes())
	case p.kind == reflect.String:
		return xxh3.HashString(*(*string)(at))
	case p.isStruct():
		for i := range p.fields {
			sum = sum*prime + digest(p.fields[i].plan, p.fields[i].in(at), depth-1)
		}
	case p.scalar:
		return xxh3.Hash(unsafe.Slice((*byte)(at), p.size))
	default:
		eachPart(p, at, func(part *plan, at unsafe.Pointer, _ bool) bool {
			sum = sum*prime + digest(part, at, depth-1)
			return true
		})
	}
	return sum
}
