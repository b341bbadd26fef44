// Bench compares levee with other Go caches, on a Redis and a PostgreSQL that it
// starts on loopback. With -wide it times each of levee's calls on many kinds of
// input instead. With -fleet it measures what up to 1,000 instances cost Redis, for
// the working tree and for the last release.
//
// Figures are medians over the rounds, ± half their range. Speeds drift between
// runs, so compare only within one. "+ap" is go-redis with AutoPipeline. A
// row whose name ends in /far has Redis 1 ms away.
//
// The exit status is 1 if a subject gave a wrong answer or an error, and does
// not depend on the targets.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/leveecache/levee/internal/testenv"
)

type config struct {
	only, subjects         regexp.Regexp
	traces                 []string
	rounds, shrink         int
	time                   time.Duration
	json, wide, fleet      bool
	idleOnly               bool
	phase                  time.Duration
	cpuProfile, memProfile string
}

// A bench is one run.
type bench struct {
	config
	redis    *testenv.Redis
	relay    *relay // to Redis, once a row has needed it
	far      bool   // the present row uses it
	database database
}

func main() {
	relayIfAsked()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string) (c config, err error) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	all := regexp.MustCompile("")
	flags.TextVar(&c.only, "only", all, "run the rows, or the cases of -wide, whose name matches this `regexp`")
	flags.TextVar(&c.subjects, "subjects", all, "run the libraries whose name matches this `regexp`")
	flags.Func("trace", "replay the keys of this `file`, one a line, plain or gzip, in the cold start (repeatable)", func(path string) error {
		c.traces = append(c.traces, path)
		return nil
	})
	flags.IntVar(&c.rounds, "rounds", 5, "how often each subject does each timed row")
	flags.DurationVar(&c.time, "time", 250*time.Millisecond, "how long one measurement lasts")
	flags.IntVar(&c.shrink, "shrink", 1, "divide the numbers of keys and requests by this, for a quick check")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	flags.BoolVar(&c.wide, "wide", false, "time each of levee's calls on many kinds of input")
	flags.BoolVar(&c.fleet, "fleet", false, "measure what 100 and 1,000 instances cost Redis, here and in the last release")
	flags.DurationVar(&c.phase, "phase", 12*time.Second, "how long each phase of -fleet lasts, and the wait for the instances to become idle")
	flags.BoolVar(&c.idleOnly, "idle", false, "with -fleet, measure only idle instances")
	flags.StringVar(&c.cpuProfile, "cpuprofile", "", "write a CPU profile of the run to this `file`")
	flags.StringVar(&c.memProfile, "memprofile", "", "write a profile of the run's allocations to this `file`")
	if err := flags.Parse(args); err != nil {
		return c, err
	}
	switch {
	case flags.NArg() > 0:
		return c, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case c.rounds < 1 || c.shrink < 1 || c.time <= 0 || c.phase <= 0:
		return c, errors.New("-rounds, -shrink, -time and -phase must be positive")
	case c.idleOnly && !c.fleet:
		return c, errors.New("-idle goes with -fleet")
	case c.fleet && (c.wide || c.traces != nil):
		return c, errors.New("-fleet goes with neither -wide nor -trace")
	case c.wide && c.traces != nil:
		return c, errors.New("-wide replays no -trace")
	}
	return c, nil
}

func run(ctx context.Context, args []string, stdout io.Writer) (err error) {
	var b bench
	if b.config, err = parse(args); err != nil {
		return err
	}
	if b.fleet {
		return b.runFleet(ctx, stdout)
	}
	rows, err := b.rows()
	if err != nil {
		return err
	}
	defer b.database.close()
	if b.redis, err = testenv.StartRedis(testenv.RedisOptions{}); err != nil {
		return err
	}
	defer b.redis.Close()
	defer func() { b.relay.close() }()
	version, err := b.redis.Info("server", "redis_version")
	if err != nil {
		return err
	}
	stopProfiles, err := startProfiles(b.cpuProfile, b.memProfile)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopProfiles()) }()

	// With next to no heap the collector would run all the time, and punish
	// whoever allocates more than it would in a real service.
	ballast := make([]byte, 64<<20)
	defer runtime.KeepAlive(ballast)

	text := stdout
	if b.json {
		text = io.Discard
	}
	result := report{Machine: machine(version)}
	fmt.Fprintln(text, result.Machine)
	var wideErr error
	if b.wide {
		result.Wide, wideErr = b.goWide(ctx, text)
	}
	result.Rows, err = b.compare(ctx, rows, text)
	err = errors.Join(wideErr, err)
	if b.json {
		err = errors.Join(err, json.NewEncoder(stdout).Encode(result))
	}
	return err
}

func machine(redisVersion string) string {
	return fmt.Sprintf("%s, %s/%s, %d cores, Redis %s on loopback", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), redisVersion)
}

// rows returns those that the flags pick, each with the subjects that they pick.
func (b *bench) rows() (picked []row, err error) {
	workloads, err := b.workloads()
	if err != nil {
		return nil, err
	}
	all := slices.Concat(nearAndFar(slices.Concat(b.localRows(), b.redisRows(), b.missRows(), b.fleetRows(), b.coldStartRows(workloads))),
		[]row{b.memoryRow()}, b.protectionRows())
	var names []string
	if b.wide {
		all = []row{b.besideBigRow()}
		for _, c := range wideCases {
			names = append(names, c.name)
		}
	}
	anyCase := slices.ContainsFunc(names, b.only.MatchString)
	for _, r := range all {
		names = append(names, r.name)
		r.subjects = slices.DeleteFunc(slices.Clone(r.subjects), func(s subject) bool { return !b.subjects.MatchString(s.name) })
		if b.only.MatchString(r.name) && len(r.subjects) > 0 {
			picked = append(picked, r)
		}
	}
	if picked == nil && !anyCase {
		return nil, fmt.Errorf("-only and -subjects leave nothing to run; -only picks from %q", names)
	}
	return picked, nil
}

// compare prints each row as it ends. A row that fails does not stop the others.
func (b *bench) compare(ctx context.Context, rows []row, text io.Writer) (reports []rowReport, failures error) {
	for _, r := range rows {
		result, err := b.measure(ctx, r)
		if ctx.Err() != nil {
			return reports, errors.Join(failures, context.Cause(ctx))
		}
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		result.print(text)
		reports = append(reports, result)
	}
	return reports, failures
}

// size scales a number of keys or requests.
func (c *config) size(n int) int { return max(n/c.shrink, 1) }
