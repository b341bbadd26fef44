package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func rulesFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	testenv.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// A daemon is a command that runs until it is stopped.
type daemon struct {
	t      *testing.T
	stop   func() (code int)
	output fleettest.Logbook
}

func startDaemon(t *testing.T, args ...string) *daemon {
	ctx, cancel := context.WithCancel(t.Context())
	d, code := &daemon{t: t}, make(chan int, 1)
	go func() { code <- run(ctx, args, &console{out: &d.output, err: &d.output}) }()
	d.stop = sync.OnceValue(func() int { cancel(); return <-code })
	t.Cleanup(func() {
		if d.stop(); t.Failed() {
			t.Log(d.output.String())
		}
	})
	return d
}

// await returns the first text in the output that matches.
func (d *daemon) await(pattern string) (match string) {
	d.t.Helper()
	fleettest.Eventually(d.t, "the output to have "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindString(d.output.String())
		return match != ""
	})
	return match
}

func (d *daemon) awaitMetrics(pattern string) {
	d.t.Helper()
	url := d.await(`http://\S+/metrics`)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	fleettest.Eventually(d.t, "the metrics to have "+pattern, func() bool {
		response, err := client.Get(url)
		testenv.Check(d.t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return regexp.MustCompile(pattern).Match(body)
	})
}

// followsProducts runs two followers on a database that has an empty table of products.
func followsProducts(t *testing.T, exec func(string) (string, error), dsn string) {
	fleet := fleettest.New(t, sites.Redis(t).URL(), levee.ClientOptions{})
	products := fleettest.Cache(t, fleet.Client(), "product", levee.Options[int, string]{
		Load: func(context.Context, int) (string, error) { return exec("SELECT COUNT(*) FROM products") },
	})
	comesToServe := func(want string) {
		t.Helper()
		fleettest.Eventually(t, "the cache to have "+want, func() bool { got, _ := products.Get(t.Context(), 1); return got == want })
	}
	comesToServe("0")
	args := []string{"follow", "--db", dsn, "--redis", fleet.URL, "--prefix", fleet.Options.Prefix}

	mistaken := rulesFile(t, "rules:\n  - {table: product, cache: product}\n  # why\n  - {table: products, cache: product, key: uid}\n")
	execute(t, "", append(args, "--rules", mistaken)...).expect(exitFailure,
		`rules.yaml:2: there is no table "product"; the tables are: products`, `rules.yaml:4: table "products" has no column "uid"; its columns are: id, name`)
	misspelled := rulesFile(t, "rules: [{table: products, cache: produce, key: id}]")
	execute(t, "", append(args, "--rules", misspelled, "--check", "--setup")...).expect(exitFailure, `rules.yaml:1: this Redis knows no cache "produce"`, `["product"]`)

	args = append(args, "--rules", rulesFile(t, productRules), "--metrics", "127.0.0.1:0", "--setup")
	first := startDaemon(t, args...)
	first.await(`role=active lag_seconds=\d`)
	first.awaitMetrics(`(?s)levee_follow_active 1\n.*levee_follow_lag_seconds \d.*levee_follow_resets_total 1\n`)
	second := startDaemon(t, append(args, "--json")...)
	second.await(`"role":"standby","lag_seconds":\d`)

	comesToServe("0")
	_, err := exec("INSERT INTO products VALUES (1, 'kettle')")
	testenv.Check(t, err)
	comesToServe("1")
	first.awaitMetrics(`levee_follow_rows_total 1\n`)

	if code := first.stop(); code != exitOK {
		t.Errorf("it stopped with exit code %d", code)
	}
	_, err = exec("DELETE FROM products")
	testenv.Check(t, err)
	comesToServe("0")

	_, err = exec("ALTER TABLE products RENAME COLUMN id TO uid")
	testenv.Check(t, err)
	second.await(`rules.yaml:1: table .* has no column`)
	_, err = exec("ALTER TABLE products RENAME COLUMN uid TO id")
	testenv.Check(t, err)
	second.stop()
}

const (
	productsTable = "CREATE TABLE products (id INT PRIMARY KEY, name TEXT)"
	productRules  = "rules: [{table: products, cache: product, key: [id]}]"
)

func TestFollowOnPostgreSQL(t *testing.T) {
	t.Parallel()
	db := testenv.NewPostgres(t, "--wal_level=logical")
	_, err := db.Exec(productsTable)
	testenv.Check(t, err)
	check := []string{"follow", "--db", db.DSN(), "--rules", rulesFile(t, productRules), "--check"}
	if needed := execute(t, "", check...).expect(exitFailure, "add --setup").out; !strings.Contains(needed, "\nCREATE PUBLICATION") {
		t.Errorf("standard output has %q, want the SQL", needed)
	}

	followsProducts(t, db.Exec, db.DSN())

	execute(t, "", check...).expect(exitOK, "it is set up")
	if removed := decode[script](execute(t, "", "follow", "--db", db.DSN(), "--remove", "--json").expect(exitOK)); len(removed.Ran) != 2 {
		t.Errorf("it ran %v, want the slot and the publication dropped", removed.Ran)
	}
	execute(t, "", "follow", "--db", db.DSN(), "--remove").expect(exitOK, "nothing")
	execute(t, "", "follow", "--db", db.DSN(), "--rules", rulesFile(t, productRules), "--redis", sites.Redis(t).URL()).expect(exitFailure, "CREATE PUBLICATION", "add --setup")
}

func TestFollowOnMariaDB(t *testing.T) {
	t.Parallel()
	db := testenv.NewMariaDB(t)
	_, err := db.Exec(productsTable)
	testenv.Check(t, err)
	followsProducts(t, db.Exec, db.URL())
	execute(t, "", "follow", "--db", db.DSN(), "--remove").expect(exitOK, "nothing")
}
