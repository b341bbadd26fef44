package invalidation_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// eachBulkWrite runs a test with each write that reaches the even rows through
// the journal of tags.
func eachBulkWrite(t *testing.T, on func(*testing.T, func(*testing.T, fleettest.Site)), test func(*testing.T, fleettest.Site, func(*cache))) {
	for name, write := range map[string]func(*cache) error{
		"InvalidateTags": func(c *cache) error { return c.InvalidateTags(context.Background(), "even") },
		"Clear":          func(c *cache) error { return c.Clear(context.Background()) },
	} {
		t.Run(name, func(t *testing.T) {
			on(t, func(t *testing.T, site fleettest.Site) {
				test(t, site, func(c *cache) { testenv.Check(t, write(c)) })
			})
		})
	}
}

func TestATagReachesItsEntriesInEveryTierAndNoOthers(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin, fleet := fleettest.NewOrigin(3), site.Fleet(t)
		writer, other := pair(fleet, tagged(origin))
		for _, c := range []*cache{writer, other} {
			_, err := c.GetMany(t.Context(), []int64{0, 1, 2, 4})
			testenv.Check(t, err)
		}
		updated, inserted, unread := origin.Write(0), origin.Write(4), origin.Write(2)
		testenv.Check(t, writer.InvalidateTags(t.Context(), "even", "a tag that nothing has"))
		for _, row := range []fleettest.Row{updated, inserted} {
			serves(t, writer, row)
			fleettest.ComesToServe(t, other, row)
		}
		newcomer, _ := pair(fleet, tagged(origin))
		serves(t, newcomer, unread)
		if e, err := other.Lookup(t.Context(), 1); e.Source != levee.SourceLocal || origin.Loads(1) != 1 || origin.Loads(0) != 2 {
			t.Errorf("the odd row is %+v, %v; %d loads of it and %d of an even one", e, err, origin.Loads(1), origin.Loads(0))
		}
	})
}

func TestAnyTextIsATag(t *testing.T) {
	tags := []string{"", " ", "+", "a b\r\n{c}:#", "类目", "\xff\x00", "1 0 1", strings.Repeat("long", 1000)}
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		origin := fleettest.NewOrigin(len(tags))
		writer, other := pair(site.Fleet(t), options{Load: origin.Load, Tags: func(id int64, _ fleettest.Row) []string { return tags[id : id+1] }})
		_, err := other.GetMany(t.Context(), fleettest.SequenceIDs(0, int64(len(tags))))
		testenv.Check(t, err)
		for i, tag := range tags {
			id := int64(i)
			row := origin.Write(id)
			serves(t, other, fleettest.RowOf(id, 1))
			testenv.Check(t, writer.InvalidateTags(t.Context(), tag))
			fleettest.ComesToServe(t, other, row)
		}
	})
}

func TestClearLeavesOtherCachesAlone(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin, client := fleettest.NewOrigin(1), site.Fleet(t).Client()
		opts := options{Load: origin.Load, TTL: levee.Forever, Local: noLocalTier}
		cleared, kept := fleettest.Cache(t, client, "r*", opts), fleettest.Cache(t, client, "r*:w", opts)
		old := get(t, cleared, 0)
		serves(t, kept, old)
		row := origin.Write(0)
		testenv.Check(t, cleared.Clear(t.Context()))
		serves(t, cleared, row)
		serves(t, kept, old)
	})
}

func TestABulkWriteSendsAFewCommandsHoweverManyEntriesItReaches(t *testing.T) {
	eachBulkWrite(t, sites.OnRedis, func(t *testing.T, site fleettest.Site, write func(*cache)) {
		for _, rows := range []int64{fleettest.Sized(30, 1000), fleettest.Sized(3000, 1_000_000)} {
			origin, fleet := fleettest.NewOrigin(int(rows)), site.Fleet(t)
			client, tap := fleet.TappedClient()
			c := fleettest.Cache(t, client, "row", tagged(origin))
			_, err := c.Warm(t.Context(), fleettest.Sequence(0, rows), levee.WarmOptions{KeysPerSecond: levee.Off})
			testenv.Check(t, err)
			row := origin.Write(rows - 2)

			entries, all, start := tap.Sent(":row:"), tap.Sent(":row"), time.Now()
			write(c)
			took := time.Since(start)
			entries, all = tap.Sent(":row:")-entries, tap.Sent(":row")-all
			t.Logf("%d entries: %d commands in %v", rows, all, took)
			// One is for the journal, and after a Clear three are for the copies of its epoch.
			if entries > 0 || all > 4 {
				t.Errorf("%d commands, %d of them on entries", all, entries)
			}
			serves(t, c, row)
			testenv.Check(t, client.Close())
			site.DoAll(t, "FLUSHALL")
		}
	})
}

