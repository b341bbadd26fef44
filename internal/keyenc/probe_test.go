package keyenc

import (
	"database/sql"
	"strings"
	"testing"
)

// secret prints a mask.
type secret[T comparable] struct{ Value T }

func (secret[T]) MarshalText() ([]byte, error) { return []byte("<secret>"), nil }

// card shows only its last digits.
type card struct{ number string }

func (c card) MarshalText() ([]byte, error) { return []byte("****" + c.number[len(c.number)-4:]), nil }

// optional gives NULL the text of the empty string.
type optional struct{ sql.NullString }

func (o optional) MarshalText() ([]byte, error) { return []byte(o.String), nil }

// picky has a text only for what it knows.
type picky struct{ name string }

func (p picky) MarshalText() ([]byte, error) {
	if p.name != "known" {
		panic("unknown name")
	}
	return []byte(p.name), nil
}

func refusesMask[K comparable](t *testing.T) {
	t.Helper()
	if _, err := New[K](nil); err == nil || !strings.Contains(err.Error(), "one text") || !strings.Contains(err.Error(), "Options.Key") {
		t.Errorf("%T: got %v", *new(K), err)
	}
	mustNew(t, func(K) string { return "" })
}

func TestAKeyWhoseTextIsAMaskIsRefused(t *testing.T) {
	refusesMask[secret[string]](t)
	refusesMask[secret[*string]](t)
	refusesMask[secret[[32]byte]](t)
	refusesMask[sql.Null[secret[string]]](t)
	refusesMask[struct {
		Tenant int
		Card   card
	}](t)
	hasForm(t, picky{"known"}, "known")
}

func TestNullDiffersFromEmptyWhereAMarshalerConfusesThem(t *testing.T) {
	hasForm(t, optional{}, `\N`)
	hasForm(t, optional{sql.NullString{Valid: true}}, "")
	hasForm(t, [2]optional{{sql.NullString{String: `\N`, Valid: true}}}, `\\N:\N`)
}
