package follow

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/follow"
)

// followerVariable makes the test binary a follower, so that it can be killed and weighed.
const followerVariable = "LEVEE_TEST_FOLLOWER"

// patience is long because every test of the package runs at once.
const patience = time.Minute

type followerConfig struct {
	Database, DSN, Redis, Prefix string
	Rules                        []follow.Rule
	SkipVisibility               bool
}

// A report is a line that a follower prints.
type report struct {
	Active       bool
	CaughtUp     time.Time
	Rows, Resets uint64
	// Heap is the most that a garbage collection has ever found in use, and Mapped all that the
	// process has had from the system, which grows in steps of 4 MiB.
	Heap, Mapped uint64
}

// runFollower follows until its input ends.
func runFollower(text string) (exitCode int) {
	var config followerConfig
	err := json.Unmarshal([]byte(text), &config)
	var client *levee.Client
	if err == nil {
		client, err = levee.Open(config.Redis, levee.ClientOptions{Prefix: config.Prefix, Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))})
	}
	if err == nil {
		defer client.Close()
		ctx, cancel := context.WithCancel(context.Background())
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			cancel()
		}()
		var heap atomic.Uint64
		go func() {
			for range time.Tick(10 * time.Millisecond) {
				heap.Store(max(heap.Load(), bytesOf("/gc/heap/live:bytes")))
			}
		}()
		follow.SkipVisibility = config.SkipVisibility
		d := databases[slices.IndexFunc(databases, func(d database) bool { return d.name == config.Database })]
		err = d.follow(ctx, client, config.DSN, config.Rules, follow.Options{OnStatus: func(s follow.Status) {
			_ = json.NewEncoder(os.Stdout).Encode(report{s.Active, s.CaughtUp, s.Rows, s.Resets, heap.Load(), bytesOf("/memory/classes/total:bytes")})
		}})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func bytesOf(metric string) uint64 {
	sample := []metrics.Sample{{Name: metric}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// A process is a running follower.
type process struct {
	cmd     *exec.Cmd
	latest  atomic.Pointer[report]
	reports atomic.Int64
	killed  bool
	// stop shuts it down, and fails the test unless that is clean.
	stop func()
}

func startFollower(tb testing.TB, config followerConfig) *process {
	tb.Helper()
	text, err := json.Marshal(config)
	check(tb, err)
	p := &process{cmd: exec.Command(os.Args[0])}
	p.latest.Store(&report{})
	p.cmd.Env = append(os.Environ(), followerVariable+"="+string(text), "GORACE=atexit_sleep_ms=0")
	if _, quiet := tb.(*testing.B); !quiet {
		p.cmd.Stderr = tb.Output()
	}
	input, err := p.cmd.StdinPipe()
	check(tb, err)
	output, err := p.cmd.StdoutPipe()
	check(tb, err)
	check(tb, p.cmd.Start())

	var reader sync.WaitGroup
	reader.Go(func() {
		for lines := bufio.NewScanner(output); lines.Scan(); p.reports.Add(1) {
			if r := new(report); json.Unmarshal(lines.Bytes(), r) == nil {
				p.latest.Store(r)
			}
		}
	})
	p.stop = sync.OnceFunc(func() {
		input.Close()
		reader.Wait()
		if err := p.cmd.Wait(); err != nil && !p.killed {
			tb.Errorf("the follower ended with: %v", err)
		}
	})
	tb.Cleanup(p.stop)
	return p
}

func (p *process) kill() {
	p.killed = true
	_ = p.cmd.Process.Kill() // it fails only if the process has ended
	p.stop()
}

func (p *process) status() report { return *p.latest.Load() }

// catchUp waits until every commit so far has been invalidated.
func (p *process) catchUp(tb testing.TB) {
	tb.Helper()
	now := time.Now()
	await(tb, "the follower has caught up", func() bool { return p.status().CaughtUp.After(now) })
}

func await(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	for began := time.Now(); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > patience {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}
