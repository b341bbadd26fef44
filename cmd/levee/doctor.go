package main

import (
	"context"

	"github.com/leveecache/levee/cmd/levee/internal/doctor"
)

type doctorCommand struct{ redisFlags }

func (*doctorCommand) Help() string {
	return `It checks the connection, scripts, ACL rights, each master, Pub/Sub, the eviction policy and the masters' clocks. Give it the service's own URL and prefix, so that it checks the service's rights. It writes only scratch keys under the prefix. The exit code is 1 if a check fails; a warning leaves it at 0.`
}

func (cmd *doctorCommand) Validate() error { return cmd.validate() }

func (cmd *doctorCommand) Run(ctx context.Context, c *console) error {
	report := doctor.Examine(ctx, cmd.target())
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := c.print(report); err != nil || report.OK {
		return err
	}
	return exitCode(exitFailure)
}
