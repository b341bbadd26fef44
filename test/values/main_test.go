// Package values_test checks that the types which services really cache come
// back equal from every tier, or fail with an error that says what to do.
package values_test

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

var (
	sites    = fleettest.NewSites()
	postgres = testenv.SharedPostgres()
)

func TestMain(m *testing.M) { sites.Main(m, postgres.Close) }

var noon = time.Date(2025, 6, 1, 12, 0, 0, 999_999_999, time.UTC)

func loading[V any](value V) levee.Options[int, V] {
	return levee.Options[int, V]{TTL: time.Hour, Load: func(context.Context, int) (V, error) { return value, nil }}
}

func asJSON[V any](value V) levee.Options[int, V] {
	opts := loading(value)
	opts.Codec = levee.JSON[V]()
	return opts
}

// fromEveryTier hands use the value as the first load, the local tier and
// another instance give it.
func fromEveryTier[V any](t *testing.T, opts levee.Options[int, V], use func(got V)) {
	t.Helper()
	caches := fleettest.Caches(sites.Standalone(t).Fleet(t), 2, opts)
	for i, source := range []levee.Source{levee.SourceOrigin, levee.SourceLocal, levee.SourceRedis, levee.SourceLocal} {
		e, err := caches[i/2].Lookup(t.Context(), 0)
		if err != nil || e.Source != source {
			t.Fatalf("a %T from %v, want from %v: %v", e.Value, e.Source, source, err)
		}
		use(e.Value)
	}
}

func gives[V any](t *testing.T, opts levee.Options[int, V], want V) {
	t.Helper()
	fromEveryTier(t, opts, func(got V) {
		t.Helper()
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got  %#v\nwant %#v", got, want)
		}
	})
}

func survives[V any](t *testing.T, values ...V) {
	t.Helper()
	for _, want := range values {
		gives(t, loading(want), want)
	}
}

func newError[V any](t *testing.T, opts levee.Options[int, V]) error {
	_, err := levee.New(fleettest.New(t, "memory://", levee.ClientOptions{}).Client(), "row", opts)
	return err
}

func readError[V any](t *testing.T, opts levee.Options[int, V]) error {
	_, err := fleettest.Caches(sites.Standalone(t).Fleet(t), 1, opts)[0].Get(t.Context(), 0)
	return err
}

func mentions(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got error %v, want one that says %s", err, phrase)
		}
	}
}

func newYork(t *testing.T) *time.Location {
	t.Helper()
	location, err := time.LoadLocation("America/New_York")
	testenv.Check(t, err)
	return location
}
