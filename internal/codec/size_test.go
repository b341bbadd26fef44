package codec

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/leveecache/levee/internal/testenv"
)

func weighsTrue[V any](t *testing.T, name string, custom Custom[V], v V) {
	t.Helper()
	c := mustNew(t, custom)
	decoded, p := stored(t, c, v)
	estimate := c.Size(decoded, p)
	kept := make([]V, max(4, 512<<10/estimate))
	before := testenv.LiveHeap()
	for i := range kept {
		kept[i], _ = c.Decode(Payload{strings.Clone(p.Data), p.Compressed}, noLimit)
	}
	ratio := float64(testenv.LiveHeap()-before) / float64(estimate*len(kept))
	runtime.KeepAlive([]any{kept, v, decoded, p, c})
	t.Logf("%s: the heap is %.2f times the estimate", name, ratio)
	if ratio > 1.5 || ratio < 0.4 {
		t.Errorf("%s: the estimate of %d bytes is too far off", name, estimate)
	}
}

func TestSizeTracksTheRealHeap(t *testing.T) {
	products, index := make([]*product, 100), map[int64]variant{}
	for i := range products {
		products[i] = new(sampleProduct())
	}
	for i := range int64(1000) {
		index[i] = variant{SKU: strconv.FormatInt(i, 10)}
	}
	document := map[string]any{"name": "lamp", "sizes": []any{1.5, 2.5, map[string]any{"unit": "cm"}}}
	message, err := structpb.NewStruct(document)
	if err != nil {
		t.Fatal(err)
	}
	weighsTrue(t, "product", nil, sampleProduct())
	weighsTrue(t, "product as JSON", JSON[product](), sampleProduct())
	weighsTrue(t, "compressed list", nil, products)
	weighsTrue(t, "map", nil, index)
	weighsTrue(t, "string", nil, strings.Repeat("a", 3000))
	weighsTrue(t, "bytes", nil, make([]byte, 50_000))
	weighsTrue(t, "marshaler", nil, words{strings.Fields(strings.Repeat("word ", 40))})
	weighsTrue(t, "hidden pointer", nil, optional[product]{new(sampleProduct())})
	weighsTrue(t, "interfaces", JSON[map[string]any](), document)
	weighsTrue(t, "any", nil, document)
	weighsTrue(t, "protobuf with oneofs", nil, message)
	weighsTrue(t, "protobuf", nil, protodesc.ToFileDescriptorProto(structpb.File_google_protobuf_struct_proto))
}
