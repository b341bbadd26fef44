package values_test

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// option is a generic wrapper that uses gob inside.
type option[T any] struct{ value T }

func (o option[T]) MarshalBinary() ([]byte, error) {
	var b bytes.Buffer
	err := gob.NewEncoder(&b).Encode(o.value)
	return b.Bytes(), err
}

func (o *option[T]) UnmarshalBinary(data []byte) error {
	return gob.NewDecoder(bytes.NewReader(data)).Decode(&o.value)
}

func TestWhatAMarshalerLosesStillComesBack(t *testing.T) {
	type limits struct {
		Max   *int
		Hosts []string
		owner string
	}
	survives(t, url.URL{Host: "bucket", Path: "img/1.png"})
	survives(t, option[limits]{limits{new(0), []string{}, "ann"}})
}

func TestALossThatCannotBeCarriedFailsTheReadAndNamesTheField(t *testing.T) {
	type rule struct {
		Name  string
		Match func(string) bool
	}
	type policy struct{ Rule option[rule] }
	mentions(t, readError(t, loading(policy{option[rule]{rule{"all", func(string) bool { return true }}}})), "policy.Rule.value.Match", "Omit")
}

type secret struct{ text string }

func (secret) MarshalText() ([]byte, error) { return []byte("<secret>"), nil }
func (s *secret) UnmarshalText(text []byte) error {
	s.text = string(text)
	return nil
}

func TestASecretNeverComesBackAsItsMask(t *testing.T) {
	type account struct{ Key secret }
	survives(t, account{secret{"hunter2"}})
	mentions(t, readError(t, asJSON(account{secret{"hunter2"}})), "account.Key.text")
}

func TestAnyComesBackExactlyAndIsTheCallersOwn(t *testing.T) {
	build := func() map[string]any {
		return map[string]any{
			"null": nil, "float": 1.0, "int": 1, "id": int64(4244637855813302974), "max": uint64(math.MaxUint64), "number": json.Number("1.10"),
			"bytes": []byte{0xff}, "at": noon, "list": []any{"a", map[string]any{"b": true}},
		}
	}
	gives(t, loading(build()), build())
	fromEveryTier(t, loading(build()), func(got map[string]any) {
		inner, data := got["list"].([]any)[1].(map[string]any), got["bytes"].([]byte)
		if inner["b"] != true || data[0] != 0xff {
			t.Errorf("an earlier caller changed the value: %v", got)
		}
		inner["b"], data[0] = false, 0
	})
	mentions(t, readError(t, loading(map[string]any{"link": url.URL{}})), `V["link"]`, "url.URL")
}

func TestJSONRefusesFieldsThatItWouldEmpty(t *testing.T) {
	type visit struct {
		time.Time
		Page string
	}
	type user struct {
		Password string `json:"-"`
		Last     visit
		balance  int
	}
	mentions(t, newError(t, asJSON(user{balance: 1})), `Omit: []string{"user.Password", "user.balance", "visit.Page"},`)
}

func TestJSONKeepsTheDigitsOfAnIntegerInAnAny(t *testing.T) {
	gives(t, asJSON(map[string]any{"id": 4244637855813302974, "stock": 3}), map[string]any{"id": int64(4244637855813302974), "stock": 3.0})
}

func TestALockComesBackUnlocked(t *testing.T) {
	type counter struct {
		sync.RWMutex
		N int
	}
	held := &counter{N: 1}
	held.Lock()
	fromEveryTier(t, loading(held), func(got *counter) {
		if !got.TryLock() || got.N != 1 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestALocationComesBack(t *testing.T) {
	type office struct{ Zone *time.Location }
	survives(t, office{}, office{time.UTC}, office{newYork(t)})
}

func TestANamedZoneComesBackWithItsClockChanges(t *testing.T) {
	fromEveryTier(t, loading(time.Date(2025, time.March, 5, 9, 0, 0, 0, newYork(t))), func(got time.Time) {
		if next := got.AddDate(0, 0, 7).In(newYork(t)); next.Hour() != 9 || got.Location().String() != "America/New_York" {
			t.Errorf("a week after %v is %v", got, next)
		}
	})
}

// role and nextRole are one type before and after a deploy that inserts a constant.
type (
	role     int
	nextRole int
)

func (r role) MarshalText() ([]byte, error) {
	return fmt.Append(nil, []string{"viewer", "editor"}[r]), nil
}

func (r nextRole) MarshalText() ([]byte, error) {
	return fmt.Append(nil, []string{"viewer", "admin", "editor"}[r]), nil
}

func TestAnEnumWhoseNumberChangedItsMeaningIsAMiss(t *testing.T) {
	const editor, nextEditor = role(1), nextRole(2)
	fleet := sites.Standalone(t).Fleet(t)
	_, err := fleettest.Caches(fleet, 1, loading(editor))[0].Get(t.Context(), 0)
	testenv.Check(t, err)
	for _, source := range []levee.Source{levee.SourceOrigin, levee.SourceRedis} {
		e, err := fleettest.Caches(fleet, 1, loading(nextEditor))[0].Lookup(t.Context(), 0)
		if err != nil || e.Value != nextEditor || e.Source != source {
			t.Errorf("got %d from %v, want %d from %v: %v", e.Value, e.Source, nextEditor, source, err)
		}
	}
}
