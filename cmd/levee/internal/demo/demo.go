// Package demo puts levee and hand-written caches through the same incidents,
// and counts what reaches the database and what callers get.
package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/stage"
)

// A Size is how much work the incidents are.
type Size struct {
	Products int
	// Callers is the size of a crowd that comes at once.
	Callers int
	// Rate is the reads a second of steady traffic, and Span how long it lasts.
	Rate int
	Span time.Duration
}

// Full is what the embedded Redis keeps up with on two cores.
var Full = Size{Products: 2000, Callers: 1000, Rate: 3000, Span: 2 * time.Second}

// Reads returns how many reads steady traffic makes in a time.
func (z Size) Reads(d time.Duration) int { return int(d * time.Duration(z.Rate) / time.Second) }

// An Incident is a piece of trouble, and the caches that are put through it.
type Incident struct {
	Name  string
	Title string
	// Story says what happens.
	Story string

	contenders []contender
	plan       stage.Plan
	// linked says that the fleet must reach Redis through a Link.
	linked bool
	// prepare may be nil. Nothing that it does is counted.
	prepare func(context.Context, trial) error
	play    func(context.Context, trial, *stage.Tally) error
}

type contender struct {
	name   string
	design stage.Design
	warmed bool
}

// A trial is one contender in one incident.
type trial struct {
	*stage.Fleet
	contender
	stage *stage.Stage
	link  *stage.Link
}

// A Result is an incident's table.
type Result struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	Story string `json:"story"`
	// Skipped says why there are no rows.
	Skipped string `json:"skipped,omitempty"`
	Rows    []Row  `json:"rows"`
}

// A Row is how one cache fared.
type Row struct {
	Cache string `json:"cache"`
	stage.Figures
	// Before counts the queries that set the scene, which are not in the Figures.
	Before int `json:"queries_before"`
}

// Steps returns how often Run calls its step function.
func (in Incident) Steps() int { return len(in.contenders) }

// Run puts each cache through the incident in turn, and names it to step first.
func (in Incident) Run(ctx context.Context, s *stage.Stage, step func(cache string)) (Result, error) {
	result := Result{Name: in.Name, Title: in.Title, Story: in.Story, Rows: []Row{}}
	if in.linked {
		result.Skipped = s.Obstacle()
	}
	for _, c := range in.contenders {
		if step(c.name); result.Skipped != "" {
			continue
		}
		row, err := in.try(ctx, trial{contender: c, stage: s})
		if err != nil {
			return result, fmt.Errorf("%s, %s: %w", in.Name, c.name, err)
		}
		result.Rows = append(result.Rows, row)
	}
	return result, nil
}

func (in Incident) try(ctx context.Context, t trial) (row Row, err error) {
	if in.linked {
		if t.link, err = t.stage.NewLink(); err != nil {
			return row, err
		}
		defer t.link.Close()
		in.plan.Link = t.link
	}
	if t.Fleet, err = t.stage.Start(ctx, t.design, in.plan); err != nil {
		return row, err
	}
	defer t.Close()
	if in.prepare != nil {
		if err := in.prepare(ctx, t); err != nil {
			return row, err
		}
	}
	row = Row{Cache: t.name, Before: t.Origin.Take().Queries}
	tally := t.NewTally()
	if err := in.play(ctx, t, tally); err != nil {
		return row, err
	}
	row.Figures = tally.Take()
	return row, ctx.Err()
}
