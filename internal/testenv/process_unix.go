//go:build unix

package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
)

func (p *process) freeze() error {
	p.frozen.Store(true)
	return p.Signal(syscall.SIGSTOP)
}

func (p *process) thaw() error {
	defer p.frozen.Store(false)
	return p.Signal(syscall.SIGCONT)
}

// dropRoot makes cmd run as nobody, in a directory of nobody's, if we are root.
func dropRoot(cmd *exec.Cmd) error {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return fmt.Errorf("%s will not run as root: %w", cmd.Path, err)
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	return os.Chown(cmd.Dir, uid, gid)
}
