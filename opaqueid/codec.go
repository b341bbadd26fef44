package opaqueid

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	// TokenLen is the length of every token, in bytes.
	TokenLen = 22

	// MaxKeys is the most keys that [New] takes. Each one adds to the cost of
	// rejecting a forged token, and to its chance of passing.
	MaxKeys = 16

	// idOffset is where the id starts in a block. The bytes before it are zero.
	idOffset = 8
)

var (
	// ErrInvalidToken means that a token is malformed, forged or altered, or
	// belongs to another scope or to a key that is not in the ring. Answer it as
	// you would a row that does not exist.
	ErrInvalidToken = errors.New("opaqueid: invalid token")

	// ErrBadKey means that a key given to [New] is malformed or weak, or that
	// there are none or too many.
	ErrBadKey = errors.New("opaqueid: bad key")

	// ErrNoScope means that the scope given to [New] is empty.
	ErrNoScope = errors.New("opaqueid: empty scope")
)

// Strict decoding refuses the 15 other spellings that the four spare bits of a
// token's last character would allow.
var encoding = base64.RawURLEncoding.Strict()

// Codec converts between the ids and the tokens of one scope. Make one with
// [New]. It is safe for concurrent use.
type Codec struct {
	scope string
	ring  []cipher.Block // the first encodes, all decode
}

// New returns a Codec that encodes with the first key and decodes with any of
// them.
//
// The scope says what the ids stand for, such as a table's name. A token is valid
// in its own scope only, so one key can serve every table. Changing a scope
// invalidates its tokens.
//
// The error is [ErrNoScope] or wraps [ErrBadKey], and never shows a key.
func New(scope string, keys ...string) (*Codec, error) {
	if scope == "" {
		return nil, ErrNoScope
	}
	if len(keys) == 0 || len(keys) > MaxKeys {
		return nil, fmt.Errorf("%w: got %d keys, want 1 to %d", ErrBadKey, len(keys), MaxKeys)
	}
	ring := make([]cipher.Block, len(keys))
	for i, key := range keys {
		secret, err := parseKey(key)
		if err != nil {
			return nil, fmt.Errorf("%w (%d of %d): %w; make one with `openssl rand -hex 32`", ErrBadKey, i+1, len(keys), err)
		}
		if ring[i], err = deriveCipher(secret, scope); err != nil {
			return nil, fmt.Errorf("opaqueid: %w", err)
		}
	}
	return &Codec{scope: scope, ring: ring}, nil
}

// Encode returns the token of id: [TokenLen] characters out of A-Z, a-z, 0-9, '-'
// and '_'. Case matters. Every int64 has a token.
func (c *Codec) Encode(id int64) string {
	block := make([]byte, aes.BlockSize)
	binary.BigEndian.PutUint64(block[idOffset:], uint64(id))
	c.ring[0].Encrypt(block, block)
	return encoding.EncodeToString(block)
}

// Decode returns the id that token stands for, or [ErrInvalidToken].
func (c *Codec) Decode(token string) (int64, error) {
	if len(token) != TokenLen {
		return 0, ErrInvalidToken
	}
	var blocks [2][aes.BlockSize]byte // one allocation for both
	sealed, plain := blocks[0][:], blocks[1][:]

	// base64 skips line breaks, so a token of the right length can come up short.
	if n, err := encoding.Decode(sealed, []byte(token)); err != nil || n != aes.BlockSize {
		return 0, ErrInvalidToken
	}
	for _, key := range c.ring {
		key.Decrypt(plain, sealed)
		if binary.BigEndian.Uint64(plain[:idOffset]) == 0 {
			return int64(binary.BigEndian.Uint64(plain[idOffset:])), nil
		}
	}
	return 0, ErrInvalidToken
}

// String names the Codec's scope, so that printing a Codec shows no key.
func (c Codec) String() string { return fmt.Sprintf("opaqueid.Codec(%q)", c.scope) }
