package contract_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/store"
)

// instanceEnv holds a Redis URL, and makes the test binary an instance.
const instanceEnv = "LEVEE_TEST_INSTANCE"

// runInstance reads one key from 250 callers, and prints what happens. Its
// loader returns when standard input ends.
func runInstance(url, prefix string) (exitCode int) {
	client, err := levee.Open(url, levee.ClientOptions{Prefix: prefix, RedisTimeout: fleettest.Patience})
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer client.Close()
	cache, err := levee.New(client, "row", levee.Options[int64, string]{
		TTL: time.Hour, LoadTimeout: time.Minute,
		Load: func(context.Context, int64) (string, error) {
			fmt.Println("loading")
			_, err := io.Copy(io.Discard, os.Stdin)
			return "value", err
		},
	})
	if err != nil {
		fmt.Println(err)
		return 1
	}
	var (
		callers  sync.WaitGroup
		answered atomic.Int64
	)
	for range 250 {
		callers.Go(func() {
			if value, _ := cache.Get(context.Background(), hot); value == "value" {
				answered.Add(1)
			}
		})
	}
	for s := cache.Stats(); s.LeaseWaits+s.Loads == 0; s = cache.Stats() {
		time.Sleep(time.Millisecond)
	}
	if cache.Stats().Loads == 0 {
		fmt.Println("waiting")
	}
	callers.Wait()
	fmt.Println("answered", answered.Load())
	return 0
}

type process struct {
	*exec.Cmd
	stdin io.Closer
}

type processLine struct {
	from *process
	text string
}

// startProcesses starts four instances, and returns once one of them loads and
// the others wait.
func startProcesses(t *testing.T) (w *world, loader *process, lines <-chan processLine) {
	t.Parallel()
	w = newWorld(t, setup{deployment: standalone}, standalone.url(t))
	binary, err := os.Executable()
	w.ok(err)
	printed := make(chan processLine, 100)
	for range 4 {
		p := &process{Cmd: exec.CommandContext(t.Context(), binary, w.fleet.Options.Prefix)}
		p.Env, p.Stderr = append(os.Environ(), instanceEnv+"="+w.fleet.URL), os.Stderr
		p.stdin, err = p.StdinPipe()
		w.ok(err)
		stdout, err := p.StdoutPipe()
		w.ok(err)
		w.ok(p.Start())
		t.Cleanup(func() { _ = p.Wait() }) // it has been killed by now
		go func() {
			for scanner := bufio.NewScanner(stdout); scanner.Scan(); {
				printed <- processLine{p, scanner.Text()}
			}
		}()
	}
	for range 4 {
		if line := receive(w, "a process to start", printed); line.text == "loading" && loader == nil {
			loader = line.from
		} else {
			equal(w, "the other processes", line.text, "waiting")
		}
	}
	return w, loader, printed
}

func TestProcessesShareALoadOfFiveTimesTheLease(t *testing.T) {
	w, loader, lines := startProcesses(t)
	select {
	case line := <-lines:
		t.Fatalf("during the load a process printed %q", line.text)
	case <-time.After(5 * store.LeaseLife):
	}
	w.ok(loader.stdin.Close())
	for range 4 {
		equal(w, "after the load", receive(w, "the answers", lines).text, "answered 250")
	}
}

func TestAnotherProcessTakesOverFromOneThatIsKilled(t *testing.T) {
	w, loader, lines := startProcesses(t)
	w.ok(loader.Process.Kill())
	killedAt := time.Now()
	heir := receive(w, "the takeover", lines)
	equal(w, "after the kill", heir.text, "loading")
	if took := time.Since(killedAt); took > 3*time.Second {
		t.Errorf("the takeover took %v, want at most 3s", took)
	}
	w.ok(heir.from.stdin.Close())
	for range 3 {
		equal(w, "after the takeover", receive(w, "the answers", lines).text, "answered 250")
	}
}
