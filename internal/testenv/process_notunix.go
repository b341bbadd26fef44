//go:build !unix

package testenv

import (
	"fmt"
	"os/exec"
)

var errNoSignals = fmt.Errorf("SIGSTOP is %w", ErrUnavailable)

func (*process) freeze() error { return errNoSignals }
func (*process) thaw() error   { return errNoSignals }

func dropRoot(*exec.Cmd) error { return nil }
