package opaqueid_test

import (
	"encoding/base64"
	"errors"
	"math"
	"math/bits"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/leveecache/levee/opaqueid"
)

const (
	keyA = "03b497d599ad043cb34b86c57c9fba45956ede85d2c27a95cc724f0390c98569"
	keyB = "dd798a7cbfa750ab9f3c1a9f035824a529bc29a9db239100614837bcd38a53fa"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newCodec(t rapid.TB, scope string, keys ...string) *opaqueid.Codec {
	t.Helper()
	c, err := opaqueid.New(scope, keys...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func generateKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = opaqueid.GenerateKey()
	}
	return keys
}

func wantID(t rapid.TB, c *opaqueid.Codec, token string, want int64) {
	t.Helper()
	if id, err := c.Decode(token); id != want || err != nil {
		t.Errorf("Decode(%q) = %d, %v, want %d", token, id, err, want)
	}
}

func wantInvalid(t rapid.TB, c *opaqueid.Codec, token string) {
	t.Helper()
	if id, err := c.Decode(token); id != 0 || !errors.Is(err, opaqueid.ErrInvalidToken) {
		t.Errorf("Decode(%.40q) = %d, %v, want ErrInvalidToken", token, id, err)
	}
}

// These tokens were made with OpenSSL, by the construction in the package doc. If
// this test fails, published links would break.
func TestTokensKeepTheirFormat(t *testing.T) {
	for _, c := range []struct {
		key, scope string
		id         int64
		token      string
	}{
		{keyA, "product", 0, "fryrH7HyoBDcyneeqn2wAQ"},
		{keyA, "product", 1, "nTsbi0Pdw5xL06wglSf19Q"},
		{keyA, "product", 42, "YWCDooSd8nNyV4OPg_yUow"},
		{keyA, "product", -1, "U-K9lqSyfP216C-VkoxUug"},
		{keyA, "product", math.MaxInt64, "i4v30pjEA7uTJ6Cs_YHVvw"},
		{keyA, "product", math.MinInt64, "t5NzJLPsdwiGdoNvBVSnqw"},
		{keyA, "order", 42, "mBilxpoK6DMhDSgrr0l8BA"},
		{keyB, "product", 42, "Kbkte6a_gBRu14BVztreRg"},
		{strings.ToUpper(keyB), "product", 42, "Kbkte6a_gBRu14BVztreRg"},
	} {
		codec := newCodec(t, c.scope, c.key)
		if got := codec.Encode(c.id); got != c.token {
			t.Errorf("%s %d: got %q, want %q", c.scope, c.id, got, c.token)
		}
		wantID(t, codec, c.token, c.id)
	}
}

func TestEveryIDHasAURLSafeToken(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCodec(t, rapid.StringN(1, -1, -1).Draw(t, "scope"), keyA)
		id := rapid.Int64().Draw(t, "id")
		token := c.Encode(id)
		if len(token) != opaqueid.TokenLen || url.QueryEscape(token) != token {
			t.Errorf("token %q has the wrong length or needs escaping", token)
		}
		wantID(t, c, token, id)
	})
}

func TestScopesRejectEachOthersTokens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scope := rapid.StringN(1, -1, -1).Draw(t, "scope")
		token := newCodec(t, scope, keyA).Encode(rapid.Int64().Draw(t, "id"))
		for _, other := range []string{scope + "s", scope + "\x00", " " + scope} {
			wantInvalid(t, newCodec(t, other, keyA), token)
		}
	})
}

func TestTokensDecodeWhileTheirKeyIsInTheRing(t *testing.T) {
	keys := generateKeys(opaqueid.MaxKeys)
	ring := newCodec(t, "product", keys...)
	for i, key := range keys {
		token := newCodec(t, "product", key).Encode(42)
		wantID(t, ring, token, 42)
		if encodes := ring.Encode(42) == token; encodes != (i == 0) {
			t.Errorf("key %d encodes: %v", i, encodes)
		}
		wantInvalid(t, newCodec(t, "product", slices.Concat(keys[:i], keys[i+1:])...), token)
	}
}

// The edits include the spare bits of the last character, the other base64
// alphabet, padding and line breaks: all that a lax decoder would let through.
func TestEveryOneByteEditIsRejected(t *testing.T) {
	c := newCodec(t, "product", keyA, keyB)
	for _, id := range []int64{-1, 42} {
		token := c.Encode(id)
		for i := range len(token) + 1 {
			before, after := token[:i], token[min(i+1, len(token)):]
			edits := []string{before, before + after}
			for b := range 256 {
				char := string([]byte{byte(b)})
				edits = append(edits, before+char+after, before+char+token[i:])
			}
			for _, edit := range edits {
				if edit != token {
					wantInvalid(t, c, edit)
				}
			}
		}
	}
}

func TestMalformedTokensAreRejected(t *testing.T) {
	c := newCodec(t, "product", keyA)
	token := c.Encode(42)
	for _, bad := range []string{"", "42", token + "==", token + "\r\n", strings.Repeat("\n", opaqueid.TokenLen), strings.Repeat(token, 50_000)} {
		wantInvalid(t, c, bad)
	}
}

// Twenty characters and two line breaks decode to a block without its last byte.
// That is a second spelling of any token whose last byte is zero.
func TestLineBreaksDoNotStandInForAZeroByte(t *testing.T) {
	c := newCodec(t, "product", keyA)
	var id int64
	for !strings.HasSuffix(c.Encode(id), "AA") {
		id++
	}
	wantInvalid(t, c, c.Encode(id)[:20]+"\r\n")
}

func TestNeighbouringIDsGetUnrelatedTokens(t *testing.T) {
	const pairs = 10_000
	c := newCodec(t, "product", keyA)
	var rising, flipped int
	for id := range int64(pairs) {
		a, b := c.Encode(id), c.Encode(id+1)
		if a < b {
			rising++
		}
		rawA, rawB := rawToken(t, a), rawToken(t, b)
		for i := range rawA {
			flipped += bits.OnesCount8(rawA[i] ^ rawB[i])
		}
	}
	if share := float64(rising) / pairs; math.Abs(share-0.5) > 0.02 {
		t.Errorf("%.3f of the tokens sort in the order of their ids, want half", share)
	}
	if mean := float64(flipped) / pairs; math.Abs(mean-64) > 0.5 {
		t.Errorf("neighbours differ in %.1f of 128 bits, want half", mean)
	}
}

func rawToken(t *testing.T, token string) []byte {
	t.Helper()
	raw, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

func TestCodecIsSafeForConcurrentUse(t *testing.T) {
	c := newCodec(t, "product", keyA, keyB)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for id := range int64(1000) {
				wantID(t, c, c.Encode(id), id)
			}
		})
	}
	wg.Wait()
}

func FuzzOnlyWhatEncodeWritesDecodes(f *testing.F) {
	c := newCodec(f, "product", keyA)
	f.Add(c.Encode(42))
	f.Add(c.Encode(-1)[:20] + "\r\n")
	f.Fuzz(func(t *testing.T, token string) {
		if id, _ := c.Decode(token); c.Encode(id) != token {
			wantInvalid(t, c, token)
		}
	})
}
