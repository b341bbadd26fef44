package levee

import (
	"cmp"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/leveecache/levee/internal/option"
)

// maxRedisString is the most that Redis takes in one value, less room for two
// shapes of it.
const maxRedisString = 250 << 20

const defaultLocalBytes = 256 << 20

// resolve fills in the defaults.
func (o *ClientOptions) resolve() error {
	var c option.Checker
	o.Prefix, o.Logger = cmp.Or(o.Prefix, "levee"), cmp.Or(o.Logger, slog.Default())
	c.Require(!strings.ContainsAny(o.Prefix, `{}*?[]\#`), `Prefix %q has one of {}*?[]\#, which are special in keys`, o.Prefix)
	option.Number(&c, "MaxLoads", &o.MaxLoads, 32, math.MaxInt)
	option.Number(&c, "FleetMaxLoads", &o.FleetMaxLoads, 0, Off)
	option.Number(&c, "LoadsPerSecond", &o.LoadsPerSecond, 0, 0)
	option.Number(&c, "LocalMaxBytes", &o.LocalMaxBytes, defaultLocalBytes, Off)
	option.Duration(&c, "QueueTimeout", &o.QueueTimeout, 2*time.Second, Forever)
	option.Duration(&c, "RedisTimeout", &o.RedisTimeout, 250*time.Millisecond, Forever)
	return c.Err()
}

// resolve fills in the defaults, given the client's resolved options and whether it
// has a Redis. Local.MaxBytes is then Off, zero for a share, or a size.
func (o *Options[K, V]) resolve(client *ClientOptions, hasRedis bool) error {
	var c option.Checker
	o.resolveLoading(&c, client.MaxLoads)
	o.resolveExpiry(&c)
	o.Bloom.resolve(&c)

	option.Number(&c, "Local.MaxBytes", &o.Local.MaxBytes, min(client.LocalMaxBytes, 0), Off)
	option.Duration(&c, "Local.MaxAge", &o.Local.MaxAge, 10*time.Second, Forever)
	if !hasRedis { // the local tier is the only one, and misses no message
		o.Local.MaxAge, o.Local.MaxBytes = Forever, max(o.Local.MaxBytes, 0)
	}
	option.Duration(&c, "ReplicaLag", &o.ReplicaLag, 0, 0)
	option.Number(&c, "MaxValueBytes", &o.MaxValueBytes, 8<<20, maxRedisString)
	c.Require(o.ReplicaLag != Forever, "ReplicaLag cannot be Forever")
	c.Require(o.MaxValueBytes <= maxRedisString, "MaxValueBytes is %d; the most is %d", o.MaxValueBytes, maxRedisString)
	return c.Err()
}

func (o *Options[K, V]) resolveLoading(c *option.Checker, clientLoads int) {
	c.Require(o.Load != nil || o.LoadMany != nil, "Load or LoadMany is required")
	c.Require(o.IsNotFound == nil || o.Load != nil, "IsNotFound needs Load; LoadMany leaves absent keys out")
	c.Require(o.MaxBatch == 0 || o.LoadMany != nil, "MaxBatch needs LoadMany")
	c.Require(o.MaxLoads <= clientLoads, "MaxLoads is %d, more than the client's MaxLoads of %d", o.MaxLoads, clientLoads)
	o.NotFoundError = cmp.Or(o.NotFoundError, ErrNotFound)
	option.Number(c, "MaxBatch", &o.MaxBatch, 100, math.MaxInt)
	if o.LoadMany == nil {
		o.MaxBatch = 1
	}
	option.Number(c, "MaxLoads", &o.MaxLoads, clientLoads, clientLoads)
	option.Number(c, "KeyLoadsPerSecond", &o.KeyLoadsPerSecond, 20, 0)
	option.Duration(c, "LoadTimeout", &o.LoadTimeout, 10*time.Second, Forever)
	if o.MaxWait != NoWait {
		option.Duration(c, "MaxWait", &o.MaxWait, Forever, Forever)
	}
}

func (o *Options[K, V]) resolveExpiry(c *option.Checker) {
	c.Require(o.TTL >= time.Millisecond, "TTL is %v; it is required, and must be at least a millisecond", o.TTL)
	option.Number(c, "Jitter", &o.Jitter, 0.2, 0)
	option.Number(c, "RefreshAhead", &o.RefreshAhead, 0.1, 0)
	c.Require(!(o.Jitter >= 1), "Jitter is %v; it is a share, below 1", o.Jitter)
	c.Require(!(o.RefreshAhead >= 1), "RefreshAhead is %v; it is a share, below 1", o.RefreshAhead)

	c.Require(o.OnExpiry <= RefreshInBackground, "OnExpiry is %d, which is not a mode", o.OnExpiry)
	if o.OnExpiry == Wait {
		c.Require(o.StaleFor <= 0, "StaleFor needs OnExpiry to be RefreshInline or RefreshInBackground")
		option.Duration(c, "StaleFor", &o.StaleFor, 0, 0)
	} else {
		c.Require(o.StaleFor != Off, "StaleFor is Off, so OnExpiry has no old value to serve; use Wait")
		option.Duration(c, "StaleFor", &o.StaleFor, o.TTL, 0)
	}
	option.Duration(c, "StaleIfError", &o.StaleIfError, 0, 0)
	c.Require(o.SoftTimeout <= 0 || o.StaleIfError > 0, "SoftTimeout needs StaleIfError")
	option.Duration(c, "SoftTimeout", &o.SoftTimeout, Forever, Forever)
	c.Require(o.SoftTimeout == Forever || o.SoftTimeout < o.LoadTimeout, "SoftTimeout is %v; it must be below LoadTimeout", o.SoftTimeout)
	option.Duration(c, "NotFoundTTL", &o.NotFoundTTL, min(o.TTL, 30*time.Second), 0)
	c.Require(o.NotFoundTTL != Forever, "NotFoundTTL cannot be Forever: absent keys would fill Redis")
}

func (o *BloomOptions[K]) resolve(c *option.Checker) {
	c.Require(o.Keys != nil || o.FalsePositiveRate == 0 && o.RebuildEvery == 0 && o.ChecksPerSecond == 0,
		"Bloom.Keys is required with the other Bloom options")
	o.FalsePositiveRate = cmp.Or(o.FalsePositiveRate, 0.001)
	c.Require(o.FalsePositiveRate >= 1e-9 && o.FalsePositiveRate <= 0.5,
		"Bloom.FalsePositiveRate is %v; it must be from 1e-9 to 0.5", o.FalsePositiveRate)
	option.Duration(c, "Bloom.RebuildEvery", &o.RebuildEvery, time.Hour, Forever)
	option.Number(c, "Bloom.ChecksPerSecond", &o.ChecksPerSecond, 10, 0)
}
