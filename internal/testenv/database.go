package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A database is what the SQL servers have in common. They are set up through
// their own programs, so this package compiles no driver.
type database struct {
	dir     string
	port    port
	process *process
}

func (d *database) prepare() (err error) {
	if d.dir, err = os.MkdirTemp("", "levee-db-"); err != nil {
		return err
	}
	d.port, err = reservePort()
	return err
}

func (d *database) data() string { return filepath.Join(d.dir, "data") }

// command prepares a program to run in the server's directory, not as root.
func (d *database) command(program string, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = d.dir
	return cmd, dropRoot(cmd)
}

func (d *database) run(program string, args ...string) (string, error) {
	cmd, err := d.command(program, args...)
	if err != nil {
		return "", err
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w:\n%s%s", filepath.Base(program), err, output, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}

func (d *database) serve(ready, program string, args ...string) error {
	cmd, err := d.command(program, args...)
	if err == nil {
		d.process, err = launch(cmd, ready)
	}
	return err
}

func (d *database) close(signal os.Signal) {
	d.process.stop(signal)
	d.port.release()
	os.RemoveAll(d.dir)
}

// Addr returns the server's host and port.
func (d *database) Addr() string { return d.port.addr() }
