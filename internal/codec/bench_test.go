package codec

import (
	"maps"
	"slices"
	"testing"
)

func BenchmarkProduct(b *testing.B) {
	c := mustNew[product](b, nil)
	v, p := stored(b, c, sampleProduct())
	for _, op := range []struct {
		name string
		run  func()
	}{
		{"Encode", func() { _, _ = c.Encode(v, noLimit) }},
		{"Decode", func() { sink, _ = c.Decode(p, noLimit) }},
		{"Clone", func() { sink = cloneOf(c, v) }},
		{"CloneByHand", func() {
			sink = v
			sink.Tags, sink.Variants, sink.Attributes = slices.Clone(v.Tags), slices.Clone(v.Variants), maps.Clone(v.Attributes)
		}},
		{"Size", func() { c.Size(v, p) }},
	} {
		b.Run(op.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				op.run()
			}
		})
	}
}

var sink product
