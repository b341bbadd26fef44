package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/testenv"
)

func TestMain(m *testing.M) {
	relayIfAsked()
	m.Run()
}

func tinyRun(t *testing.T, args ...string) (result report) {
	t.Helper()
	var out bytes.Buffer
	testenv.Check(t, run(t.Context(), append(args, "-json", "-rounds=1", "-time=4ms", "-shrink=200"), &out))
	if err := json.Unmarshal(out.Bytes(), &result); err != nil {
		t.Fatal(err)
	}
	return result
}

func TestEveryRowMeasuresEverySubject(t *testing.T) {
	t.Parallel()
	rows, err := (&bench{config: must(parse(nil))}).rows()
	testenv.Check(t, err)
	got := tinyRun(t).Rows
	if len(got) != len(rows) {
		t.Fatalf("%d rows ran, want %d", len(got), len(rows))
	}
	for i, r := range got {
		if len(r.Subjects) != len(rows[i].subjects) || len(r.Targets) != len(rows[i].targets) {
			t.Errorf("%s has %d subjects and %d verdicts", r.Name, len(r.Subjects), len(r.Targets))
		}
		for _, s := range r.Subjects {
			if len(s.Figures[r.Metrics[0]].Rounds) != 1 {
				t.Errorf("%s has no %s for %s", r.Name, r.Metrics[0], s.Name)
			}
		}
	}
}

func TestWideTimesEveryCallInEveryCase(t *testing.T) {
	t.Parallel()
	got := tinyRun(t, "-wide")
	if len(got.Wide) != len(wideCases) || len(got.Rows) != 1 {
		t.Fatalf("%d cases and %d rows ran", len(got.Wide), len(got.Rows))
	}
	var out strings.Builder
	printWide(&out, got.Wide)
	for _, r := range got.Wide {
		for _, c := range r.Cells {
			if c.Nanos.Median <= 0 || !strings.Contains(out.String(), c.Call) {
				t.Errorf("%s has no time for %s", r.Case, c.Call)
			}
		}
	}
}

func TestFleetMeasuresBothVersionsAtBothSizes(t *testing.T) {
	t.Parallel()
	got := tinyRun(t, "-fleet", "-phase=100ms").Fleet
	if len(got.Runs) != 4 || len(got.Targets) == 0 {
		t.Fatalf("got %+v", got)
	}
	for _, r := range got.Runs {
		if r.BytesEach <= 0 || r.Writes.Commands <= 0 || r.Restart.BytesOut <= 0 || r.Replaced == 0 {
			t.Errorf("a figure is missing from %+v", r)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAWrongAnswerFailsTheRow(t *testing.T) {
	t.Parallel()
	b := &bench{config: config{rounds: 1, shrink: 200, time: time.Millisecond}, redis: testenv.NewRedis(t, testenv.RedisOptions{})}
	careless := subject{name: "careless", open: func(setup) (instance, error) {
		return instance{close: func() {}, get: func(_ context.Context, k key, scratch *Product) (*Product, error) {
			*scratch = productOf(k.id)
			scratch.Tags = nil
			return scratch, nil
		}}, nil
	}}
	for _, r := range slices.Concat(b.localRows(), b.redisRows(), b.missRows()) {
		r.subjects = []subject{careless}
		if _, err := b.measure(t.Context(), r); !errors.Is(err, errWrong) {
			t.Errorf("%s: got %v", r.name, err)
		}
	}
}

func TestTargetsCompareMediansWithTheBestPeer(t *testing.T) {
	r := row{
		subjects: []subject{leveeCache, goZero, sturdy, rawGet}, metrics: []metric{perSecond, p99},
		targets: []target{
			{text: "faster", metric: perSecond, bound: 2, against: peers},
			{text: "steadier", metric: p99, bound: 1, against: peers},
			{text: "against one that did not run", metric: p99, bound: 1, against: oneOf(rueidisAside)},
		},
	}
	got := summarize(r, [][]sample{
		{{perSecond: 10, p99: 6}, {perSecond: 900, p99: 6}, {perSecond: 100, p99: 6}},
		{{perSecond: 20, p99: 4}}, {{perSecond: 40, p99: 8}}, {{perSecond: 500, p99: 1}},
	})
	want := []verdict{
		{"faster", perSecond.name, 2.5, sturdy.name, 2, true},
		{"steadier", p99.name, 1.5, goZero.name, 1, false},
	}
	if !reflect.DeepEqual(got.Targets, want) {
		t.Errorf("got %+v, want %+v", got.Targets, want)
	}
	var out strings.Builder
	got.print(&out)
	if !strings.Contains(out.String(), "NOT MET  steadier") {
		t.Errorf("printed %s", &out)
	}
}

func TestAnUntidyGzipTraceReadsLikeACleanOne(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(io.WriteString(w, "a\r\n\r\nb\r\na"))
	testenv.Check(t, w.Close())
	c := config{shrink: 1}
	for _, content := range [][]byte{[]byte("a\nb\na\n"), packed.Bytes()} {
		path := filepath.Join(t.TempDir(), "trace")
		testenv.Check(t, os.WriteFile(path, content, 0o600))
		c.traces = append(c.traces, path)
	}
	want := workload{"trace", firstKeys(2), []int32{0, 1, 0}}
	if got := must(c.workloads()); !reflect.DeepEqual(got, []workload{want, want}) {
		t.Errorf("got %+v", got)
	}
}

func TestBadFlagsNameTheCause(t *testing.T) {
	for args, cause := range map[string]string{
		"-only=nothing":          "redis-64",
		"-rounds=0":              "-rounds",
		"-trace=no-such-file":    "no-such-file",
		"-trace=" + os.DevNull:   "holds no keys",
		"-idle":                  "-fleet",
		"-fleet -wide":           "-fleet",
		"-fleet -phase=0":        "-phase",
		"-wide -trace=some-file": "-trace",
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}

func TestTheBareProtocolWaitsForALease(t *testing.T) {
	t.Parallel()
	set := setup{addr: testenv.NewRedis(t, testenv.RedisOptions{}).Addr(), noLocal: true}
	var in instance
	second := make(chan error)
	k := firstKeys(1)[0]
	set.origin = &origin{one: func(ctx context.Context, id int64) (Product, error) {
		if set.origin.queries.Load() == 1 {
			go func() { second <- in.read(ctx, k, new(Product)) }()
			time.Sleep(50 * time.Millisecond)
		}
		return productOf(id), nil
	}}
	in = must(bareProtocol.open(set))
	defer in.close()
	testenv.Check(t, errors.Join(in.read(t.Context(), k, new(Product)), <-second))
	if got := set.origin.queries.Load(); got != 1 {
		t.Errorf("%d queries, want 1", got)
	}
}
