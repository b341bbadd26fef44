package penetration_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func TestBadKeysAreRefusedBeforeAnyIO(t *testing.T) {
	errUpperCase := errors.New("slugs are in lower case")
	fleet := sites.Standalone(t).Fleet(t)
	client, tap := fleet.TappedClient()
	c := fleettest.Cache(t, client, "slug", levee.Options[string, int]{
		Load: func(_ context.Context, slug string) (int, error) { return len(slug), nil },
		ValidateKey: func(slug string) error {
			if slug != strings.ToLower(slug) {
				return errUpperCase
			}
			return nil
		},
	})
	ctx, longest := t.Context(), strings.Repeat("k", 1024)
	for key, cause := range map[string]error{"KETTLE": errUpperCase, longest + "k": levee.ErrInvalidKey} {
		for name, call := range map[string]func() error{
			"Get":       func() error { _, err := c.Get(ctx, key); return err },
			"GetCached": func() error { _, err := c.GetCached(ctx, key); return err },
			"Lookup":    func() error { _, err := c.Lookup(ctx, key); return err },
			"GetMany":   func() error { _, err := c.GetMany(ctx, []string{key}); return err },
			"Set":       func() error { return c.Set(ctx, key, 1) },
			"Warm": func() error {
				_, err := c.Warm(ctx, fleettest.FirstKeys(1, func(int64) string { return key })(ctx), levee.WarmOptions{})
				return err
			},
		} {
			if err := call(); !errors.Is(err, levee.ErrInvalidKey) || !errors.Is(err, cause) || len(err.Error()) > 300 {
				t.Errorf("%s(%.10q) gave %v", name, key, err)
			}
		}
	}
	if sent, loads := tap.Sent(":slug:"), c.Stats().Loads; sent > 0 || loads > 0 {
		t.Errorf("%d commands and %d loads, want none", sent, loads)
	}

	rows, err := c.GetMany(ctx, []string{longest, "KETTLE"})
	failed, _ := errors.AsType[*levee.BatchError[string]](err)
	if rows[longest] != 1024 || failed == nil || len(failed.Errors) != 1 || failed.Errors["KETTLE"] == nil {
		t.Errorf("a good key beside a bad one: %d rows, %v", len(rows), err)
	}
	testenv.Check(t, c.Set(ctx, "kettle", 99))
	if err := c.Invalidate(ctx, longest+"k", "kettle"); !errors.Is(err, levee.ErrInvalidKey) {
		t.Errorf("invalidating a key that is too long gave %v", err)
	}
	if n, err := c.Get(ctx, "kettle"); n != len("kettle") {
		t.Errorf("the good key beside it was not invalidated: %d, %v", n, err)
	}
}
