package demo

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/mitchellh/go-wordwrap"

	"github.com/leveecache/levee/cmd/levee/internal/stage"
)

const width = 80

// Legend explains the columns of a Result.
const Legend = `  queries   what reached the database, and the keys that it was asked for
  peak      the most queries at once, running or waiting for a connection
  p50, p99  how long callers waited
  stale     answers older than the row
`

// Paragraph wraps text to the width of the tables.
func Paragraph(text string) string { return wordwrap.WrapString(text, width) + "\n" }

// String returns the incident's story and table.
func (r Result) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s (%s)\n%s\n", strings.ToUpper(r.Title), r.Name, Paragraph(r.Story))
	if r.Skipped != "" {
		return b.String() + Paragraph("Skipped: "+r.Skipped+". It needs a single Redis without TLS.")
	}
	const line = "  %-25s%7s %6s %6s %8s %8s %6s %6s\n"
	fmt.Fprintf(&b, line, "", "queries", "keys", "peak", "p50", "p99", "stale", "errors")
	for _, row := range r.Rows {
		fmt.Fprintf(&b, line, row.Cache, count(row.Queries), count(row.Keys), count(row.Peak),
			wait(row.P50), wait(row.P99), count(row.Stale), count(row.Errors))
	}
	return b.String()
}

// String returns the replay's figures, one a line.
func (r Replay) String() string {
	var b strings.Builder
	b.WriteString(Paragraph(fmt.Sprintf("%d callers replayed the trace through levee in %.1f s.", traceCallers, r.Seconds)) + "\n")
	for _, figure := range [][2]string{
		{"requests", count(r.Requests)},
		{"distinct keys", count(r.Distinct)},
		{"keys loaded", count(r.Keys)},
		{"most loads of any key", count(r.MostLoads)},
		{"queries", count(r.Queries)},
		{"peak queries at once", count(r.Peak)},
		{"p50 wait", wait(r.P50)},
		{"p99 wait", wait(r.P99)},
		{"errors", count(r.Errors)},
		{"wrong answers", count(r.Wrong)},
	} {
		fmt.Fprintf(&b, "  %-22s %10s\n", figure[0], figure[1])
	}
	return b.String()
}

func count(n int) string { return humanize.Comma(int64(n)) }

func wait(ms stage.Milliseconds) string {
	switch {
	case ms < 0.1:
		return "<0.1 ms"
	case ms < 10:
		return fmt.Sprintf("%.1f ms", ms)
	}
	return fmt.Sprintf("%.0f ms", ms)
}
