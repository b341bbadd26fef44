package typed

import (
	"errors"
	"math"
	"time"
	"unsafe"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/local"
	"github.com/leveecache/levee/internal/writes"
)

// Values implements flight.Values.
type Values[K comparable, V any] struct {
	cached.Entries[V]
	Codec *codec.Codec[V]
	Rules[K, V]
}

// Rules are the fields of levee.Options that concern values.
type Rules[K comparable, V any] struct {
	TTL, NotFoundTTL time.Duration
	TTLFor           func(K, V) time.Duration
	Tags             func(K, V) []string
	MaxValueBytes    int
	// Weighed says that there is a local tier.
	Weighed bool
}

// Give puts a value in an entry, as the user gave it. A nil pointer is no row.
func (vs *Values[K, V]) Give(e *cached.Entry, value V) {
	*cached.ValueOf[V](e), e.Absent = value, vs.Codec.IsNil(value)
}

// Shape implements flight.Values.
func (vs *Values[K, V]) Shape() uint64 { return vs.Codec.Shape() }

// Encode implements flight.Values.
func (vs *Values[K, V]) Encode(e *cached.Entry) (p codec.Payload, ttl time.Duration, err error) {
	if e.Absent {
		return p, vs.NotFoundTTL, nil
	}
	value := cached.ValueOf[V](e)
	if ttl = vs.TTL; vs.TTLFor != nil {
		ttl = vs.TTLFor(cached.KeyOf[K](e.Key), *value)
	}
	if p, err = vs.Codec.Encode(*value, vs.MaxValueBytes); errors.Is(err, codec.ErrTooLarge) {
		var other error
		if *value, other = vs.Codec.Normalize(*value); other != nil {
			return p, ttl, other
		}
		vs.tag(e)
	}
	return p, ttl, err
}

// Decode implements flight.Values.
func (vs *Values[K, V]) Decode(e *cached.Entry, p codec.Payload) (err error) {
	defer errs.Catch(&err) // of Tags
	value := cached.ValueOf[V](e)
	if !e.Absent {
		if *value, err = vs.Codec.Decode(p, vs.MaxValueBytes); err != nil {
			return err
		}
	}
	if vs.tag(e); !vs.Weighed {
		return nil
	}
	bytes := local.Overhead + e.Size() + int(unsafe.Sizeof(*value)+unsafe.Sizeof(*new(K)))
	if !e.Absent {
		bytes += vs.Codec.Size(*value, p)
	}
	e.Weight = uint32(min(bytes, math.MaxInt32))
	return nil
}

// tag works out an entry's tags. They follow from its value, so they are never
// stored.
func (vs *Values[K, V]) tag(e *cached.Entry) {
	if vs.Tags == nil {
		return
	}
	value := *cached.ValueOf[V](e)
	if e.Absent {
		value = vs.Codec.Blank()
	}
	tags := vs.Tags(cached.KeyOf[K](e.Key), value)
	e.Tags = make([]string, len(tags))
	for i, tag := range tags {
		e.Tags[i] = writes.TagName(tag)
	}
}
