package journal

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

func TestAMissingJournalKeepsItsEpochUnlessItMayHaveBeenCleared(t *testing.T) {
	for name, c := range map[string]struct {
		lossCase
		epoch uint64
		ask   bool
	}{
		"a foreign Clear":             {lossCase: lossCase{own: 5, copied: 5, listened: true, foreign: true}},
		"evicted":                     {lossCase: lossCase{own: 5, copied: 5, listened: true, neighbour: true}, epoch: 5},
		"evicted with all its copies": {lossCase: lossCase{own: 5, listened: true}, epoch: 5},
		"evicted after a Clear":       {lossCase: lossCase{own: 5, copied: 6, listened: true}, epoch: 6},
		"gone while nobody listened":  {lossCase: lossCase{copied: 5, neighbour: true}, ask: true},
		"and nobody has answered":     {lossCase: lossCase{copied: 5, neighbour: true, asked: true}},
		"its master was emptied":      {lossCase: lossCase{copied: 5}, epoch: 5},
		"all was lost meanwhile":      {lossCase: lossCase{own: 5}},
		"a new cache":                 {},
	} {
		if epoch, ask := decideLoss(c.lossCase); epoch != c.epoch || ask != c.ask {
			t.Errorf("%s: got %d and %t", name, epoch, ask)
		}
	}
}

func TestAPageMovesAFollowerOnAndSaysWhatItHasSkipped(t *testing.T) {
	marks := []store.Mark{{Name: "a", Sequence: 21}, {Name: "b", Sequence: 25}}
	at := func(epoch, sequence uint64) store.Stamp { return store.Stamp{Epoch: epoch, Sequence: sequence} }
	for name, c := range map[string]struct {
		head                   store.Stamp
		floor                  uint64
		unread, more, complete bool
		want                   string
	}{
		"the next writes":            {head: at(10, 20), want: "at 30, 2 marks"},
		"a message brought one":      {head: at(10, 21), want: "at 30, 1 marks"},
		"messages have gone further": {head: at(10, 40), want: "at 40, 0 marks"},
		"an old floor":               {head: at(10, 20), floor: 20, want: "at 30, 2 marks"},
		"some are forgotten":         {head: at(10, 15), floor: 20, want: "at 30, 2 marks, skipped 20"},
		"a new epoch":                {head: at(1, 23), want: "at 30, 2 marks, anew"},
		"the first visit":            {unread: true, want: "at 30, 0 marks, skipped 30, anew"},
		"too many":                   {head: at(10, 20), more: true, want: "at 30, 0 marks, skipped 30"},
		"too many, and all needed":   {head: at(10, 20), more: true, complete: true, want: "at 25, 2 marks, to go on"},
	} {
		u := updateOf(c.head, &store.Page{Stamp: at(10, 30), Floor: c.floor, Marks: marks, More: c.more}, !c.unread, c.complete)
		got := fmt.Sprintf("at %d, %d marks", u.Stamp.Sequence, len(u.Marks))
		if u.Skipped != 0 {
			got += fmt.Sprint(", skipped ", u.Skipped)
		}
		if u.Anew {
			got += ", anew"
		}
		if u.Page == nil {
			got += ", to go on"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestALookUpDoesNotUndoALaterWrite(t *testing.T) {
	n := newNames(2)
	n.forgetAll(write{sequence: 10})
	n.record("heard", write{sequence: 30})
	for name, want := range map[string]uint64{"heard": 30, "other": 5} {
		if n.refine(name, write{sequence: 5}, 20); n.get(name).sequence != want || !n.get(name).exact {
			t.Errorf("%s has %+v, want %d", name, n.get(name), want)
		}
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		n.record(name, write{sequence: 31})
	}
	if n.refine("heard", write{sequence: 5}, 20); n.get("heard").sequence < 30 {
		t.Errorf("once forgotten, it has %+v", n.get("heard"))
	}
}

func TestValuesThatDependOnASurplusExpireEvenlyWithinTheGrace(t *testing.T) {
	const since = mono.Time(time.Hour)
	v := View{surplus: surplus{Surplus: store.Surplus{Oldest: 100, Newest: 200}, since: since, latest: since}}
	if until := v.FreshUntil(store.Stamp{Sequence: 200}, "key"); until != mono.Never {
		t.Errorf("a value from after the surplus is fresh until %d", until)
	}
	var perTenth [10]int
	for key := range 10_000 {
		perTenth[v.FreshUntil(store.Stamp{Sequence: 50}, fmt.Sprint(key)).Sub(since)*10/spreadOver]++
	}
	if slices.Max(perTenth[:]) > 1200 {
		t.Errorf("in each tenth of the time %v expire", perTenth)
	}
}
