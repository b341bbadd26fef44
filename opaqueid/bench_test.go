package opaqueid_test

import (
	"strconv"
	"testing"

	"github.com/leveecache/levee/opaqueid"
)

func BenchmarkEncode(b *testing.B) {
	c := newCodec(b, "product", keyA)
	b.ReportAllocs()
	for id := int64(0); b.Loop(); id++ {
		c.Encode(id)
	}
}

func BenchmarkDecode(b *testing.B) {
	c := newCodec(b, "product", keyA)
	token := c.Encode(42)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := c.Decode(token); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkRejectForgery(b *testing.B) {
	forged := newCodec(b, "product", keyB).Encode(42)
	for _, n := range []int{1, 2, opaqueid.MaxKeys} {
		b.Run("keys="+strconv.Itoa(n), func(b *testing.B) {
			c := newCodec(b, "product", generateKeys(n)...)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := c.Decode(forged); err == nil {
					b.Fatal("the forgery passed")
				}
			}
		})
	}
}
