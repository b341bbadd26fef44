package keyenc

import (
	"net/netip"
	"reflect"
	"sync"
	"testing"
	"time"
	"unsafe"
)

// ownsItsMemory builds a key over a buffer, overwrites that, and checks the copy.
func ownsItsMemory[K comparable](t *testing.T, custom func(K) string, build func(string) K) {
	t.Helper()
	e, buffer := mustNew(t, custom), []byte("a:b")
	key := build(unsafe.String(&buffer[0], len(buffer)))
	text, err := e.Append(nil, key)
	if err != nil {
		t.Fatal(err)
	}
	owned := e.Own(key, string(text))
	copy(buffer, "xyz")
	if want := build("a:b"); !reflect.DeepEqual(owned, want) {
		t.Errorf("got %+v, want %+v", owned, want)
	}
}

func TestOwnSharesNothingWithTheKey(t *testing.T) {
	type filter struct {
		words  []string
		counts map[string]*string
		since  time.Time
	}
	type query struct {
		name   *string
		filter *filter
		value  any
		from   netip.Addr
	}
	ownsItsMemory(t, nil, func(s string) string { return s })
	ownsItsMemory(t, nil, func(s string) [2]tenantKey { return [2]tenantKey{{s[:1], 1}, {s, 2}} })
	ownsItsMemory(t, func(string) string { return "other" }, func(s string) string { return s })
	ownsItsMemory(t, func(query) string { return "" }, func(s string) query {
		f := &filter{[]string{s}, map[string]*string{s[:1]: &s}, time.Unix(1, 0)}
		return query{&s, f, tenantKey{s, 1}, netip.MustParseAddr("::1")}
	})
}

func TestOwnKeepsWhatHasAnIdentity(t *testing.T) {
	type pool struct{ mu sync.Mutex }
	type node struct{ next *node }
	type key struct {
		pool *pool
		ring *node
		zone *time.Location
		from netip.Addr
		kind reflect.Type
	}
	k := key{&pool{}, &node{}, time.Local, netip.MustParseAddr("fe80::1%lo"), reflect.TypeFor[int]()}
	k.ring.next = k.ring
	k.pool.mu.Lock()
	if owned := mustNew(t, func(key) string { return "" }).Own(k, ""); owned != k {
		t.Errorf("got %+v, want %+v", owned, k)
	}
}
