package leveetest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/leveetest"
)

// These examples are the bodies of tests, whose t this stands for.
var t *testing.T

func greet(_ context.Context, name string) (string, error) { return "hello, " + name, nil }

// In a synctest bubble, an hour's TTL runs out at once.
func ExampleNew() {
	synctest.Test(t, func(t *testing.T) {
		client := leveetest.New(t, levee.ClientOptions{})
		greetings, err := levee.New(client.Client, "greeting", levee.Options[string, string]{TTL: time.Hour, Load: greet})
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			if entry, err := greetings.Lookup(t.Context(), "Ada"); err != nil || entry.Source != levee.SourceOrigin {
				t.Errorf("got %+v, %v; want a load", entry, err)
			}
			time.Sleep(time.Hour)
		}
	})
}

func ExampleClient_SetOutage() {
	client := leveetest.New(t, levee.ClientOptions{})
	greetings, err := levee.NewInvalidator[string](client.Client, "greeting")
	if err != nil {
		t.Fatal(err)
	}
	client.SetOutage(true)
	if err := greetings.Invalidate(t.Context(), "Ada"); !errors.Is(err, levee.ErrUnconfirmed) {
		t.Errorf("got %v, want ErrUnconfirmed", err)
	}
}

func ExampleClient_SetOverload() {
	client := leveetest.New(t, levee.ClientOptions{})
	greetings, err := levee.New(client.Client, "greeting", levee.Options[string, string]{TTL: time.Hour, Load: greet})
	if err != nil {
		t.Fatal(err)
	}
	client.SetOverload(true)
	if _, err := greetings.Get(t.Context(), "Ada"); !errors.Is(err, levee.ErrOverloaded) {
		t.Errorf("got %v, want ErrOverloaded", err)
	}
}
