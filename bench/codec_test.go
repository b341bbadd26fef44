package main

import (
	stdjson "encoding/json"
	"testing"

	"github.com/bytedance/sonic"
	"github.com/goccy/go-json"
)

// BenchmarkDecode is the ground for the codecs that the peers are given.
func BenchmarkDecode(b *testing.B) {
	for _, codec := range []struct {
		name      string
		marshal   func(any) ([]byte, error)
		unmarshal func([]byte, any) error
	}{
		{"msgpack arrays", marshal, unmarshal},
		{"goccy", json.Marshal, json.Unmarshal},
		{"sonic", sonic.Marshal, sonic.ConfigFastest.Unmarshal},
		{"encoding/json", stdjson.Marshal, stdjson.Unmarshal},
		{"encoding/json of jsonProduct", stdjson.Marshal, func(data []byte, p any) error {
			return stdjson.Unmarshal(data, (*jsonProduct)(p.(*Product)))
		}},
	} {
		b.Run(codec.name, func(b *testing.B) {
			data, err := codec.marshal(productOf(4242))
			var p Product
			for err == nil && b.Loop() {
				p = Product{}
				err = codec.unmarshal(data, &p)
			}
			if err != nil || p.verify(4242) != nil {
				b.Fatalf("decoded %+v, %v", p, err)
			}
			b.ReportMetric(float64(len(data)), "bytes")
		})
	}
}
