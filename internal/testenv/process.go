package testenv

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
)

var errExited = errors.New("the process exited")

// A process is a running server.
type process struct {
	*os.Process
	exited chan struct{}
	frozen atomic.Bool
}

// launch starts cmd and waits until it prints ready, in any letter case. An
// open port would prove less: it could be another program's.
func launch(cmd *exec.Cmd, ready string) (*process, error) {
	log, err := os.Create(filepath.Join(cmd.Dir, "output.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)

	p := &process{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		started <- cmd.Start()
		_ = cmd.Wait() // servers end by being killed
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	p.Process = cmd.Process

	err = await(filepath.Base(cmd.Path)+" to start", func() error {
		gone := p.gone()
		output, err := os.ReadFile(log.Name())
		switch {
		case err != nil:
			return err
		case gone:
			return fmt.Errorf("%w:\n%s", errExited, output)
		case !bytes.Contains(bytes.ToLower(output), []byte(ready)):
			return fmt.Errorf("not ready:\n%s", output)
		}
		return nil
	})
	if err != nil {
		p.stop(os.Kill)
		return nil, err
	}
	return p, nil
}

func (p *process) gone() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// stop signals the process, if there is one, and waits for its end.
func (p *process) stop(signal os.Signal) {
	if p == nil {
		return
	}
	if p.Signal(signal) != nil {
		_ = p.Kill() // fails only if it has ended already
	}
	<-p.exited
}
