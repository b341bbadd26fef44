package codec

import (
	"container/list"
	"encoding/json"
	"fmt"
	"strconv"
	"testing"
	"time"
)

// entity is stored as its id, which is also all that it compares.
type entity[T any] struct {
	id    int
	data  T
	state fmt.Stringer
}

func (e entity[T]) Equals(other entity[T]) bool   { return e.id == other.id }
func (e entity[T]) MarshalJSON() ([]byte, error)  { return json.Marshal(e.id) }
func (e *entity[T]) UnmarshalJSON(b []byte) error { return json.Unmarshal(b, &e.id) }

// ledger is the same, with nothing but numbers.
type ledger struct{ ID, Balance int }

func (l ledger) Equal(other ledger) bool       { return l.ID == other.ID }
func (l ledger) MarshalJSON() ([]byte, error)  { return json.Marshal(l.ID) }
func (l *ledger) UnmarshalJSON(b []byte) error { return json.Unmarshal(b, &l.ID) }

func TestAnEqualThatIgnoresAFieldDoesNotExcuseItsLoss(t *testing.T) {
	wantError(t, encodeError(t, JSON[entity[string]](), entity[string]{id: 1, data: "hunter2"}), "entity.data")
	wantError(t, encodeError(t, JSON[ledger](), ledger{1, 500}), "ledger.Balance")
	wantError(t, encodeError(t, nil, entity[string]{1, "hunter2", time.Second}), "entity.state")
}

// quantity has a visible unit, a number with several forms, and the text that it
// was parsed from, as Kubernetes' resource.Quantity does.
type quantity struct {
	Unit        string
	whole, kilo int
	text        string
}

func (q quantity) total() int                   { return q.whole + 1000*q.kilo }
func (q quantity) Equal(other quantity) bool    { return q.total() == other.total() }
func (q quantity) MarshalJSON() ([]byte, error) { return json.Marshal(q.total()) }
func (q *quantity) UnmarshalJSON(b []byte) (err error) {
	q.Unit, q.text = "m", string(b)
	q.whole, err = strconv.Atoi(q.text)
	return err
}

func TestAStructWithExportedFieldsMayComeBackInAnotherHiddenForm(t *testing.T) {
	if got, _ := stored(t, mustNew(t, JSON[quantity]()), quantity{Unit: "m", kilo: 2}); got.total() != 2000 {
		t.Errorf("got %+v", got)
	}
	wantError(t, encodeError(t, JSON[quantity](), quantity{Unit: "ft", kilo: 2}), "quantity.Unit")
}

func TestTheFieldThatAnErrorOffersToOmitCanBeOmitted(t *testing.T) {
	type row struct {
		Held  any
		Queue *list.List
		extra any
	}
	type held struct{ Held any }
	wantError(t, encodeError(t, JSON[held](), held{ledger{1, 500}}), `Omit: []string{"held.Held"}`)

	c, err := New[row](nil, "", Fields{Keep: []string{"root", "len", "next", "prev", "list", "extra"}})
	if err != nil {
		t.Fatal(err)
	}
	_, err = c.Encode(row{Queue: list.New()}, noLimit)
	wantError(t, err, `Omit: []string{"row.Queue"}`)
	_, err = c.Encode(row{extra: ledger{}}, noLimit)
	wantError(t, err, `Omit: []string{"row.extra"} and stop keeping it`)
}

// moment is a map key that counts how often it is compared and found different.
type moment struct{ at time.Time }

var momentsCompared int

func (m moment) Equal(other moment) bool       { momentsCompared++; return m.at.Equal(other.at) }
func (m moment) MarshalText() ([]byte, error)  { return m.at.MarshalText() }
func (m *moment) UnmarshalText(b []byte) error { return m.at.UnmarshalText(b) }

func TestCheckingAMapKeyedByTimesTakesLinearTime(t *testing.T) {
	const n = 500
	series, zone := map[moment]int{}, time.FixedZone("IST", 19800)
	for i := range n {
		series[moment{noon.Add(time.Duration(i) * time.Hour).In(zone)}] = i
	}
	momentsCompared = 0
	if got, _ := stored(t, mustNew(t, JSON[map[moment]int]()), series); len(got) != n || momentsCompared > n {
		t.Errorf("got %d entries after %d comparisons", len(got), momentsCompared)
	}
}
