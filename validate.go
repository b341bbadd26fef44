package levee

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"
)

// maxRedisString is the most that Redis takes in one value, less room for two
// shapes of it.
const maxRedisString = 250 << 20

const defaultLocalBytes = 32 << 20

// A checker collects all that is wrong with a set of options.
type checker struct{ errs []error }

func (c *checker) require(ok bool, format string, args ...any) {
	if !ok {
		c.errs = append(c.errs, fmt.Errorf(format, args...))
	}
}

func (c *checker) err() error { return errors.Join(c.errs...) }

// resolve replaces an option that is zero with its default, and one that is Off
// with the value that has no effect.
func resolve[T ~int | ~int64 | ~float64](c *checker, name string, option *T, unset, off T) {
	switch *option {
	case 0:
		*option = unset
	case Off:
		*option = off
	default:
		c.require(*option > 0 && !math.IsInf(float64(*option), 0), "%s is %v; it must be a positive number, zero or levee.Off", name, *option)
	}
}

// resolveDuration is resolve, and also catches a bare number of nanoseconds.
func resolveDuration(c *checker, name string, option *time.Duration, unset, off time.Duration) {
	c.require(*option <= 0 || *option >= time.Millisecond, "%s is %v; it must be at least a millisecond", name, *option)
	resolve(c, name, option, unset, off)
}

// resolve fills in the defaults.
func (o *ClientOptions) resolve() error {
	var c checker
	o.Prefix, o.Logger = cmp.Or(o.Prefix, "levee"), cmp.Or(o.Logger, slog.Default())
	c.require(!strings.ContainsAny(o.Prefix, `{}*?[]\#`), `Prefix %q has one of {}*?[]\#, which are special in keys`, o.Prefix)
	resolve(&c, "MaxLoads", &o.MaxLoads, 32, math.MaxInt)
	resolve(&c, "LoadsPerSecond", &o.LoadsPerSecond, 0, 0)
	resolveDuration(&c, "QueueTimeout", &o.QueueTimeout, 2*time.Second, Forever)
	resolveDuration(&c, "RedisTimeout", &o.RedisTimeout, defaultRedisTimeout, Forever)
	return c.err()
}

// resolve fills in the defaults, given the client's resolved MaxLoads.
func (o *Options[K, V]) resolve(clientLoads int) error {
	var c checker
	o.resolveLoading(&c, clientLoads)
	o.resolveExpiry(&c)
	o.Bloom.resolve(&c)

	resolve(&c, "Local.MaxBytes", &o.Local.MaxBytes, defaultLocalBytes, 0)
	resolveDuration(&c, "Local.MaxAge", &o.Local.MaxAge, 10*time.Second, Forever)
	resolveDuration(&c, "ReplicaLag", &o.ReplicaLag, 0, 0)
	resolve(&c, "MaxValueBytes", &o.MaxValueBytes, 8<<20, maxRedisString)
	c.require(o.ReplicaLag != Forever, "ReplicaLag cannot be Forever")
	c.require(o.MaxValueBytes <= maxRedisString, "MaxValueBytes is %d; the most is %d", o.MaxValueBytes, maxRedisString)
	return c.err()
}

func (o *Options[K, V]) resolveLoading(c *checker, clientLoads int) {
	c.require(o.Load != nil || o.LoadMany != nil, "Load or LoadMany is required")
	c.require(o.IsNotFound == nil || o.Load != nil, "IsNotFound needs Load; LoadMany leaves absent keys out")
	c.require(o.MaxBatch == 0 || o.LoadMany != nil, "MaxBatch needs LoadMany")
	c.require(o.MaxLoads <= clientLoads, "MaxLoads is %d, more than the client's MaxLoads of %d", o.MaxLoads, clientLoads)
	resolve(c, "MaxBatch", &o.MaxBatch, 100, math.MaxInt)
	if o.LoadMany == nil {
		o.MaxBatch = 1
	}
	resolve(c, "MaxLoads", &o.MaxLoads, clientLoads, clientLoads)
	resolve(c, "KeyLoadsPerSecond", &o.KeyLoadsPerSecond, 20, 0)
	resolveDuration(c, "LoadTimeout", &o.LoadTimeout, 10*time.Second, Forever)
	if o.MaxWait != NoWait {
		resolveDuration(c, "MaxWait", &o.MaxWait, Forever, Forever)
	}
}

func (o *Options[K, V]) resolveExpiry(c *checker) {
	c.require(o.TTL >= time.Millisecond, "TTL is %v; it is required, and must be at least a millisecond", o.TTL)
	resolve(c, "Jitter", &o.Jitter, 0.2, 0)
	resolve(c, "RefreshAhead", &o.RefreshAhead, 0.1, 0)
	c.require(!(o.Jitter >= 1), "Jitter is %v; it is a share, below 1", o.Jitter)
	c.require(!(o.RefreshAhead >= 1), "RefreshAhead is %v; it is a share, below 1", o.RefreshAhead)

	c.require(o.OnExpiry <= RefreshInBackground, "OnExpiry is %d, which is not a mode", o.OnExpiry)
	if o.OnExpiry == Wait {
		c.require(o.StaleFor <= 0, "StaleFor needs OnExpiry to be RefreshInline or RefreshInBackground")
		resolveDuration(c, "StaleFor", &o.StaleFor, 0, 0)
	} else {
		c.require(o.StaleFor != Off, "StaleFor is Off, so OnExpiry has no old value to serve; use Wait")
		resolveDuration(c, "StaleFor", &o.StaleFor, o.TTL, 0)
	}
	resolveDuration(c, "StaleIfError", &o.StaleIfError, 0, 0)
	c.require(o.SoftTimeout <= 0 || o.StaleIfError > 0, "SoftTimeout needs StaleIfError")
	resolveDuration(c, "SoftTimeout", &o.SoftTimeout, Forever, Forever)
	c.require(o.SoftTimeout == Forever || o.SoftTimeout < o.LoadTimeout, "SoftTimeout is %v; it must be below LoadTimeout", o.SoftTimeout)
	resolveDuration(c, "NotFoundTTL", &o.NotFoundTTL, min(o.TTL, 30*time.Second), 0)
	c.require(o.NotFoundTTL != Forever, "NotFoundTTL cannot be Forever: absent keys would fill Redis")
}

func (o *BloomOptions[K]) resolve(c *checker) {
	c.require(o.Keys != nil || o.FalsePositiveRate == 0 && o.RebuildEvery == 0 && o.ChecksPerSecond == 0,
		"Bloom.Keys is required with the other Bloom options")
	o.FalsePositiveRate = cmp.Or(o.FalsePositiveRate, 0.001)
	c.require(o.FalsePositiveRate >= 1e-9 && o.FalsePositiveRate <= 0.5,
		"Bloom.FalsePositiveRate is %v; it must be from 1e-9 to 0.5", o.FalsePositiveRate)
	resolveDuration(c, "Bloom.RebuildEvery", &o.RebuildEvery, time.Hour, Forever)
	resolve(c, "Bloom.ChecksPerSecond", &o.ChecksPerSecond, 10, 0)
}
