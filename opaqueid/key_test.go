package opaqueid_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/leveecache/levee/opaqueid"
)

func TestNewRefusesBadKeysWithoutShowingThem(t *testing.T) {
	for name, c := range map[string]struct{ key, cause string }{
		"unset":      {"", "length 0"},
		"password":   {"correct horse battery staple", "length 28"},
		"short":      {keyB[:32], "length 32"},
		"line break": {keyB + "\n", "length 65"},
		"not hex":    {keyB[:63] + "z", "not a hex digit"},
		"zeros":      {strings.Repeat("0", 64), "pattern"},
		"word":       {strings.Repeat("deadbeef", 8), "pattern"},
		"digits":     {strings.Repeat("0123456789abcdef", 4), "pattern"},
		"counting":   {"000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f", "pattern"},
		"padded":     {keyB[:16] + strings.Repeat("0", 48), "pattern"},
	} {
		t.Run(name, func(t *testing.T) {
			// A weak key is as harmful in second place: it still decodes.
			_, err := opaqueid.New("product", keyA, c.key)
			if !errors.Is(err, opaqueid.ErrBadKey) {
				t.Fatalf("got %v, want ErrBadKey", err)
			}
			text := err.Error()
			if !strings.Contains(text, c.cause) || !strings.Contains(text, "2 of 2") {
				t.Errorf("%q does not name the key's place and %q", text, c.cause)
			}
			if c.key != "" && strings.Contains(text, c.key[:6]) {
				t.Errorf("%q shows the key", text)
			}
		})
	}
}

func TestNewRefusesNoKeysAndTooMany(t *testing.T) {
	for _, n := range []int{0, opaqueid.MaxKeys + 1} {
		if _, err := opaqueid.New("product", generateKeys(n)...); !errors.Is(err, opaqueid.ErrBadKey) {
			t.Errorf("%d keys: got %v, want ErrBadKey", n, err)
		}
	}
}

func TestNewRefusesAnEmptyScope(t *testing.T) {
	if _, err := opaqueid.New("", keyA); !errors.Is(err, opaqueid.ErrNoScope) {
		t.Errorf("got %v, want ErrNoScope", err)
	}
}

func TestGeneratedKeysAreAcceptedAndDistinct(t *testing.T) {
	const n = 2000
	tokens := make(map[string]bool)
	for _, key := range generateKeys(n) {
		tokens[newCodec(t, "product", key).Encode(42)] = true
	}
	if len(tokens) != n {
		t.Errorf("%d keys gave %d tokens", n, len(tokens))
	}
}

func TestPrintingACodecShowsOnlyItsScope(t *testing.T) {
	c := newCodec(t, "product", keyA)
	for _, verb := range []string{"%v", "%+v", "%s"} {
		for _, got := range []string{fmt.Sprintf(verb, c), fmt.Sprintf(verb, *c)} {
			if got != `opaqueid.Codec("product")` {
				t.Errorf("%s prints %s", verb, got)
			}
		}
	}
}
