// Package testenv runs real servers on loopback for tests and benchmarks.
//
// Each kind has a Start function that returns an error, and a New function for
// tests that also closes the server afterwards. A test whose server is not
// installed is skipped, or fails if LEVEE_REQUIRE_SERVERS is 1.
// LEVEE_REDIS_SERVER names another binary than redis-server, such as Valkey's.
package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait for a server. It is long because tests share few cores.
const patience = 60 * time.Second

// ErrUnavailable means that this machine lacks a program or a facility.
var ErrUnavailable = errors.New("not available on this machine")

// A Deployment is a running Redis of any kind.
type Deployment interface {
	// URL is what a client opens.
	URL() string

	// Close stops every process and removes its files.
	Close()
}

// lookPath returns the first of the programs that exists. Its error wraps
// [ErrUnavailable] and names the package to install.
func lookPath(install string, programs ...string) (string, error) {
	for _, program := range programs {
		if path, err := exec.LookPath(program); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is %w: install %s", programs[0], ErrUnavailable, install)
}

// Program is lookPath for a test.
func Program(tb testing.TB, install string, programs ...string) string {
	tb.Helper()
	path, err := lookPath(install, programs...)
	Check(tb, err)
	return path
}

// Check ends the test if err is not nil: with a skip for [ErrUnavailable],
// unless servers are required, and otherwise with a failure.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if Skippable(err) {
		tb.Skip(err)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// Skippable reports whether err is for a missing server that is not required.
func Skippable(err error) bool {
	return errors.Is(err, ErrUnavailable) && os.Getenv("LEVEE_REQUIRE_SERVERS") != "1"
}

type closer interface{ Close() }

// own hands a server that has just been started over to a test.
func own[T closer](tb testing.TB, server T, err error) T {
	tb.Helper()
	Check(tb, err)
	tb.Cleanup(server.Close)
	return server
}

// Shared is a server for all tests of a package. The first test that needs it
// starts it, and TestMain closes it after m.Run.
type Shared[T closer] struct {
	// Start starts the server.
	Start func() (T, error)

	once    sync.Once
	server  T
	err     error
	started bool
}

// Get returns the running server, or ends the test as [Check] does.
func (s *Shared[T]) Get(tb testing.TB) T {
	tb.Helper()
	s.once.Do(func() {
		s.server, s.err = s.Start()
		s.started = s.err == nil
	})
	Check(tb, s.err)
	return s.server
}

// Close stops the server, if any test has started it.
func (s *Shared[T]) Close() {
	if s.started {
		s.server.Close()
	}
}

// await polls until check returns nil, and gives its last error if it never does.
func await(what string, check func() error) error {
	deadline := time.Now().Add(patience)
	for {
		err := check()
		if err == nil {
			return nil
		}
		if errors.Is(err, errExited) || time.Now().After(deadline) {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
