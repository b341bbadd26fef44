// Package doctor checks that a Redis deployment is fit for levee.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/leveecache/levee/cmd/levee/internal/server"
)

// A Status is the outcome of a Check.
type Status string

// The outcomes.
const (
	OK Status = "ok"
	// Warning says that levee works, but that trouble is likely.
	Warning Status = "warning"
	// Failed says that levee cannot use this Redis, or not all of it.
	Failed Status = "failed"
	// Unknown says that Redis would not tell.
	Unknown Status = "unknown"
)

// A Check is one finding.
type Check struct {
	Name string `json:"name"`
	// Node is set if the finding is about one master of a Cluster.
	Node   string `json:"node,omitempty"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// A Report is OK if none of its checks has failed.
type Report struct {
	OK     bool    `json:"ok"`
	Checks []Check `json:"checks"`
	// Complete is false if a failure kept later checks from running.
	Complete bool `json:"complete"`
}

// Examine runs the checks.
func Examine(ctx context.Context, target server.Target) Report {
	var r Report
	if r.add(access(ctx, target)...); !r.OK {
		return r
	}
	target.LeaveMark = true // to read as an instance does
	s, err := target.Open(ctx)
	if r.add(rights(err, target.Prefix)); !r.OK {
		return r
	}
	defer s.Close()
	if r.add(masters(s)...); !r.OK {
		return r
	}
	r.add(reads(s), pubSub(ctx, s, target))
	for _, node := range s.Status().Nodes {
		r.add(on(s, node, eviction(s.Ask(ctx, node, "INFO", "memory"))))
	}
	r.add(clocks(s.Status().Nodes))
	r.Complete = true
	return r
}

func (r *Report) add(checks ...Check) {
	r.Checks = append(r.Checks, checks...)
	r.OK = !slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Status == Failed })
}

// String returns a line for each check, and one for its fix.
func (r Report) String() string {
	var b strings.Builder
	const line = "%-8s %-11s %s\n"
	for _, c := range r.Checks {
		if c.Node != "" {
			c.Detail = c.Node + ": " + c.Detail
		}
		fmt.Fprintf(&b, line, c.Status, c.Name, c.Detail)
		if c.Fix != "" {
			fmt.Fprintf(&b, line, "", "", "Fix: "+c.Fix)
		}
	}
	if !r.Complete {
		b.WriteString("\nThe other checks need this fixed first.\n")
	}
	return b.String()
}
