// Package driver runs levee instances in a process of their own, for a test or a
// benchmark that calls them by net/rpc. Package versions also builds it against a
// released levee, so it may import only the standard library and that release's API.
package driver

import "time"

// A Config describes an instance. Each of its caches has int64 keys and Row values,
// and gives a row the tag [TagOf].
type Config struct {
	URL, Prefix  string
	RedisTimeout time.Duration
	Caches       []string
	MaxAge       time.Duration
	NoLocalTier  bool
	NoTags       bool
	Bloom        bool
	// WriteOnly makes Invalidators in place of caches.
	WriteOnly bool
}

// An ID names an instance within its process.
type ID int

// A Row is the value that is cached. Version is 0 if the row does not exist.
type Row struct{ ID, Version int64 }

// MoreCaches are caches to make in an instance that is not yet in use.
type MoreCaches struct {
	Instance ID
	Names    []string
}

// A Read asks one cache of an instance for rows.
type Read struct {
	Instance ID
	Cache    string
	Keys     []int64
}

// A Method is one of a cache's writes.
type Method string

// The methods.
const (
	Invalidate     Method = "Invalidate"
	Set            Method = "Set"
	MarkStale      Method = "MarkStale"
	InvalidateTags Method = "InvalidateTags"
	Clear          Method = "Clear"
)

// A Write tells one cache of an instance that a row has changed.
type Write struct {
	Instance ID
	Cache    string
	Method   Method
	Row      Row
	// Tags, if there are any, replace the row's own in InvalidateTags.
	Tags []string
}

// Stats are those of an instance, with the counts of its caches added up.
type Stats struct {
	Degraded, Subscribed bool
	// FiltersReady is the number of Bloom filters in use.
	FiltersReady                       int
	Scans, BloomRejections, LeaseWaits uint64
}

// None is the argument or the reply of a call that has none.
type None struct{}
