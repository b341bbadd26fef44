package fleettest

import (
	"flag"
	"testing"
	"time"

	"go.uber.org/goleak"
)

var full bool

// Full reports whether the tests were given -full, which [Sites.Main] defines.
func Full() bool { return full }

// Sized chooses a test's size by [Full].
func Sized(usual, whenFull int64) int64 {
	if full {
		return whenFull
	}
	return usual
}

// Timed is Sized for a duration.
func Timed(usual, whenFull time.Duration) time.Duration {
	return time.Duration(Sized(int64(usual), int64(whenFull)))
}

// Main is a package's TestMain. It runs the tests, stops the Sites' servers and
// any others, fails if a goroutine is left, and exits.
func (s *Sites) Main(m *testing.M, closeOthers ...func()) {
	flag.BoolVar(&full, "full", false, "run at the sizes that the docs report")
	goleak.VerifyTestMain(suite{m, append(closeOthers, s.standalone.Close, s.cluster.Close)})
}

// A suite stops its servers before goleak looks for goroutines.
type suite struct {
	tests   *testing.M
	closers []func()
}

func (s suite) Run() int {
	for _, closeServer := range s.closers {
		defer closeServer()
	}
	return s.tests.Run()
}

// RunManyAtOnce raises the default of -parallel, for a package whose tests mostly
// wait. Call it in TestMain.
func RunManyAtOnce() {
	const tests = "64"
	if err := flag.Set("test.parallel", tests); err != nil {
		panic(err)
	}
}
