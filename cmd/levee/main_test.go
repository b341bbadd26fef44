package main

import (
	"context"
	"encoding/json"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

var (
	sites          = fleettest.NewSites()
	sharedPostgres = testenv.SharedPostgres()
)

func TestMain(m *testing.M) {
	os.Unsetenv("LEVEE_REDIS_URL")
	os.Unsetenv("LEVEE_PREFIX")
	os.Unsetenv("LEVEE_DB_DSN")
	sites.Main(m, sharedPostgres.Close)
}

// An outcome is all that a user sees of a command.
type outcome struct {
	t        *testing.T
	code     int
	out, err string
}

func execute(t *testing.T, input string, args ...string) outcome {
	var out, err strings.Builder
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	code := run(ctx, args, &console{in: strings.NewReader(input), out: &out, err: &err})
	return outcome{t, code, out.String(), err.String()}
}

// expect checks the exit code, and that each text was printed.
func (o outcome) expect(code int, texts ...string) outcome {
	o.t.Helper()
	if o.code != code {
		o.t.Fatalf("exit code %d, want %d\n%s%s", o.code, code, o.out, o.err)
	}
	for _, text := range texts {
		if !strings.Contains(o.out+o.err, text) {
			o.t.Fatalf("no %q in\n%s%s", text, o.out, o.err)
		}
	}
	return o
}

func decode[T any](o outcome) (v T) {
	o.t.Helper()
	testenv.Check(o.t, json.Unmarshal([]byte(o.out), &v))
	return v
}

// hangUpAddr is an address at which every connection is closed.
func hangUpAddr(t *testing.T) string {
	p := testenv.NewProxy(t, testenv.NewRedis(t, testenv.RedisOptions{}).Addr())
	p.Cut()
	return p.Addr()
}

func TestHelpAndVersionNeedNoServer(t *testing.T) {
	execute(t, "").expect(exitOK, "demo", "inspect", "invalidate", "doctor", "Exit codes")
	execute(t, "", "invalidate", "--help").expect(exitOK, "--tag", "LEVEE_REDIS_URL")
	execute(t, "", "demo", "--help").expect(exitOK, "flash-sale", "--serve")
	if v := decode[version](execute(t, "", "version", "--json").expect(exitOK)); v.Version == "" || v.Go != runtime.Version() {
		t.Errorf("got %+v", v)
	}
}

func TestWrongUsageNamesTheMistake(t *testing.T) {
	redis := " --redis redis://" + hangUpAddr(t)
	for args, want := range map[string]string{
		"doctor":                                       "LEVEE_REDIS_URL",
		"doctor --redis memory://":                     "inside its process",
		"doctor --prefix a*" + redis:                   "special in keys",
		"doctor --timeout 0s" + redis:                  "--timeout",
		"inspect product" + redis:                      "<key>",
		"invalidate product 1 --all" + redis:           "--all takes no keys",
		"invalidate p --soft --tag a" + redis:          "--soft is for keys",
		"invalidate product -" + redis:                 "give no keys",
		"follow --rules r" + redis:                     "LEVEE_DB_DSN",
		"follow --db sqlite:shop.db --rules r" + redis: "postgres://",
		"follow --db mysql://h/d" + redis:              "--rules",
		"follow --db mysql://h/d --rules r":            "LEVEE_REDIS_URL",
		"follow --db mysql://h/d --remove --setup":     "--setup",
		"follow --db mysql://h/d --remove --name A":    "lower-case",
		"demo hotkey":                                  "hot-key",
		"demo hot-key --serve":                         "choose one",
		"demo --latency 1m":                            "--latency",
	} {
		execute(t, "", strings.Fields(args)...).expect(exitUsage, want)
	}
}

func TestNoOutputShowsAPassword(t *testing.T) {
	addr, rules := hangUpAddr(t), rulesFile(t, productRules)
	for _, password := range []string{"hunter2", "1/hunter2", "x#hunter2", "%hunter2", `"hunter2`} {
		at := "://user:" + password + "@" + addr
		t.Setenv("LEVEE_REDIS_URL", "redis"+at)
		for _, args := range [][]string{
			{"doctor"}, {"doctor", "--json"}, {"doctor", "--help"}, {"inspect", "a", "b"}, {"invalidate", "a", "b"},
			{"doctor", "redis" + at}, {"redis" + at}, {"doctor", "--timeout=redis" + at}, {"demo", "redis" + at},
			{"demo", "--redis", "redis" + at},
			{"demo", "--db", "postgres" + at + "/shop"}, {"demo", "--db", "mysql" + at + "/shop"},
			{"follow", "--redis=", "--check", "--rules", rules, "--db", "postgres" + at + "/shop"},
			{"follow", "--redis=", "--check", "--rules", rules, "--db", "mysql" + at + "/shop"},
			{"follow", "--redis=", "--check", "--rules", "mysql" + at, "--db", "mysql" + at},
			{"follow", "--rules", rules, "--db", "mysql" + at}, {"follow", "--remove", "--db", "oracle" + at},
			{"demo", "--db", "user:" + password + "@tcp(" + addr + ")/shop"},
		} {
			if o := execute(t, "", args...); o.out+o.err == "" || strings.Contains(o.out+o.err, "hunter2") {
				t.Errorf("%q printed:\n%s%s", args, o.out, o.err)
			}
		}
	}
}
