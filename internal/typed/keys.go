// Package typed is all that the engine needs done with a cache's own types of key
// and value.
package typed

import (
	"cmp"
	"fmt"
	"iter"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/keyenc"
)

// Scratch is stack space in which most ids can be built.
type Scratch [128]byte

// Keys turns a cache's keys into ids, which are their keys in Redis.
type Keys[K comparable] struct {
	*keyenc.Encoder[K]
	// Prefix starts every id.
	Prefix string
	// Validate may be nil.
	Validate func(K) error
}

func (ks *Keys[K]) appendID(dst []byte, key K) ([]byte, error) {
	id, err := ks.Append(append(dst, ks.Prefix...), key)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errs.ErrInvalidKey, err)
	}
	return id, nil
}

// Identify validates a key and appends its id.
func (ks *Keys[K]) Identify(dst []byte, key K) ([]byte, error) {
	id, err := ks.appendID(dst, key)
	if err == nil && ks.Validate != nil {
		if err = ks.Validate(key); err != nil {
			return nil, fmt.Errorf("%w: %w", errs.ErrInvalidKey, err)
		}
	}
	return id, err
}

// IDs returns the ids of the keys that have one, and what is wrong with the first
// that has none.
func (ks *Keys[K]) IDs(keys ...K) (ids []string, invalid error) {
	ids = make([]string, 0, len(keys))
	for _, key := range keys {
		var scratch Scratch
		id, err := ks.appendID(scratch[:0], key)
		if invalid = cmp.Or(invalid, err); err == nil {
			ids = append(ids, string(id))
		}
	}
	return ids, invalid
}

// Copy copies a key for the engine, which keeps it after the call has returned.
func (ks *Keys[K]) Copy(key K, id []byte) *cached.Key {
	k, typed := cached.NewKey[K](id)
	*typed = ks.Own(key, k.ID[len(ks.Prefix):])
	return k
}

// KeyOf is Identify and Copy.
func (ks *Keys[K]) KeyOf(key K) (*cached.Key, error) {
	var scratch Scratch
	id, err := ks.Identify(scratch[:0], key)
	if err != nil {
		return nil, err
	}
	return ks.Copy(key, id), nil
}

// Hashes yields the hash of each key, for the Bloom filter.
func (ks *Keys[K]) Hashes(keys iter.Seq2[K, error]) iter.Seq2[uint64, error] {
	return func(yield func(uint64, error) bool) {
		var text []byte
		for key, err := range keys {
			if err != nil {
				yield(0, err)
				return
			}
			// A key that has no text cannot be asked for either.
			if text, err = ks.Append(text[:0], key); err == nil && !yield(bloom.Hash(text), nil) {
				return
			}
		}
	}
}
