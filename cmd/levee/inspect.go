package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/leveecache/levee/cmd/levee/internal/server"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/keyenc"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

// maxTagsShown is how many of the latest invalidated tags are listed.
const maxTagsShown = 10

type inspectCommand struct {
	Cache string `arg:"" help:"The name that the service gives to levee.New."`
	Key   string `arg:"" help:"The key, as text: 42 for an integer, eu:42 for a struct of two fields."`
	redisFlags
}

func (*inspectCommand) Help() string {
	return `It shows what Redis holds, never the value itself, and loads nothing. The exit code is 0 if the state is fresh, absent or expired, and 3 if it is missing, loading, lapsed, invalidated or unreadable.

	levee inspect product 42`
}

func (cmd *inspectCommand) Validate() error {
	if len(cmd.Key) > keyenc.MaxBytes {
		return fmt.Errorf("a key has at most %d bytes", keyenc.MaxBytes)
	}
	return cmd.validate()
}

// A state is the one word for an entry.
type state string

const (
	fresh      state = "fresh"
	absent     state = "absent"
	expired    state = "expired"
	lapsed     state = "lapsed"
	cleared    state = "invalidated"
	loading    state = "loading"
	missing    state = "missing"
	unreadable state = "unreadable"
)

var meanings = map[state]string{
	fresh:      "reads are served from it",
	absent:     "the origin had no such row, and that is cached",
	expired:    "past its TTL or marked stale; only the refresh modes and StaleIfError serve it",
	lapsed:     "an absence, or a value loaded within ReplicaLag of a write, that is past its time or marked stale; nothing serves it",
	cleared:    "the cache was cleared, or Redis lost its record, since this was loaded",
	loading:    "no value yet, and an instance holds the lease",
	missing:    "Redis has no value; the next read loads it",
	unreadable: "not an entry of this version of levee; reads treat it as missing",
}

type inspection struct {
	Cache    string `json:"cache"`
	Key      string `json:"key"`
	RedisKey string `json:"redis_key"`
	State    state  `json:"state"`
	Bytes    int    `json:"bytes"`
	// Lease is how long the lease stands unless it is renewed.
	Lease *seconds `json:"lease_seconds"`
	// LastLoad says how the latest load ended, if it stored nothing.
	LastLoad string `json:"last_load,omitempty"`
	// Values are the latest first. During a deploy there can be two.
	Values []storedValue `json:"values"`
}

type storedValue struct {
	State state   `json:"state"`
	Shape string  `json:"shape"`
	Age   seconds `json:"age_seconds"`
	// FreshFor is negative once the value has expired, and nil if it never will.
	FreshFor   *seconds `json:"fresh_for_seconds"`
	Bytes      int      `json:"bytes"`
	Compressed bool     `json:"compressed"`
	// Tags are the latest of the TagCount tags invalidated since the load. Only
	// the service can tell whether the value has one of them.
	Tags     []string `json:"tags_invalidated_since,omitempty"`
	TagCount int      `json:"tags_invalidated_since_count"`
}

type seconds float64

func secondsOf(d time.Duration) seconds { return seconds(d.Milliseconds()) / 1000 }

func (s seconds) String() string {
	return time.Duration(s * seconds(time.Second)).Round(time.Millisecond).String()
}

