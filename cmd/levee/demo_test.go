package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/demo"
	"github.com/leveecache/levee/internal/testenv"
)

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "trace.txt")
	testenv.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestDemoRunsOneIncidentWithNothingInstalled(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	o := execute(t, "", "demo", "hot-key").expect(exitOK, "miniredis", "10ms longer", "levee RefreshInline", "and 0 were wrong")
	if strings.Contains(o.out, "flash-sale") || o.err != "" {
		t.Errorf("more than the one table:\n%s%s", o.out, o.err)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestTraceRunsOnEachDatabaseAndLeavesNoTable(t *testing.T) {
	replay := func(t *testing.T, dsn string) {
		trace := writeFile(t, "a\r\nA\r\n\r\n'); DROP TABLE x; --\r\na\r\n")
		r := decode[demo.Replay](execute(t, "", "demo", "--json", "--trace", trace, "--db", dsn).expect(exitOK))
		if r.Requests != 4 || r.Distinct != 3 || r.Keys < 3 || r.Errors+r.Wrong != 0 {
			t.Errorf("got %+v", r)
		}
	}
	t.Run("sqlite", func(t *testing.T) { replay(t, "sqlite:"+filepath.Join(t.TempDir(), "a #1%.db")) })
	t.Run("mysql", func(t *testing.T) {
		db := testenv.NewMariaDB(t)
		replay(t, db.URL())
		if tables, err := db.Exec("SHOW TABLES"); err != nil || tables != "" {
			t.Errorf("tables %q, %v", tables, err)
		}
	})
}

func TestBadTraceIsRefusedBeforeAnyServerIsTouched(t *testing.T) {
	redis := "redis://" + hangUpAddr(t)
	execute(t, "", "demo", "--redis", redis, "--trace", writeFile(t, "1\n\x00")).expect(exitFailure, "trace.txt: line 2")
	execute(t, "", "demo", "--redis", redis, "--trace", writeFile(t, "\n")).expect(exitFailure, "no keys")
}

// leftovers returns the demo's keys and tables on the shared servers.
func leftovers(t *testing.T) (keys []string, tables string) {
	keys, err := sites.Redis(t).List("KEYS", "levee-demo*")
	testenv.Check(t, err)
	tables, err = sharedPostgres.Get(t).Exec("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
	testenv.Check(t, err)
	return keys, tables
}

func TestInterruptedDemoRemovesOnlyItsOwn(t *testing.T) {
	redis, db := sites.Redis(t), sharedPostgres.Get(t)
	_, err := redis.Do("SET", "levee:precious", "kept")
	testenv.Check(t, err)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := make(chan int, 1)
	go func() {
		ended <- run(ctx, []string{"demo", "redis-flushed", "redis-frozen", "--redis", redis.URL(), "--db", db.DSN()}, &console{out: io.Discard, err: t.Output()})
	}()
	for keys, tables := leftovers(t); len(ended) == 0 && (len(keys) < 100 || tables == ""); keys, tables = leftovers(t) {
		time.Sleep(10 * time.Millisecond)
	}
	interrupt()
	if code := <-ended; code != exitInterrupted {
		t.Errorf("exit code %d", code)
	}
	if keys, tables := leftovers(t); len(keys) > 0 || tables != "" {
		t.Errorf("left %d keys and the tables %q", len(keys), tables)
	}
	if value, err := redis.Do("GET", "levee:precious"); value != "kept" {
		t.Errorf("got %q, %v", value, err)
	}
}

func TestDemoOnAClusterSkipsWhatItCannotStage(t *testing.T) {
	cluster := sites.Cluster(t)
	report := decode[demoReport](execute(t, "", "demo", "--json", "redis-gone", "hot-key", "--latency", "0s", "--redis", cluster.URL()).expect(exitOK))
	if hot, gone := report.Incidents[0], report.Incidents[1]; len(hot.Rows) != 5 || len(gone.Rows) != 0 || !strings.Contains(gone.Skipped, "Cluster") {
		t.Errorf("got %+v", report)
	}
	if keys, err := cluster.DoAll("KEYS", "levee-demo*"); err != nil || strings.Join(keys, "") != "" {
		t.Errorf("left %q, %v", keys, err)
	}
}

func TestServeListensOnLoopbackUntilInterrupted(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	printed, out := io.Pipe()
	ended := make(chan int, 1)
	go func() {
		ended <- run(ctx, []string{"demo", "--serve", "--json"}, &console{out: out, err: t.Output()})
		out.Close()
	}()
	var s serving
	testenv.Check(t, json.NewDecoder(printed).Decode(&s))
	response, err := http.Get(s.URL)
	testenv.Check(t, err)
	response.Body.Close()
	interrupt()
	if code := <-ended; code != exitOK || response.StatusCode != http.StatusOK || !strings.HasPrefix(s.URL, "http://127.0.0.1:") {
		t.Errorf("%s gave %s, and exit code %d", s.URL, response.Status, code)
	}
}
