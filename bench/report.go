package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/leveecache/levee/bench/internal/fleetbench"
)

// A report is a whole run, as -json prints it.
type report struct {
	Machine string             `json:"machine"`
	Rows    []rowReport        `json:"rows,omitempty"`
	Wide    []wideReport       `json:"wide,omitempty"`
	Fleet   *fleetbench.Report `json:"fleet,omitempty"`
}

type rowReport struct {
	Name     string          `json:"name"`
	Title    string          `json:"title"`
	Metrics  []string        `json:"metrics"`
	Subjects []subjectReport `json:"subjects"`
	Targets  []verdict       `json:"targets"`
}

type subjectReport struct {
	Name    string            `json:"name"`
	Role    role              `json:"role"`
	Figures map[string]figure `json:"figures"`
	// Lead is how many times better levee's first metric is than this subject's.
	Lead float64 `json:"levee_lead,omitempty"`
}

// A figure is one metric over all rounds.
type figure struct {
	Median float64   `json:"median"`
	Min    float64   `json:"min"`
	Max    float64   `json:"max"`
	Rounds []float64 `json:"rounds"`
}

type verdict struct {
	Target string `json:"target"`
	Metric string `json:"metric"`
	// Value is levee's median, divided by that of Against if there is one.
	Value   float64 `json:"value"`
	Against string  `json:"against,omitempty"`
	Bound   float64 `json:"bound"`
	Met     bool    `json:"met"`
}

func figureOf(rounds []float64) figure {
	v := slices.Sorted(slices.Values(rounds))
	return figure{(v[(len(v)-1)/2] + v[len(v)/2]) / 2, v[0], v[len(v)-1], rounds}
}

func summarize(r row, samples [][]sample) rowReport {
	out := rowReport{Name: r.name, Title: r.title, Targets: []verdict{}}
	if slices.ContainsFunc(slices.Concat(samples...), func(s sample) bool { return s[strayLoads] > 0 }) {
		r.metrics = slices.Concat(r.metrics, []metric{strayLoads})
	}
	for _, m := range r.metrics {
		out.Metrics = append(out.Metrics, m.name)
	}
	for i, s := range r.subjects {
		figures := map[string]figure{}
		for _, m := range r.metrics {
			var rounds []float64
			for _, sample := range samples[i] {
				if v, ok := sample[m]; ok {
					rounds = append(rounds, v)
				}
			}
			if rounds != nil {
				figures[m.name] = figureOf(rounds)
			}
		}
		out.Subjects = append(out.Subjects, subjectReport{Name: s.name, Role: s.role, Figures: figures})
	}
	own := slices.IndexFunc(r.subjects, oneOf(leveeCache))
	if own < 0 {
		return out
	}
	first := r.metrics[0]
	for i, s := range out.Subjects {
		over, under := s.Figures[first.name].Median, out.Subjects[own].Figures[first.name].Median
		if first.moreIsBetter {
			over, under = under, over
		}
		if i != own && under > 0 && !r.once {
			out.Subjects[i].Lead = over / under
		}
	}
	for _, t := range r.targets {
		if v, ok := t.judge(out.Subjects[own], r.subjects, out.Subjects); ok {
			out.Targets = append(out.Targets, v)
		}
	}
	return out
}

// judge gives no verdict if none of the subjects to compare with took part.
func (t target) judge(own subjectReport, subjects []subject, reports []subjectReport) (verdict, bool) {
	v := verdict{Target: t.text, Metric: t.metric.name, Value: own.Figures[t.metric.name].Median, Bound: t.bound}
	if t.against != nil {
		var best float64
		for i, s := range subjects {
			theirs := reports[i].Figures[cmp.Or(t.theirs, t.metric).name].Median
			if t.against(s) && (v.Against == "" || (theirs > best) == t.metric.moreIsBetter) {
				best, v.Against = theirs, s.name
			}
		}
		if best == 0 {
			return v, false
		}
		v.Value /= best
	}
	v.Met = v.Value == t.bound || (v.Value > t.bound) == t.metric.moreIsBetter
	return v, true
}

func (r rowReport) print(w io.Writer) {
	fmt.Fprintf(w, "\n%s: %s\n", r.Name, r.Title)
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\t\t%s\t", strings.Join(r.Metrics, "\t"))
	if slices.ContainsFunc(r.Subjects, func(s subjectReport) bool { return s.Lead > 0 }) {
		fmt.Fprint(table, "levee's lead")
	}
	fmt.Fprintln(table)
	for _, s := range r.Subjects {
		fmt.Fprintf(table, "\t%s\t", s.Name)
		for _, m := range r.Metrics {
			fmt.Fprintf(table, "%s\t", s.Figures[m])
		}
		if s.Lead > 0 {
			fmt.Fprintf(table, "%s×", number(s.Lead))
		}
		fmt.Fprintln(table)
	}
	table.Flush()
	for _, v := range r.Targets {
		fmt.Fprintf(w, "   %s\n", v)
	}
}

// String gives the median, and half the range as a share of it.
func (f figure) String() string {
	if f.Rounds == nil {
		return "-"
	}
	if f.Min == f.Max {
		return number(f.Median)
	}
	if f.Median == 0 {
		return "0, up to " + number(f.Max)
	}
	return fmt.Sprintf("%s ±%.0f%%", number(f.Median), 50*(f.Max-f.Min)/f.Median)
}

func (v verdict) String() string {
	outcome, value := "NOT MET", number(v.Value)
	if v.Met {
		outcome = "met    "
	}
	if v.Against != "" {
		value += "× " + v.Against
	}
	return fmt.Sprintf("%s  %s (%s: %s)", outcome, v.Target, v.Metric, value)
}

// number prints at least three digits, and no exponent.
func number(v float64) string {
	if v == math.Trunc(v) {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'f', max(0, 2-int(math.Floor(math.Log10(math.Abs(v))))), 64)
}