func (cmd *inspectCommand) Run(ctx context.Context, c *console) error {
	s, err := cmd.target().Open(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := requireCache(ctx, s, cmd.Cache); err != nil {
		fmt.Fprintln(c.err, "levee: warning:", err)
	}
	found, err := inspect(s, cmd.Cache, cmd.Key)
	if err != nil {
		return fmt.Errorf(`%w; try "levee doctor"`, err)
	}
	if err := c.print(found); err != nil || found.State == fresh || found.State == absent || found.State == expired {
		return err
	}
	return exitCode(exitNotCached)
}

func inspect(s *server.Server, cache, key string) (inspection, error) {
	names := s.Names(cache)
	found := inspection{Cache: cache, Key: key, RedisKey: names.Entries + key, State: missing, Values: []storedValue{}}
	read, err := s.DoOne(store.Read(found.RedisKey))
	if err != nil {
		return found, err
	}
	entry, now := read.Entry(), s.Clock.Now()
	found.Bytes = entry.Size()
	found.LastLoad = map[store.Outcome]string{store.Unshared: "failed, or could not be stored", store.TimedOut: "timed out"}[entry.Outcome()]
	if entry.Holder(now) != "" {
		found.State, found.Lease = loading, new(secondsOf(entry.LeasedUntil().Sub(now)))
	} else if entry.Size() > 0 && !entry.Readable() {
		found.State = unreadable
	}
	for v := range entry.Values(now) {
		since, err := writesSince(s.Store, names, v.Stamp)
		if err != nil {
			return found, err
		}
		found.Values = append(found.Values, describe(v, since, now))
		found.State = found.Values[0].State
	}
	return found, nil
}

// tagWrites is what has been invalidated since a value's load.
type tagWrites struct {
	cleared bool
	count   int
	latest  []store.Mark
}

func writesSince(s *store.Store, names store.Names, stamp store.Stamp) (since tagWrites, err error) {
	// This makes the journal if Redis has lost it, as any read of the key would.
	work := tasks.NewGroup()
	defer work.Close(s.Timeout)
	if err := journal.NewFeed(s, names.Tags, names.Epochs[:], work).Sync().Wait(); err != nil {
		return since, err
	}
	for more := true; more; {
		page, err := s.Exchange(names.Tags, store.Exchange{Mode: store.Look, After: &stamp})
		if err != nil || page.Stamp.Epoch != stamp.Epoch {
			return tagWrites{cleared: true}, err
		}
		all := slices.Concat(since.latest, page.Marks)
		since.count, since.latest = since.count+len(page.Marks), all[max(0, len(all)-maxTagsShown):]
		if more = page.More; more {
			stamp.Sequence = all[len(all)-1].Sequence
		}
	}
	return since, nil
}

func describe(v store.Value, since tagWrites, now mono.Time) storedValue {
	d := storedValue{
		State: fresh, Shape: fmt.Sprintf("%012x", v.Shape), Age: secondsOf(now.Sub(v.LoadedAt)),
		Bytes: len(v.Payload), Compressed: v.Flags&store.Compressed != 0,
	}
	if v.FreshUntil != mono.Never {
		d.FreshFor = new(secondsOf(v.FreshUntil.Sub(now)))
	}
	switch {
	case since.cleared:
		d.State = cleared
		return d
	case v.FreshUntil <= now && v.Flags&(store.Absent|store.Provisional) != 0:
		d.State = lapsed
	case v.FreshUntil <= now:
		d.State = expired
	case v.Flags&store.Absent != 0:
		d.State = absent
	}
	d.TagCount = since.count
	for _, mark := range since.latest {
		d.Tags = append(d.Tags, mark.Name)
	}
	return d
}

func (in inspection) String() string {
	var b strings.Builder
	line := func(label, text string) { fmt.Fprintf(&b, "%-10s %s\n", label, text) }
	line("redis key", fmt.Sprintf("%q", in.RedisKey))
	line("state", fmt.Sprintf("%s: %s", in.State, meanings[in.State]))
	if in.Lease != nil {
		line("lease", fmt.Sprintf("held, for %v more unless renewed", *in.Lease))
	} else {
		line("lease", "none")
	}
	if in.LastLoad != "" {
		line("last load", in.LastLoad)
	}
	if in.Bytes > 0 {
		line("size", humanize.IBytes(uint64(in.Bytes)))
	}
	for i, v := range in.Values {
		if i > 0 {
			fmt.Fprintf(&b, "\nIt also has a value for another version of the type, which is %s:\n", v.State)
		}
		v.write(line)
	}
	return b.String()
}

func (v storedValue) write(line func(label, text string)) {
	line("age", v.Age.String())
	switch {
	case v.State == cleared:
	case v.FreshFor == nil:
		line("expires", "never")
	case v.State == expired, v.State == lapsed:
		line("expired", (0-*v.FreshFor).String()+" ago")
	default:
		line("expires", "in "+v.FreshFor.String())
	}
	value := humanize.IBytes(uint64(v.Bytes))
	if v.Compressed {
		value += " compressed"
	}
	line("value", value+", shape "+v.Shape)
	if v.TagCount > 0 {
		line("tags", fmt.Sprintf("not served if it has one of the %d invalidated since its load; the latest: %q", v.TagCount, v.Tags))
	}
}
