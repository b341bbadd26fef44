package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"

	"github.com/leveecache/levee/cmd/levee/internal/demo"
	"github.com/leveecache/levee/cmd/levee/internal/live"
	"github.com/leveecache/levee/cmd/levee/internal/stage"
)

const maxLatency = time.Second

// demoCommand does not read LEVEE_REDIS_URL: in an operator's shell that is
// production, which should get load only when it is named.
type demoCommand struct {
	Incidents []string       `arg:"" optional:"" name:"incident" enum:"${incidents}" help:"Run only these: ${enum}."`
	Redis     string         `placeholder:"URL" help:"Use this Redis instead of the embedded one."`
	DB        string         `name:"db" placeholder:"DSN" help:"Use this database: postgres://..., mysql://... or sqlite:PATH."`
	Latency   *time.Duration `placeholder:"TIME" help:"Add this to every query. The default is 10ms for SQLite, else 0s."`
	Trace     string         `placeholder:"FILE" help:"Replay a file of keys instead: one a line, plain or gzip."`
	Serve     bool           `help:"Serve a live page on loopback instead, with a button for each incident."`
	Port      uint16         `placeholder:"N" help:"The port for --serve. The default is any free one."`
}

func (*demoCommand) Help() string {
	return `It needs nothing installed, and takes under a minute. Every figure is counted during the run, and every answer is checked against the database.

On your own servers it works under a prefix and in a table of its own, and removes them afterwards, also on Ctrl-C. It never flushes or stops a server, but it does send thousands of requests a second.

	levee demo
	levee demo hot-key
	levee demo --serve
	levee demo --redis redis://localhost:6379 --db postgres://localhost/shop --trace keys.txt.gz`
}

func incidentNames() string {
	var names []string
	for _, in := range demo.Incidents(demo.Full) {
		names = append(names, in.Name)
	}
	return strings.Join(names, ", ")
}

func (cmd *demoCommand) Validate() error {
	switch {
	case cmd.Serve && cmd.Trace != "", len(cmd.Incidents) > 0 && (cmd.Serve || cmd.Trace != ""):
		return errors.New("choose one of incidents, --trace and --serve")
	case cmd.Port != 0 && !cmd.Serve:
		return errors.New("--port is for --serve")
	case cmd.Latency != nil && (*cmd.Latency < 0 || *cmd.Latency > maxLatency):
		return fmt.Errorf("--latency must be from 0s to %v", maxLatency)
	}
	return nil
}

func (cmd *demoCommand) Run(ctx context.Context, c *console) (err error) {
	products, play := demo.Full.Products, cmd.playIncidents
	switch {
	case cmd.Serve:
		// The port is taken first, so that a busy one costs no table.
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", cmd.Port))
		if err != nil {
			return err
		}
		defer listener.Close()
		products = live.Products(live.Full)
		play = func(ctx context.Context, c *console, s *stage.Stage) error { return serve(ctx, c, s, listener) }
	case cmd.Trace != "":
		trace, err := readTrace(cmd.Trace)
		if err != nil {
			return err
		}
		products = trace.Distinct
		play = func(ctx context.Context, c *console, s *stage.Stage) error { return replay(ctx, c, s, trace) }
	}
	s, err := stage.Open(ctx, stage.Config{RedisURL: cmd.Redis, DSN: cmd.DB, Latency: cmd.Latency}, products)
	if err != nil {
		return err
	}
	if !c.json {
		fmt.Fprintln(c.out, demo.Paragraph(s.String()))
	}
	if err = play(ctx, c, s); errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	return errors.Join(err, s.Close())
}

// setting is the part of the JSON that says what the figures were measured on.
type setting struct {
	Redis     string  `json:"redis"`
	Database  string  `json:"database"`
	LatencyMS float64 `json:"added_latency_ms"`
	Instances int     `json:"instances"`
}

func settingOf(s *stage.Stage) setting {
	return setting{Redis: s.Redis, Database: s.Table.Kind, LatencyMS: s.Table.Latency.Seconds() * 1000, Instances: stage.Instances}
}

// A demoReport prints as the closing line, since the tables were printed as they came.
type demoReport struct {
	setting
	Incidents []demo.Result `json:"incidents"`
	Answers   int           `json:"answers_checked"`
	Wrong     int           `json:"wrong"`
	Seconds   float64       `json:"seconds"`
}

func (r demoReport) String() string {
	return fmt.Sprintf("%s answers were checked against the database, and %d were wrong. It took %.0f s.\n",
		humanize.Comma(int64(r.Answers)), r.Wrong, r.Seconds)
}

func (cmd *demoCommand) playIncidents(ctx context.Context, c *console, s *stage.Stage) error {
	incidents := slices.DeleteFunc(demo.Incidents(demo.Full), func(in demo.Incident) bool {
		return len(cmd.Incidents) > 0 && !slices.Contains(cmd.Incidents, in.Name)
	})
	steps := 0
	for _, in := range incidents {
		steps += in.Steps()
	}
	if !c.json {
		fmt.Fprint(c.out, demo.Legend, "\n")
	}
	bar, step := c.progress(steps), 0
	report, began := demoReport{setting: settingOf(s)}, time.Now()
	for _, in := range incidents {
		result, err := in.Run(ctx, s, func(cache string) {
			_ = bar.Set(step)
			bar.Describe(fmt.Sprintf("%-36s", in.Name+": "+cache))
			step++
		})
		if _ = bar.Clear(); err == nil && !c.json {
			_, err = fmt.Fprintln(c.out, result)
		}
		if err != nil {
			return err
		}
		report.Incidents = append(report.Incidents, result)
		for _, row := range result.Rows {
			report.Answers += row.Requests - row.Errors
			report.Wrong += row.Wrong
		}
	}
	report.Seconds = time.Since(began).Seconds()
	return errors.Join(c.print(report), wrongAnswers(report.Wrong))
}

func readTrace(path string) (demo.Trace, error) {
	f, err := os.Open(path)
	if err != nil {
		return demo.Trace{}, err
	}
	defer f.Close()
	trace, err := demo.ReadTrace(f)
	if err != nil {
		return trace, fmt.Errorf("%s: %w", path, err)
	}
	return trace, nil
}

func replay(ctx context.Context, c *console, s *stage.Stage, trace demo.Trace) error {
	bar := c.progress(len(trace.Requests), progressbar.OptionSetDescription("replaying"), progressbar.OptionThrottle(100*time.Millisecond))
	result, err := trace.Replay(ctx, s, func() { _ = bar.Add(1) })
	if _ = bar.Clear(); err != nil {
		return err
	}
	return errors.Join(c.print(struct {
		setting
		demo.Replay
	}{settingOf(s), result}), wrongAnswers(result.Wrong))
}

func wrongAnswers(n int) error {
	if n > 0 {
		return fmt.Errorf("%d answers did not match the database", n)
	}
	return nil
}

// progress returns a bar that shows only on a terminal. Its errors are not
// worth stopping for.
func (c *console) progress(steps int, more ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions(steps, append(more,
		progressbar.OptionSetWriter(c.err), progressbar.OptionSetVisibility(isTerminal(c.err)),
		progressbar.OptionSetWidth(24), progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
	)...)
}
