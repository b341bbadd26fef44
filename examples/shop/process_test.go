package main

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// TestMain lets the test binary stand in for the shop's, which spares a build.
func TestMain(m *testing.M) {
	if os.Getenv("SHOP_TEST_MAIN") == "" {
		os.Exit(m.Run())
	}
	go func() { // the pipe closes if the tests die
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(3)
	}()
	main()
}

// A process is a shop that a test has started.
type process struct {
	t           *testing.T
	cmd         *exec.Cmd
	stderr      *bufio.Scanner
	log         strings.Builder
	logging     sync.WaitGroup
	http        *http.Client
	shop, admin string // URLs
}

func launch(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{t: t, http: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	always := []string{"-listen=127.0.0.1:0", "-admin=127.0.0.1:0", "-redis-timeout=" + fleettest.Patience.String()}
	p.cmd = exec.CommandContext(t.Context(), os.Args[0], append(always, args...)...)
	p.cmd.Env = append(os.Environ(), "SHOP_TEST_MAIN=1", "SHOP_DSN=", "LEVEE_REDIS_URL=", "TMPDIR="+t.TempDir(), "GORACE=atexit_sleep_ms=0")
	_, err := p.cmd.StdinPipe()
	testenv.Check(t, err)
	stderr, err := p.cmd.StderrPipe()
	testenv.Check(t, err)
	testenv.Check(t, p.cmd.Start())
	p.stderr = bufio.NewScanner(stderr)
	t.Cleanup(func() {
		if _ = p.wait(); t.Failed() {
			t.Logf("the log of shop %q:\n%s", args, &p.log)
		}
	})
	return p
}

func (p *process) readLine() bool {
	more := p.stderr.Scan()
	p.log.WriteString(p.stderr.Text() + "\n")
	return more
}

func (p *process) readRest() {
	for more := true; more; {
		more = p.readLine()
	}
}

// wait returns once the process has ended and its log is whole.
func (p *process) wait() error {
	p.logging.Wait()
	p.readRest()
	return p.cmd.Wait()
}

// start returns a shop that is listening.
func start(t *testing.T, args ...string) *process {
	t.Helper()
	p := launch(t, args...)
	for p.shop == "" || p.admin == "" {
		if !p.readLine() {
			t.Fatal("the shop did not start")
		}
		if _, url, ok := strings.Cut(p.stderr.Text(), "listening shop="); ok {
			p.shop = url
		} else if _, url, ok := strings.Cut(p.stderr.Text(), "listening admin="); ok {
			p.admin = url
		}
	}
	p.logging.Go(p.readRest)
	return p
}

func (p *process) terminate() {
	if runtime.GOOS == "windows" {
		p.t.Skip("Windows has no SIGTERM")
	}
	testenv.Check(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
}

// stop ends the shop gracefully. A data race in it fails the test here.
func (p *process) stop() {
	p.t.Helper()
	p.terminate()
	testenv.Check(p.t, p.wait())
}

// do returns a status and a body, or zero and an error's text.
func (p *process) do(method, url, body string) (int, string) {
	request, err := http.NewRequestWithContext(p.t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	if method == http.MethodPost {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := p.http.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (p *process) want(status int, method, url, body string) string {
	p.t.Helper()
	got, text := p.do(method, url, body)
	if got != status {
		p.t.Fatalf("%s %s: %d %s, want %d", method, url, got, text, status)
	}
	return text
}

func (p *process) shows(path, text string) bool {
	p.t.Helper()
	return strings.Contains(p.want(http.StatusOK, http.MethodGet, p.shop+path, ""), text)
}

func (p *process) metric(series string) int {
	p.t.Helper()
	scrape := p.want(http.StatusOK, http.MethodGet, p.admin+"/metrics", "")
	match := regexp.MustCompile(`\n` + regexp.QuoteMeta(series) + ` (\d+)\n`).FindStringSubmatch(scrape)
	if match == nil {
		p.t.Fatalf("no %s in:\n%s", series, scrape)
	}
	n, _ := strconv.Atoi(match[1])
	return n
}
