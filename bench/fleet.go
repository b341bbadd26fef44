package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/leveecache/levee/bench/internal/fleetbench"
)

func (c *config) runFleet(ctx context.Context, stdout io.Writer) error {
	const instances = 100
	result, err := fleetbench.Compare(ctx, fleetbench.Plan{Instances: c.size(instances), Phase: c.phase, IdleOnly: c.idleOnly})
	if err != nil {
		return err
	}
	if c.json {
		return json.NewEncoder(stdout).Encode(report{Machine: machine(result.RedisVersion), Fleet: result})
	}
	fmt.Fprintln(stdout, machine(result.RedisVersion))
	return result.Print(stdout)
}
