package bloommirror

import (
	"context"
	"iter"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
	"github.com/leveecache/levee/internal/testenv"
)

const patience = 10 * time.Second

// An instance is a Mirror on a connection of its own, which it can watch and refuse.
type instance struct {
	*Mirror
	conn.Conn
	store.Deaf
	following atomic.Pointer[Mirror]

	mu      sync.Mutex
	sent    []string // the first key of each command
	marks   int      // that it has fetched
	refuses func(key string) bool
}

func open(t *testing.T, redis *testenv.Redis, rows int, refuses func(key string) bool) *instance {
	c, err := conn.Open(redis.URL(), conn.Options{})
	testenv.Check(t, err)
	in := &instance{Conn: c, refuses: refuses}
	s, err := store.Open(in, store.Config{Prefix: "p", Timeout: patience, Clock: mono.NewClock(), Logger: slog.New(slog.DiscardHandler), Listener: in})
	testenv.Check(t, err)
	names, work := s.Names("c"), tasks.NewGroup()
	in.Mirror = Start(t.Context(), Config{
		Store: s, Names: names, Feed: journal.NewFeed(s, names.Keys, nil, work), Tasks: work,
		FalsePositiveRate: 1e-6, RebuildEvery: time.Hour, MaxAge: patience,
		Scan: func(context.Context) iter.Seq2[uint64, error] {
			return func(yield func(uint64, error) bool) {
				for i := 0; i < rows && yield(bloom.HashString(strconv.Itoa(i)), nil); i++ {
					continue
				}
			}
		},
	})
	in.following.Store(in.Mirror)
	t.Cleanup(func() { s.Close(); work.Close(patience) })
	eventually(t, func() bool { return in.Status().Ready })
	return in
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatal("gave up waiting")
		}
	}
}

func (in *instance) HeardJournal(_ string, w store.JournalWrite) {
	if m := in.following.Load(); m != nil {
		m.Feed.Heard(w)
	}
}

func (in *instance) Heard(store.Event, string, store.Sender) {
	if m := in.following.Load(); m != nil {
		m.Maintain()
	}
}

func (in *instance) Do(ctx context.Context, cmds []conn.Command) []conn.Reply {
	replies := in.Conn.Do(ctx, cmds)
	in.mu.Lock()
	defer in.mu.Unlock()
	for i, cmd := range cmds {
		if cmd.Keys == 0 {
			continue
		}
		key := cmd.Args[cmd.FirstKey]
		if in.sent = append(in.sent, key); strings.HasSuffix(key, "#keys") {
			in.marks += len(slices.DeleteFunc(slices.Clone(replies[i].Values), func(v string) bool { return !strings.HasPrefix(v, "+") }))
		}
		if in.refuses != nil && in.refuses(key) {
			replies[i] = conn.Reply{Err: conn.ServerError("TRYAGAIN")}
		}
	}
	return replies
}

// commands counts those whose key has the text.
func (in *instance) commands(text string) int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(in.sent), func(key string) bool { return !strings.Contains(key, text) }))
}

func (in *instance) rejects(key string) bool {
	return in.Rejects(context.Background(), bloom.HashString(key), in.Store.Clock.Now())
}

func (in *instance) announce(t *testing.T, from, to int) {
	var keys []string
	for i := from; i < to; i++ {
		keys = append(keys, strconv.Itoa(i))
	}
	for keys := range slices.Chunk(keys, 1000) {
		testenv.Check(t, in.Store.Do([]store.Op{store.Announce(in.Names.Keys, keys)}))
	}
}

func TestAnAnnouncementArrivesByMessageAlone(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	writer, other := open(t, redis, 10, nil), open(t, redis, 10, nil)
	before := other.commands("#keys")
	writer.announce(t, 10, 20)
	eventually(t, func() bool { return !other.lacks(bloom.HashString("19")) })
	if n := other.commands("#keys") - before; n != 0 {
		t.Errorf("it visited the journal %d times", n)
	}
}

func TestAnIdleMirrorLeavesRedisAloneAndChecksBeforeItRejects(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	writer, deaf := open(t, redis, 10, nil), open(t, redis, 10, nil)
	deaf.following.Store(nil)
	writer.announce(t, 10, 11)
	time.Sleep(longestUnchecked / 2)
	before := deaf.commands("p:c#")
	time.Sleep(2 * longestUnchecked)
	if n := deaf.commands("p:c#") - before; n != 0 || deaf.rejects("10") || !deaf.rejects("11") {
		t.Errorf("it sent %d commands while idle, or its filter differs from the origin", n)
	}
}

func TestANewMirrorFetchesOnlyTheKeysThatTheSnapshotLacks(t *testing.T) {
	t.Parallel()
	const rows = 20_000
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	first := open(t, redis, rows, nil)
	first.announce(t, 0, rows)
	testenv.Check(t, first.Rebuild(t.Context()))
	first.announce(t, rows, rows+10)
	late := open(t, redis, 0, nil)
	late.mu.Lock()
	marks := late.marks
	late.mu.Unlock()
	if marks > foldAfter(0) || late.Status().Scans != 0 || late.rejects("0") || late.rejects(strconv.Itoa(rows+9)) {
		t.Errorf("it fetched %d keys and has %+v, or hides a row", marks, late.Status())
	}
}

func TestADownloadGoesOnWhereItFailed(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	first := open(t, redis, 200_000, nil)
	eventually(t, func() bool { return first.commands("#bloom:") > 0 })
	attempts := map[string]int{}
	late := open(t, redis, 0, func(key string) bool {
		attempts[key]++
		return strings.Contains(key, "#bloom:") && attempts[key] == 1
	})
	chunks := late.filter.Load().Chunks()
	if n := late.commands("#bloom:"); chunks < 3 || n != 2*chunks || late.rejects("199999") {
		t.Errorf("it asked %d times for %d chunks, or hides a row", n, chunks)
	}
}

func TestALostJournalLetsEveryKeyThroughUntilTheNextScan(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	in := open(t, redis, 10, nil)
	old := in.filter.Load()
	_, err := redis.Do("DEL", in.Names.Keys)
	testenv.Check(t, err)
	if testenv.Check(t, in.Feed.Sync().Wait()); in.filter.Load() == old {
		t.Error("the old filter is still in use")
	}
	eventually(t, func() bool { return in.rejects("10") })
}

func TestTheCheckThatBringsAKeyDoesNotVouchForTheFilterBeforeIt(t *testing.T) {
	in := open(t, testenv.NewRedis(t, testenv.RedisOptions{}), 1, nil)
	in.Store.Close() // so that the checks below are the only ones
	in.filter.Store(&filter{Filter: bloom.New(1<<20, 0.01)})
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	var (
		announced atomic.Uint64
		reader    sync.WaitGroup
	)
	reader.Go(func() {
		for ctx.Err() == nil {
			if hash := announced.Load(); hash != 0 && in.Rejects(ctx, hash, in.Store.Clock.Now()) {
				t.Error("a key that was announced an hour ago is rejected")
				cancel()
			}
		}
	})
	for i := 0; ctx.Err() == nil; i++ {
		key, now := strconv.Itoa(i), in.Store.Clock.Now()
		in.verifiedAt.Store(int64(now.Add(-time.Hour)))
		announced.Store(bloom.HashString(key))
		in.apply(journal.Update{Marks: []store.Mark{{Name: key}}, Page: &store.Page{}, AskedAt: now})
	}
	reader.Wait()
}
