package opaqueid

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
)

const (
	keyBytes = 32

	// minSteps is the fewest distinct differences between neighbouring bytes
	// that a key may have. Repeating and counting give only a few. A random key
	// has about 29, and falls short less than once in 2^50 times.
	minSteps = 16

	// infoPrefix is part of the token format.
	infoPrefix = "levee opaqueid v1:"
)

// GenerateKey returns a new random key for [New]. Call it once and store the
// result: a key made at each start would invalidate every earlier token.
func GenerateKey() string {
	secret := make([]byte, keyBytes)
	rand.Read(secret)
	return hex.EncodeToString(secret)
}

// parseKey takes only hex of the full length, which keeps passwords out: one
// known id and its token would let anyone test guesses offline.
func parseKey(key string) ([]byte, error) {
	if len(key) != 2*keyBytes {
		return nil, fmt.Errorf("has length %d, want %d hex digits", len(key), 2*keyBytes)
	}
	secret, err := hex.DecodeString(key)
	if err != nil {
		// The error of hex would quote part of the key.
		return nil, errors.New("has a character that is not a hex digit")
	}
	if isPattern(secret) {
		return nil, errors.New("is a pattern, not random")
	}
	return secret, nil
}

func isPattern(secret []byte) bool {
	steps := make(map[byte]bool)
	for i := 1; i < len(secret); i++ {
		steps[secret[i]-secret[i-1]] = true
	}
	return len(steps) < minSteps
}

// deriveCipher gives each scope a cipher of its own.
func deriveCipher(secret []byte, scope string) (cipher.Block, error) {
	key, err := hkdf.Key(sha256.New, secret, nil, infoPrefix+scope, keyBytes)
	if err != nil {
		return nil, err
	}
	return aes.NewCipher(key)
}
