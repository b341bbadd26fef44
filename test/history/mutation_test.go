package history

import (
	"context"
	"crypto/sha1"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/conn"
)

// fence is the condition under which the commit script stores a value.
const fence = "string.sub(found, 1, 9) == ARGV[at]"

// unfenced is a Conn on which a load is stored whether or not its lease stands.
// It learns of the script when levee sends the source to a Redis that lacks it.
type unfenced struct {
	conn.Conn
	digests *sync.Map // from the script's to that of its rewritten form
}

func (u unfenced) Do(ctx context.Context, cmds []conn.Command) []conn.Reply {
	digest := func(source string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(source))) }
	cmds = slices.Clone(cmds)
	for i, cmd := range cmds {
		args := slices.Clone(cmd.Args)
		if args[0] == "EVAL" && strings.Contains(args[1], fence) {
			args[1] = strings.Replace(args[1], fence, "true", 1)
			u.digests.Store(digest(cmd.Args[1]), digest(args[1]))
		} else if args[0] == "EVALSHA" {
			if rewritten, ok := u.digests.Load(args[1]); ok {
				args[1] = rewritten.(string)
			}
		}
		cmds[i].Args = args
	}
	return u.Conn.Do(ctx, cmds)
}

func TestBothCheckersCatchACommitWithoutItsFence(t *testing.T) {
	t.Parallel()
	d, digests := standalone(t), &sync.Map{}
	p := plan{calls: 150, plain: true, wrap: func(c conn.Conn) conn.Conn { return unfenced{c, digests} }}
	for seed := range uint64(10) {
		h, terms := p.run(t, d, seed)
		violations := terms.check(h)
		if slices.ContainsFunc(violations, func(v violation) bool { return v.rule == noStaleWrite }) && len(nonlinear(t, h)) > 0 {
			t.Logf("history %d has %d violations in %d operations", seed+1, len(violations), h.operations)
			return
		}
	}
	t.Fatalf("ten histories passed; does the commit script still have %q?", fence)
}

func TestTheCheckerTellsEachRuleApart(t *testing.T) {
	const writer, other, strict = 0, 1, 2
	terms := terms{ttl: func(int64) time.Duration { return 1000 }, maxAge: 100, staleIfError: 50, strict: [instances]bool{strict: true}}
	// The write runs from 10 to 20, and each read finds the version before it.
	for name, c := range map[string]struct {
		kind        kind
		unconfirmed bool
		read        read
		want        rule
	}{
		"during the write":             {read: read{instance: writer, call: 19}},
		"after it":                     {read: read{instance: writer, call: 21}, want: readYourWrites},
		"after an unconfirmed one":     {unconfirmed: true, read: read{instance: writer, call: 21}, want: readYourWrites},
		"stale after Clear":            {kind: clearAll, read: read{instance: writer, call: 21, mayBeStale: true}, want: readYourWrites},
		"stale after MarkStale":        {kind: markStale, read: read{instance: writer, call: 21, mayBeStale: true}},
		"fresh after MarkStale":        {kind: markStale, read: read{instance: writer, call: 21}, want: readYourWrites},
		"elsewhere within MaxAge":      {read: read{instance: other, call: 120}},
		"elsewhere past MaxAge":        {read: read{instance: other, call: 121}, want: withinMaxAge},
		"a backup within StaleIfError": {read: read{instance: other, call: 170, mayBeStale: true}},
		"a backup past StaleIfError":   {read: read{instance: other, call: 171, mayBeStale: true}, want: withinMaxAge},
		"elsewhere before the replay":  {unconfirmed: true, read: read{instance: strict, call: 500}},
		"without a local tier":         {read: read{instance: strict, call: 21}, want: noStaleWrite},
		"the same, by tag":             {kind: invalidateTags, read: read{instance: strict, call: 21}},
		"a hit past its TTL":           {unconfirmed: true, read: read{instance: other, call: 1001, source: levee.SourceLocal}, want: withinTTL},
		"a version from the future":    {read: read{call: 5, row: row{Version: 1}}, want: realValue},
		"absence that never was":       {read: read{call: 5, absent: true}, want: realValue},
	} {
		h, w := newHistory(), &write{instance: writer, kind: c.kind, version: 1, commit: 10, ret: 20, confirmed: 20}
		if c.unconfirmed {
			w.confirmed = never
		}
		c.read.ret = c.read.call + 1
		h.writes[0], h.reads = append(h.writes[0], w), []*read{&c.read}
		var got rule
		for _, v := range terms.check(h) {
			got = v.rule
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