func TestABulkWriteFencesALoadInFlight(t *testing.T) {
	eachBulkWrite(t, sites.Everywhere, func(t *testing.T, site fleettest.Site, write func(*cache)) {
		origin, fleet := fleettest.NewOrigin(3), site.Fleet(t)
		writer, other := pair(fleet, tagged(origin))
		for id, loader := range map[int64]*cache{0: writer, 2: other, 4: other} { // 4 is absent
			finish := holdLoad(t, origin, loader, id)
			row := origin.Write(id)
			write(writer)
			joined := make(chan fleettest.Row)
			go func() { got, _ := writer.Get(t.Context(), id); joined <- got }()
			finish()
			if got := <-joined; got.Version != row.Version {
				t.Errorf("a read that began after the write got %+v, want %+v", got, row)
			}
			serves(t, writer, row)
			fleettest.ComesToServe(t, loader, row)
		}
	})
}

func TestABulkWriteNeedsNoMessage(t *testing.T) {
	eachBulkWrite(t, sites.OnRedis, func(t *testing.T, site fleettest.Site, write func(*cache)) {
		origin, fleet := fleettest.NewOrigin(1), site.Fleet(t)
		opts := tagged(origin)
		opts.Local.MaxAge = 100 * time.Millisecond
		client, tap := fleet.TappedClient()
		tap.Deaf.Store(true)
		deaf, writer := fleettest.Cache(t, client, "row", opts), fleettest.Caches(fleet, 1, opts)[0]
		get(t, deaf, 0)
		row := origin.Write(0)
		write(writer)
		time.Sleep(opts.Local.MaxAge)
		serves(t, deaf, row)
	})
}

func TestAMessageShowsThatTheOneBeforeItWasLost(t *testing.T) {
	origin, fleet := fleettest.NewOrigin(2), sites.Standalone(t).Fleet(t)
	opts := tagged(origin)
	opts.Local.MaxAge = time.Hour
	client, tap := fleet.TappedClient()
	reader, writer := fleettest.Cache(t, client, "row", opts), fleettest.Caches(fleet, 1, opts)[0]
	get(t, reader, 0)
	fleettest.AwaitStored(t, reader, 0)
	tap.Deaf.Store(true)
	row := origin.Write(0)
	testenv.Check(t, writer.InvalidateTags(t.Context(), "even"))
	fleettest.Eventually(t, "the message is lost", func() bool { return tap.HasLost("4:even") })
	tap.Deaf.Store(false)
	testenv.Check(t, writer.InvalidateTags(t.Context(), "odd"))
	fleettest.ComesToServe(t, reader, row)
}

func TestALostOrRolledBackJournalRevivesNothingAndCostsOneReload(t *testing.T) {
	for name, harm := range map[string]func(saved string) []string{
		"lost":        func(string) []string { return []string{"DEL"} },
		"overwritten": func(string) []string { return []string{"SET", "not a journal"} },
		"rolled back": func(saved string) []string { return []string{"RESTORE", "0", saved, "REPLACE"} },
	} {
		t.Run(name, func(t *testing.T) {
			eachBulkWrite(t, sites.OnRedis, func(t *testing.T, site fleettest.Site, write func(*cache)) {
				origin, fleet := fleettest.NewOrigin(4), site.Fleet(t)
				opts := tagged(origin)
				opts.Local = levee.LocalOptions{MaxBytes: levee.Off, MaxAge: 300 * time.Millisecond}
				writer, other := pair(fleet, opts)
				_, err := other.GetMany(t.Context(), []int64{0, 1, 2})
				testenv.Check(t, err)
				journal := fleet.Options.Prefix + ":row#tags"
				saved := site.Do(t, "DUMP", journal)
				command := harm(saved)
				first, second := origin.Write(0), origin.Write(2)
				write(writer)
				get(t, writer, 3) // stamped with a position that Redis is about to forget
				site.Do(t, command[0], journal, command[1:]...)

				fleettest.Eventually(t, "the journal is made anew", func() bool {
					serves(t, writer, first) // it is checked only while the cache is read
					return site.Do(t, "TYPE", journal) == "zset" && site.Do(t, "DUMP", journal) != saved
				})
				newcomer := fleettest.Caches(fleet, 1, opts)[0]
				serves(t, newcomer, second)
				for range 50 {
					for _, c := range []*cache{writer, other, newcomer} {
						_, err := c.GetMany(t.Context(), []int64{1, 3})
						testenv.Check(t, err)
					}
				}
				if a, b := origin.Loads(1), origin.Loads(3); a != 2 || b != 2 {
					t.Errorf("rows were loaded %d and %d times, want twice", a, b)
				}
			})
		})
	}
}

