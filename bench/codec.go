package main

import (
	"unsafe"

	"github.com/goccy/go-json"
	"github.com/shamaton/msgpack/v3"
)

// Peers that take a codec get the fastest in BenchmarkDecode: MessagePack with
// structs as arrays.
var (
	marshal   = msgpack.MarshalAsArray
	unmarshal = msgpack.UnmarshalAsArray
)

// bytesOf spares a peer the copy of a reply, which nothing writes to.
func bytesOf(reply string) []byte { return unsafe.Slice(unsafe.StringData(reply), len(reply)) }

func unmarshalString(data string, into *Product) error {
	*into = Product{}
	return unmarshal(bytesOf(data), into)
}

// jsonProduct is for the peers that are tied to encoding/json. It hands the
// decoding of the product itself to a faster library.
type jsonProduct Product

func (p *jsonProduct) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, (*Product)(p)) }
