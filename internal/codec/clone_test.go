package codec

import (
	"container/list"
	"errors"
	"math/big"
	"reflect"
	"testing"
)

func cloneOf[V any](c *Codec[V], v V) (clone V) {
	c.Copy(&clone, &v)
	return clone
}

func TestCloneSharesNothingMutable(t *testing.T) {
	type value struct {
		Product *product
		Tree    tree
		Bytes   [1][]byte
		Int     big.Int
		Rat     *big.Rat
		Words   words
		Maybe   optional[int]
		Counts  map[string]int
	}
	build := func(maybe *int) value {
		return value{
			new(sampleProduct()), tree{ByName: map[string]*tree{"a": {Children: []tree{{}}}}}, [1][]byte{{1}},
			*big.NewInt(-77), big.NewRat(2, 3), words{[]string{"a"}}, optional[int]{maybe}, map[string]int{"a": 1},
		}
	}
	c := mustNew[value](t, nil)
	// A hidden pointer sends Copy down its other path.
	for _, maybe := range []*int{nil, new(1)} {
		original, _ := stored(t, c, build(maybe))
		clone := cloneOf(c, original)
		clone.Product.Tags[0], clone.Product.Variants[0].SKU, clone.Product.Attributes["colour"] = "", "", ""
		clone.Tree.ByName["a"].Children[0].Name = "changed"
		clone.Bytes[0][0], clone.Words.list[0], clone.Counts["a"] = 0, "", 0
		clone.Int.Bits()[0], clone.Rat.Num().Bits()[0] = 1, 1
		if maybe != nil {
			*clone.Maybe.value = 2
		}
		if !reflect.DeepEqual(original, build(maybe)) {
			t.Errorf("changing the clone changed the original: %+v", original)
		}
	}
}

func TestAppendingToClonesDoesNotMixThem(t *testing.T) {
	c := mustNew(t, JSON[[]int]())
	original := make([]int, 0, 8)
	a, b := append(cloneOf(c, original), 1), append(cloneOf(c, original), 2)
	if a[0] != 1 || b[0] != 2 {
		t.Errorf("got %v and %v", a, b)
	}
}

func TestCloneAllocatesOnlyWhatTheValueHolds(t *testing.T) {
	c := mustNew[product](t, nil)
	v := product{Tags: []string{"a"}, Variants: []variant{{}}}
	if n := testing.AllocsPerRun(100, func() { sink = cloneOf(c, v) }); n != 2 {
		t.Errorf("got %v allocations for two slices", n)
	}
}

func TestCloneCopiesWhatInterfacesHold(t *testing.T) {
	build := func() any { return map[string]any{"list": []any{1.0, map[string]any{"a": nil}}, "text": "x"} }
	c := mustNew(t, JSON[any]())
	original, _ := stored(t, c, build())
	clone := cloneOf(c, original)
	if !reflect.DeepEqual(clone, build()) {
		t.Fatalf("got %v", clone)
	}
	clone.(map[string]any)["list"].([]any)[1].(map[string]any)["a"] = true
	if !reflect.DeepEqual(original, build()) {
		t.Errorf("changing the clone changed the original: %v", original)
	}
}

// constant is a codec that decodes every payload by calling build.
func constant[V any](build func() V) Custom[V] {
	return funcCodec[V]{
		func(V) ([]byte, error) { return nil, nil },
		func([]byte) (V, error) { return build(), nil },
	}
}

func TestCloneRespectsPointersThatOnlyTheCodecUnderstands(t *testing.T) {
	type value struct {
		Err   error
		queue *list.List
	}
	build := func() value {
		queue := list.New()
		queue.PushBack(1)
		return value{errors.ErrUnsupported, queue}
	}
	original := build()
	clone := cloneOf(mustNew(t, constant(build)), original)
	if !errors.Is(clone.Err, errors.ErrUnsupported) || clone.queue == original.queue || clone.queue.Front().Next() != nil {
		t.Errorf("got %+v from %+v", clone, original)
	}
}

func TestCloneKeepsCyclesThatACodecBuilt(t *testing.T) {
	build := func() *tree {
		root := &tree{}
		root.Children = []tree{{Next: root}, {Next: root}}
		root.ByName = map[string]*tree{"self": root}
		return root
	}
	c := mustNew(t, constant(build))
	original, p := stored(t, c, &tree{})
	clone := cloneOf(c, original)
	if clone == original || clone.Children[1].Next != clone || clone.ByName["self"] != clone || original.Children[1].Next != original {
		t.Error("the clone is not a cycle of its own")
	}
	if c.Size(original, p) == 0 {
		t.Error("the cycle weighs nothing")
	}
}