func TestAnInvalidatedTagIsKnownBehindManyOthers(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		t.Parallel()
		origin, fleet := fleettest.NewOrigin(4), site.Fleet(t)
		opts := options{Load: origin.Load, Tags: func(id int64, _ fleettest.Row) []string { return []string{"first"}[:1-id&1] }}
		reader := fleettest.Caches(fleet, 1, opts)[0]
		writer, err := levee.NewInvalidator[int64](fleet.Client(), "row")
		testenv.Check(t, err)
		_, err = reader.GetMany(t.Context(), []int64{0, 1, 2})
		testenv.Check(t, err)
		first, second := origin.Write(0), origin.Write(2)

		tags := []string{"first"}
		for i := range fleettest.Sized(70_000, 1_000_000) {
			tags = append(tags, fmt.Sprint("order:", i))
		}
		start := time.Now()
		testenv.Check(t, writer.InvalidateTags(t.Context(), tags...))
		journal := fleet.Options.Prefix + ":row#tags"
		members, _ := strconv.Atoi(site.Do(t, "ZCARD", journal))
		t.Logf("%d tags in %v left %d members", len(tags), time.Since(start), members)
		if len(site.Masters) == 1 {
			t.Logf("which take %s bytes", site.DoAll(t, "MEMORY", "USAGE", journal, "SAMPLES", "0"))
		}
		fleettest.ComesToServe(t, reader, first)
		newcomer := fleettest.Caches(fleet, 1, opts)[0]
		for range 10 {
			serves(t, newcomer, second)
			get(t, newcomer, 1)
		}
		if origin.Loads(1) != 1 || origin.Loads(2) != 2 {
			t.Errorf("%d loads of an untagged row and %d of a tagged one, want 1 and 2", origin.Loads(1), origin.Loads(2))
		}
	})
}

func TestClearSweepsWhatRedisWouldKeepForEver(t *testing.T) {
	for name, opts := range map[string]options{
		"TTL":          {TTL: levee.Forever},
		"TTLFor":       {TTLFor: func(int64, fleettest.Row) time.Duration { return levee.Forever }},
		"StaleFor":     {OnExpiry: levee.RefreshInBackground, StaleFor: levee.Forever},
		"StaleIfError": {StaleIfError: levee.Forever},
	} {
		t.Run(name, func(t *testing.T) {
			sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
				origin, fleet := fleettest.NewOrigin(1200), site.Fleet(t)
				opts.LoadMany = origin.LoadMany
				c, entries := fleettest.Caches(fleet, 1, opts)[0], fleet.Options.Prefix+":row:"
				_, err := c.GetMany(t.Context(), fleettest.SequenceIDs(0, 1200))
				testenv.Check(t, err)
				if fleettest.AwaitStored(t, c, 1); site.Do(t, "PTTL", entries+"1") != "-1" {
					t.Fatal("the entry has an expiry")
				}
				writer, err := levee.NewInvalidator[int64](fleet.Client(), "row")
				testenv.Check(t, errors.Join(err, writer.Clear(t.Context())))
				row := origin.Write(0)
				fleettest.ComesToServe(t, c, row)
				fleettest.Eventually(t, "only the new entry is left", func() bool { return len(site.DoAll(t, "KEYS", entries+"*")) <= 1 })
				if site.Do(t, "EXISTS", entries+"0") != "1" {
					t.Error("an entry from after the Clear was swept")
				}
			})
		})
	}
}

func BenchmarkLocalHit(b *testing.B) {
	const rows = 1024
	ctx := b.Context()
	hits := func(tags func(int64, int64) []string) (*levee.Cache[int64, int64], func(int64)) {
		c := fleettest.Caches(sites.Standalone(b).Fleet(b), 1, levee.Options[int64, int64]{LoadMany: fleettest.Squares, Tags: tags})[0]
		_, err := c.GetMany(ctx, fleettest.SequenceIDs(0, rows))
		testenv.Check(b, err)
		return c, func(n int64) {
			if _, err := c.Get(ctx, n&(rows-1)); err != nil {
				b.Fatal(err)
			}
		}
	}
	three := func(id, _ int64) []string {
		return []string{"all", fmt.Sprint("tenant:", id%10), fmt.Sprint("row:", id)}
	}
	_, untagged := hits(nil)
	_, tagged := hits(three)
	busy, amidWrites := hits(three)
	go func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			_ = busy.InvalidateTags(ctx, "another") // the client may have closed
		}
	}()
	fleettest.TimeInTurns(b, map[string]func(int64){"untagged": untagged, "tagged": tagged, "amid-writes": amidWrites})
}
