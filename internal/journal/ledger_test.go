package journal_test

import (
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

func TestForgottenWritesStillInvalidate(t *testing.T) {
	s, err := store.Open(nil, store.Config{Timeout: time.Second, Clock: mono.NewClock(), Logger: slog.Default()})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	l := journal.NewLedger(journal.NewFeed(s, "tags", nil, tasks.NewGroup()))
	l.Follow(0, nil)
	before := l.Version()
	l.Note("first")
	if _, ok := l.Holds(before, []string{"other"}); !ok {
		t.Error("a write of one name reached another")
	}
	for i := range 1 << 17 {
		l.Note(strconv.Itoa(i))
	}
	recent := l.Version()
	l.Note("last")

	for _, c := range []struct {
		since uint64
		names []string
		want  bool
	}{
		{before, []string{"first"}, false},
		{before, nil, true},
		{recent, []string{"first"}, true},
		{recent, []string{"first", "last"}, false},
	} {
		if _, ok := l.Holds(c.since, c.names); ok != c.want {
			t.Errorf("Holds(%d, %q) is %v", c.since, c.names, ok)
		}
	}
}
