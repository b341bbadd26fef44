package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/proxy"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveegoredis"
)

// A wideCase differs from the base case in one dimension. Large values come with
// fewer keys, so that they fit the local tier.
type wideCase struct {
	name             string
	valueBytes, keys int
	deploy           func(*bench) (deployment, error)
	run              func(context.Context, *bench, wideCase, deployment) ([]cell, error)
}

// A deployment is a way to reach Redis.
type deployment struct {
	open  func() (*levee.Client, error)
	close func()
}

type tenantKey struct {
	Tenant string
	ID     int64
}

var (
	integerKeys = withKeys(func(i int) int64 { return int64(i) }, func(k int64) int64 { return k })
	stringKeys  = withKeys(func(i int) string { return keyOf(int64(i)).text }, idOf)
	structKeys  = withKeys(func(i int) tenantKey { return tenantKey{"acme", int64(i)} }, func(k tenantKey) int64 { return k.ID })
)

const (
	baseCase = "base"
	bigBytes = 2_000_000
)

var wideCases = []wideCase{
	{baseCase, 500, 1000, standalone, integerKeys},
	{"20B", 20, 1000, standalone, integerKeys},
	{"50KB", 50_000, 200, standalone, integerKeys},
	{"2MB", bigBytes, 8, standalone, integerKeys},
	{"string-key", 500, 1000, standalone, stringKeys},
	{"struct-key", 500, 1000, standalone, structKeys},
	{"1M-keys", 500, 1_000_000, standalone, integerKeys},
	{"cluster", 500, 1000, cluster, integerKeys},
	{"1ms-delay", 500, 1000, delayed, integerKeys},
	{"go-redis", 500, 1000, overGoRedis, integerKeys},
}

func at(url string, stop func()) deployment {
	return deployment{func() (*levee.Client, error) { return levee.Open(url, quiet) }, stop}
}

func standalone(b *bench) (deployment, error) { return at(b.redis.URL(), func() {}), nil }

func cluster(*bench) (deployment, error) {
	c, err := testenv.StartCluster(testenv.ClusterOptions{})
	if err != nil {
		return deployment{}, err
	}
	return at(c.URL(), c.Close), nil
}

func delayed(b *bench) (deployment, error) {
	p, err := proxy.Start(b.redis.Addr())
	if err != nil {
		return deployment{}, err
	}
	p.SetDelay(time.Millisecond)
	return at("redis://"+p.Addr(), p.Close), nil
}

func overGoRedis(b *bench) (deployment, error) {
	rdb := redis.NewClient(&redis.Options{Addr: b.redis.Addr()})
	return deployment{func() (*levee.Client, error) { return leveegoredis.Open(rdb, quiet) }, func() { rdb.Close() }}, nil
}

type wideReport struct {
	Case       string `json:"case"`
	ValueBytes int    `json:"value_bytes"`
	Keys       int    `json:"keys"`
	Cells      []cell `json:"calls"`
}

// A cell is one call in one case.
type cell struct {
	Call string `json:"call"`
	// Nanos is the time for each key, or for the call if it takes no keys.
	Nanos figure `json:"ns_per_key"`
	// MovesValues says that the work grows with the size of a value.
	MovesValues bool `json:"moves_values"`
	// Degraded counts signs that levee gave up on Redis: loads of cached keys,
	// ErrNotCached and ErrUnconfirmed.
	Degraded int64 `json:"degraded,omitempty"`
}

// goWide runs the cases that -only picks. One that fails does not stop the others.
func (b *bench) goWide(ctx context.Context, text io.Writer) (reports []wideReport, failures error) {
	for _, c := range wideCases {
		if !b.only.MatchString(c.name) || ctx.Err() != nil {
			continue
		}
		c.keys = b.size(c.keys)
		cells, err := b.runCase(ctx, c)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", c.name, err))
			continue
		}
		reports = append(reports, wideReport{c.name, c.valueBytes, c.keys, cells})
	}
	if reports != nil {
		printWide(text, reports)
	}
	return reports, failures
}

func (b *bench) runCase(ctx context.Context, c wideCase) ([]cell, error) {
	if err := b.flush(); err != nil {
		return nil, err
	}
	d, err := c.deploy(b)
	if err != nil {
		return nil, err
	}
	defer d.close()
	return c.run(ctx, b, c, d)
}

func printWide(w io.Writer, reports []wideReport) {
	fmt.Fprintln(w, "\nThe base case is one goroutine, 500-byte values, 1,000 integer keys and a standalone Redis.")
	fmt.Fprintln(w, "A ! marks a figure taken while levee had given up on Redis.")
	printMatrix(w, "ns per key", reports, func(r wideReport, i int) float64 { return r.Cells[i].Nanos.Median })
	base := reports[0]
	if base.Case == baseCase && len(reports) > 1 {
		printMatrix(w, "times the base case", reports[1:], func(r wideReport, i int) float64 {
			return r.Cells[i].Nanos.Median / base.Cells[i].Nanos.Median
		})
	}
	sizes := slices.DeleteFunc(slices.Clone(reports), func(r wideReport) bool {
		return r.Case != baseCase && r.ValueBytes == wideCases[0].valueBytes
	})
	slices.SortFunc(sizes, func(a, b wideReport) int { return cmp.Compare(a.ValueBytes, b.ValueBytes) })
	if len(sizes) > 1 {
		printMatrix(w, "ns per byte", sizes, func(r wideReport, i int) float64 {
			if !r.Cells[i].MovesValues {
				return 0
			}
			return r.Cells[i].Nanos.Median / float64(r.ValueBytes)
		})
	}
}

// printMatrix leaves out the calls whose value is zero.
func printMatrix(w io.Writer, title string, reports []wideReport, value func(r wideReport, call int) float64) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%s", title)
	for _, r := range reports {
		fmt.Fprintf(table, "\t%s", r.Case)
	}
	for i, c := range reports[0].Cells {
		if value(reports[0], i) == 0 {
			continue
		}
		fmt.Fprintf(table, "\n  %s", c.Call)
		for _, r := range reports {
			fmt.Fprintf(table, "\t%s", number(value(r, i)))
			if r.Cells[i].Degraded > 0 {
				fmt.Fprint(table, "!")
			}
		}
	}
	fmt.Fprintln(table)
	table.Flush()
}
