package fleetbench

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// A Report is the result of [Compare].
type Report struct {
	RedisVersion string   `json:"-"`
	Runs         []Run    `json:"runs"`
	Targets      []Target `json:"targets"`
}

// A Run is one version at one size.
type Run struct {
	Version   string `json:"version"`
	Instances int    `json:"instances"`
	// BytesEach is the live heap and the stacks of an instance that has read each cache once.
	BytesEach int64 `json:"bytes_each"`
	Idle      Phase `json:"idle"`
	Writes    Phase `json:"writes,omitzero"`
	Restart   Phase `json:"restart,omitzero"`
	// Replaced is less than Instances if the restart fell so far behind that it was ended.
	Replaced int `json:"replaced"`
}

// A Phase is what Redis and the origin saw in one part of a run.
type Phase struct {
	Seconds float64 `json:"seconds"`
	// Commands includes those that scripts run.
	Commands float64 `json:"commands_per_second"`
	// CPU is Redis's processor time, as a share of one core.
	CPU      float64 `json:"cpu"`
	BytesIn  float64 `json:"bytes_in_per_second"`
	BytesOut float64 `json:"bytes_out_per_second"`
	// Loads are all of rows that Redis had.
	Loads int `json:"loads"`
	// Failures are reads that failed, and writes that were not confirmed.
	Failures int64 `json:"failures"`
	// Connections and Degraded instances are counted at the end of the phase.
	Connections int `json:"connections"`
	Degraded    int `json:"degraded"`
}

// A Target is met if its Value is at most its Bound.
type Target struct {
	Text string `json:"target"`
	// Value is nil if the run was too short to give one.
	Value *float64 `json:"value"`
	Bound float64  `json:"bound"`
}

func (t Target) String() string {
	if t.Value == nil {
		return fmt.Sprintf("UNKNOWN  %s: the phase was too short", t.Text)
	}
	verdict := "met"
	if *t.Value > t.Bound {
		verdict = "NOT MET"
	}
	return fmt.Sprintf("%-8s %s: %.3g×, at most %g×", verdict, t.Text, *t.Value, t.Bound)
}

// Print writes the report as tables.
func (r *Report) Print(out io.Writer) error {
	const kib = 1 << 10
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(w, "Each instance has %d caches with tags. Except when idle, each reads %d key a second.\n", caches, readsPerSecond)
	for _, phase := range []struct {
		title string
		of    func(Run) Phase
	}{
		{"Idle", func(r Run) Phase { return r.Idle }},
		{fmt.Sprintf("With %d writes a second, half of keys and half of tags", writesPerSecond), func(r Run) Phase { return r.Writes }},
		{"Through a rolling restart of all instances", func(r Run) Phase { return r.Restart }},
	} {
		if phase.of(r.Runs[0]) == (Phase{}) {
			continue
		}
		fmt.Fprintf(w, "\n%s\ninstances\tversion\tseconds\tcommands/s\tRedis CPU\tKiB/s in\tKiB/s out\tconnections\tloads\tfailures\tdegraded\t\n", phase.title)
		for _, run := range r.Runs {
			p := phase.of(run)
			fmt.Fprintf(w, "%d\t%s\t%.1f\t%.0f\t%.2f%%\t%.0f\t%.0f\t%d\t%d\t%d\t%d\t\n", run.Instances, run.Version,
				p.Seconds, p.Commands, 100*p.CPU, p.BytesIn/kib, p.BytesOut/kib, p.Connections, p.Loads, p.Failures, p.Degraded)
		}
	}
	for _, run := range r.Runs {
		if run.Restart != (Phase{}) && run.Replaced < run.Instances {
			fmt.Fprintf(w, "The restart of %s fell behind, and was ended after %d of %d instances.\n", run.Version, run.Replaced, run.Instances)
		}
	}
	fmt.Fprint(w, "\nMemory\ninstances\tversion\tKiB each\t\n")
	for _, run := range r.Runs {
		fmt.Fprintf(w, "%d\t%s\t%d\t\n", run.Instances, run.Version, run.BytesEach/kib)
	}
	fmt.Fprintln(w)
	for _, target := range r.Targets {
		fmt.Fprintln(w, target)
	}
	return w.Flush()
}
