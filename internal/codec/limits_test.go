package codec

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"
)

func TestBigValuesAreCompressedOnlyIfThatPays(t *testing.T) {
	noise := make([]byte, 1<<16)
	rand.Read(noise)
	c := mustNew[[]byte](t, nil)
	for name, test := range map[string]struct {
		value      []byte
		compressed bool
	}{
		"small":   {make([]byte, compressFrom/2), false},
		"noise":   {noise, false},
		"text":    {bytes.Repeat([]byte("some text "), 1000), true},
		"densest": {make([]byte, 4<<20), true},
	} {
		got, p := stored(t, c, test.value)
		if p.Compressed != test.compressed || !bytes.Equal(got, test.value) {
			t.Errorf("%s: compressed %t, equal %t", name, p.Compressed, bytes.Equal(got, test.value))
		}
	}
}

func TestLimitIsOnTheUncompressedSize(t *testing.T) {
	value := strings.Repeat("a", 9998)
	const size = 10_000 // with its length, or its quotes
	for _, c := range []*Codec[string]{mustNew[string](t, nil), mustNew(t, JSON[string]())} {
		p, err := c.Encode(value, size)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := c.Decode(p, size); err != nil {
			t.Error(err)
		}
		_, encodeErr := c.Encode(value, size-1)
		_, decodeErr := c.Decode(p, size-1)
		if !errors.Is(encodeErr, ErrTooLarge) || !errors.Is(decodeErr, ErrTooLarge) {
			t.Errorf("one byte over the limit gave %v and %v", encodeErr, decodeErr)
		}
	}
}

func cyclicError[V any](t *testing.T, custom Custom[V], v V) {
	t.Helper()
	_, err := mustNew(t, custom).Normalize(v)
	if !errors.Is(err, errCyclic) {
		t.Errorf("%T: got %v, want %v", v, err, errCyclic)
	}
}

func TestCyclicValuesAreErrors(t *testing.T) {
	ring := &tree{Next: &tree{Next: &tree{}}}
	ring.Next.Next.Next = ring.Next
	cyclicError(t, nil, ring)
	cyclicError(t, constant(func() *tree { return nil }), ring)

	siblings := make([]tree, 2)
	siblings[0].Children, siblings[1].Children = siblings, siblings
	cyclicError(t, nil, siblings)

	type nest map[string]nest
	self := nest{}
	self["self"] = self
	cyclicError(t, nil, self)

	boxed := []any{nil}
	boxed[0] = boxed
	cyclicError(t, constant(func() []any { return nil }), boxed)

	message := &structpb.ListValue{}
	message.Values = append(message.Values, structpb.NewListValue(message))
	cyclicError(t, nil, message)
}

func TestSharedPartsAreNotCycles(t *testing.T) {
	leaf := &tree{Name: "leaf"}
	siblings := []tree{{Next: leaf}, {Next: leaf}}
	siblings[1].Children = siblings[:1]
	survives(t, siblings)
}

func TestWhatEncodesAtTheDepthLimitDecodes(t *testing.T) {
	c := mustNew[*tree](t, nil)
	var chain *tree
	for range maxDepth {
		chain = &tree{Next: chain}
	}
	stored(t, c, chain)
	if _, err := c.Encode(&tree{Next: chain}, noLimit); !errors.Is(err, errTooDeep) {
		t.Errorf("got %v, want %v", err, errTooDeep)
	}
}

func allocatedBy(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func rejects[V any](t *testing.T, p Payload) {
	t.Helper()
	c := mustNew[V](t, nil)
	var err error
	used := allocatedBy(func() { _, err = c.Decode(p, noLimit) })
	if err == nil || strings.Contains(err.Error(), "panic") || used > 64<<10+32*uint64(len(p.Data)) {
		t.Errorf("%T from %.20q: error %v, %d bytes allocated", *new(V), p.Data, err, used)
	}
}

func TestCorruptPayloadsAreRejectedCheaply(t *testing.T) {
	length := func(n uint64) string { return string(binary.AppendUvarint(nil, n)) }
	for _, n := range []uint64{1 << 24, 1 << 40, 1<<64 - 1} {
		p := Payload{Data: length(n) + "\x00\x00"}
		rejects[string](t, p)
		rejects[[]int64](t, p)
		rejects[[]struct{}](t, p)
		rejects[[][0]int](t, p)
		rejects[map[struct{}]struct{}](t, p)
		rejects[map[string]string](t, p)
		rejects[words](t, p)
		rejects[int16](t, Payload{Data: length(n)})
		rejects[string](t, Payload{Data: p.Data, Compressed: true})
	}
	type nest []nest
	rejects[nest](t, Payload{Data: strings.Repeat("\x02", 100_000) + "\x00"})
	rejects[nest](t, Payload{Data: strings.Repeat(length(5000), 5000)})
	rejects[*[1 << 20]byte](t, Payload{Data: "\x01"})
	rejects[bool](t, Payload{Data: "\x02"})
	rejects[int](t, Payload{Data: "\x00trailing"})
	rejects[map[int]int](t, Payload{Data: "\x03\x02\x00\x02\x00"})
	rejects[struct{}](t, Payload{Compressed: true})
}

func TestEveryTruncationIsRejected(t *testing.T) {
	c := mustNew[product](t, nil)
	_, p := stored(t, c, sampleProduct())
	for n := range len(p.Data) {
		if _, err := c.Decode(Payload{Data: p.Data[:n]}, noLimit); !errors.Is(err, errCorrupt) {
			t.Errorf("%d bytes of %d gave %v", n, len(p.Data), err)
		}
	}
}
