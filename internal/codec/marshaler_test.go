package codec

import (
	"bytes"
	"container/list"
	"encoding/gob"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// viaGob loses what gob does.
type viaGob[T any] struct{ value T }

func (g viaGob[T]) MarshalBinary() ([]byte, error) {
	var b bytes.Buffer
	err := gob.NewEncoder(&b).Encode(&g.value)
	return b.Bytes(), err
}

func (g *viaGob[T]) UnmarshalBinary(data []byte) error {
	return gob.NewDecoder(bytes.NewReader(data)).Decode(&g.value)
}

// masked loses everything.
type masked[T any] struct{ value T }

func (masked[T]) MarshalBinary() ([]byte, error) { return []byte("<secret>"), nil }
func (*masked[T]) UnmarshalBinary([]byte) error  { return nil }

// unreadable rejects what it writes.
type unreadable struct{ n int }

func (unreadable) MarshalText() ([]byte, error) { return []byte("?"), nil }
func (u *unreadable) UnmarshalText([]byte) error {
	u.n = -1
	return errBroken
}

func TestWhatAMarshalerLosesIsCarriedByFields(t *testing.T) {
	survives(t, url.URL{Host: "bucket", Path: "img/1.png"}, url.URL{Scheme: "HTTP", Host: "a b", User: url.UserPassword("ann", "")})
	survives(t, viaGob[record]{record{new(0), []string{}, map[string]float64{"a": 1}}})
	survives(t, masked[string]{"hunter2"})
	survives(t, map[masked[int]]bool{{1}: true, {2}: false})
	survives(t, words{[]string{"a b", ""}}, words{[]string{}})
	survives(t, optional[any]{new(any(int64(1) << 60))})
	survives(t, unreadable{7})
	longest := regexp.MustCompile("a+?")
	longest.Longest()
	survives(t, longest, regexp.MustCompilePOSIX("^a|ab$"), regexp.MustCompile(`(?P<n>\pL+)`))
}

func TestALossThatFieldsCannotCarryNamesTheField(t *testing.T) {
	type hooks struct{ OnSave func() }
	type login struct {
		Password string `json:"-"`
	}
	type job struct {
		Hooks  []masked[hooks]
		Err    masked[error]
		Login  masked[login]
		ByNode masked[map[*int]int]
	}
	wantError(t, encodeError(t, nil, job{Hooks: []masked[hooks]{{}, {hooks{func() {}}}}}),
		"job.Hooks[1].value.OnSave", "MarshalBinary", `Omit: []string{"masked.value"}`)
	wantError(t, encodeError(t, nil, job{Err: masked[error]{io.EOF}}), "job.Err.value", "*errors.errorString")
	wantError(t, encodeError(t, nil, job{Login: masked[login]{login{"hunter2"}}}), "job.Login.value.Password", "Keep", `"login.Password"`)
	wantError(t, encodeError(t, nil, job{ByNode: masked[map[*int]int]{map[*int]int{new(1): 1}}}), "job.ByNode.value", "keys")
	survives(t, job{})
}

type currency struct{ code string }

var euro, dollar = &currency{"EUR"}, &currency{"USD"}

// price finds its currency again if that is the euro, and always loses its note.
type price struct {
	currency *currency
	note     string
}

func (p price) MarshalText() ([]byte, error) { return []byte(p.currency.code), nil }
func (p *price) UnmarshalText([]byte) error {
	p.currency = euro
	return nil
}

func TestASingletonKeepsItsIdentityOrIsAnError(t *testing.T) {
	c := mustNew[price](t, nil)
	decoded, _ := stored(t, c, price{euro, "net"})
	if want := (price{euro, "net"}); decoded != want || cloneOf(c, decoded) != want {
		t.Errorf("got %+v", decoded)
	}
	if err := encodeError(t, nil, price{dollar, ""}); !errors.Is(err, errSingleton) {
		t.Errorf("got %v", err)
	}
}

// lazy builds a cache of type T from its text when first asked.
type lazy[T any] struct {
	text  string
	once  sync.Once
	cache T
}

func (l *lazy[T]) MarshalText() ([]byte, error) { return []byte(l.text), nil }
func (l *lazy[T]) UnmarshalText(text []byte) error {
	l.text = string(text)
	return nil
}

func (l *lazy[T]) get(build func(T) T) T {
	l.once.Do(func() { l.cache = build(l.cache) })
	return l.cache
}

func TestALazyCacheIsCarriedOrBuiltAgain(t *testing.T) {
	add := func(parts []string) []string { return append(parts, "a") }
	parts := &lazy[[]string]{text: "a"}
	parts.get(add)
	if got, _ := stored(t, mustNew[*lazy[[]string]](t, nil), parts); !slices.Equal(got.get(add), []string{"a"}) {
		t.Errorf("got %q", got.cache)
	}

	compile := func(func() int) func() int { return func() int { return 7 } }
	code := &lazy[func() int]{text: "7"}
	code.get(compile)
	for _, custom := range []Custom[*lazy[func() int]]{nil, JSON[*lazy[func() int]]()} {
		if got, _ := stored(t, mustNew(t, custom), code); got.text != "7" || got.get(compile)() != 7 {
			t.Errorf("got %q", got.text)
		}
	}

	swapped := &lazy[atomic.Pointer[variant]]{}
	swapped.cache.Store(&variant{"a", 1})
	c := mustNew[*lazy[atomic.Pointer[variant]]](t, nil)
	decoded, _ := stored(t, c, swapped)
	if got := cloneOf(c, decoded).cache.Load(); *got != (variant{"a", 1}) || got == decoded.cache.Load() {
		t.Errorf("got %v", got)
	}
}

// tally takes both its locks to marshal itself.
type tally struct {
	sync.Mutex
	shared *sync.RWMutex
	n      byte
}

func (c *tally) MarshalBinary() ([]byte, error) {
	c.Lock()
	defer c.Unlock()
	c.shared.RLock()
	defer c.shared.RUnlock()
	return []byte{c.n}, nil
}

func (c *tally) UnmarshalBinary(data []byte) error {
	c.n = data[0]
	return nil
}

func TestAMarshalerDoesNotWaitForAHeldLock(t *testing.T) {
	held := &tally{shared: new(sync.RWMutex), n: 7}
	held.Lock()
	held.shared.Lock()
	if got, _ := stored(t, mustNew[*tally](t, nil), held); got.n != 7 || !got.TryLock() || !got.shared.TryLock() || held.TryLock() {
		t.Errorf("got %+v from %+v", got, held)
	}
}

// registry keeps its data in one sync.Map, and what it has looked up in another.
type registry struct{ names, memo sync.Map }

func (r *registry) MarshalJSON() ([]byte, error) {
	return json.Marshal(slices.Collect(maps.Keys(contentOf(&r.names))))
}

func (r *registry) UnmarshalJSON(data []byte) error {
	var names []any
	err := json.Unmarshal(data, &names)
	for _, name := range names {
		r.names.Store(name, true)
	}
	return err
}

func TestASyncMapIsComparedByItsContent(t *testing.T) {
	r := new(registry)
	r.names.Store("a", true)
	r.memo.Store("a", io.EOF)
	if got, _ := stored(t, mustNew[*registry](t, nil), r); !maps.Equal(contentOf(&got.names), contentOf(&r.names)) {
		t.Errorf("got %v", contentOf(&got.names))
	}
	r.names.Store(1, true)
	wantError(t, encodeError(t, nil, r), "registry.names")
}

// queue is a ring of pointers, which only its marshaler can store. Equal ignores
// spare, which stands for the internal form.
type queue struct {
	items *list.List
	spare io.Reader
}

func (q queue) all() (items []string) {
	for e := q.items.Front(); e != nil; e = e.Next() {
		items = append(items, e.Value.(string))
	}
	return items
}

func (q queue) Equal(other queue) bool       { return slices.Equal(q.all(), other.all()) }
func (q queue) MarshalJSON() ([]byte, error) { return json.Marshal(q.all()) }
func (q *queue) UnmarshalJSON(data []byte) error {
	var items []string
	err := json.Unmarshal(data, &items)
	*q = queueOf(items...)
	return err
}

func queueOf(items ...string) queue {
	q := queue{items: list.New()}
	for _, item := range items {
		q.items.PushBack(item)
	}
	return q
}

func TestAFaithfulMarshalerRaisesNoAlarm(t *testing.T) {
	c := mustNew[queue](t, nil)
	otherForm := queueOf("a")
	otherForm.spare = strings.NewReader("")
	for _, want := range []queue{queueOf(), queueOf(make([]string, 3*maxDepth)...), otherForm} {
		if got, _ := stored(t, c, want); !got.Equal(want) {
			t.Errorf("got %d items", got.items.Len())
		}
	}
	wantError(t, encodeError(t, nil, queueOf("\xff")), "queue.items", "MarshalJSON")
	survives(t, masked[[]error]{[]error{}}, masked[[]error]{[]error{nil}})

	third := new(big.Float).SetPrec(200).Quo(big.NewFloat(1), big.NewFloat(3))
	if got, _ := stored(t, mustNew[viaGob[[]*big.Float]](t, nil), viaGob[[]*big.Float]{[]*big.Float{third}}); got.value[0].Cmp(third) != 0 {
		t.Errorf("got %v", got.value)
	}
}

func TestTypesNamedOverTheStandardLibrarysAreCarried(t *testing.T) {
	type ip netip.Addr
	type share big.Rat
	survives(t, ip{}, ip(netip.MustParseAddr("fe80::1%eth0")))
	survives(t, (*share)(big.NewRat(1, 3)))
}

func TestAnOmittedFieldIsHiddenFromAMarshaler(t *testing.T) {
	type login struct{ Name, Token string }
	c, err := New[viaGob[*login]](nil, "", Fields{Omit: []string{"login.Token"}})
	if err != nil {
		t.Fatal(err)
	}
	loaded := viaGob[*login]{&login{"ann", "hunter2"}}
	got, p := stored(t, c, loaded)
	if !reflect.DeepEqual(got.value, &login{Name: "ann"}) || strings.Contains(p.Data, "hunter2") || loaded.value.Token != "hunter2" {
		t.Errorf("got %+v from %q, and the loader has %+v", got.value, p.Data, loaded.value)
	}
}
