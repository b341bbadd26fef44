package opaqueid

import (
	"crypto/aes"
	"errors"
	"math"
	"testing"
)

// A chance of 2^-48 cannot be measured. What can be is how many bits of a
// decrypted block Decode insists on, each of which halves a forger's chance.
func TestForgeryBoundHoldsForAFullRing(t *testing.T) {
	c, err := New("product", GenerateKey())
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for bit := range 8 * aes.BlockSize {
		block := make([]byte, aes.BlockSize)
		block[bit/8] = 1 << (bit % 8)
		c.ring[0].Encrypt(block, block)
		if _, err := c.Decode(encoding.EncodeToString(block)); errors.Is(err, ErrInvalidToken) {
			checked++
		}
	}
	if chance := math.Ldexp(MaxKeys, -checked); chance > 0x1p-60 {
		t.Errorf("with %d bits checked, a forgery passes with a chance of 2^%g", checked, math.Log2(chance))
	}
}
