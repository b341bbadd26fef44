// Package versions builds package driver against the working tree and against the
// last release, and runs it. The release's source comes from the repository's history.
package versions

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/leveecache/levee/internal/testenv"
)

// Release is the commit of the last release.
const Release = "3d214a3"

const (
	driverDir  = "internal/driver"
	driverMain = "./" + driverDir + "/leveedriver"
	// plainBuild keeps flags such as -race out of programs that are measured.
	plainBuild = "GOFLAGS="
)

// A Program is the driver, built against one version of levee.
type Program struct {
	// Version is Release or "current".
	Version string
	path    string
}

// Programs are the two builds of the driver.
type Programs struct {
	Current, Released Program
	dir               string
}

// Build makes both programs. The working directory must be in a clone that has the
// commit Release; if it is not, the error wraps [testenv.ErrUnavailable].
func Build() (*Programs, error) {
	out, err := run("", nil, "git", "rev-parse", "--show-toplevel")
	root := strings.TrimSpace(string(out))
	var source []byte
	if err == nil {
		source, err = run(root, nil, "git", "archive", "--format=zip", Release)
	}
	if err != nil {
		return nil, fmt.Errorf("the source of %s is %w: it needs git and a clone with the whole history: %w", Release, testenv.ErrUnavailable, err)
	}
	dir, err := os.MkdirTemp("", "levee-versions-")
	if err != nil {
		return nil, err
	}
	p := &Programs{
		Current:  Program{"current", filepath.Join(dir, "current.exe")},
		Released: Program{Release, filepath.Join(dir, "released.exe")},
		dir:      dir,
	}
	_, err = run(root, []string{plainBuild}, "go", "build", "-buildvcs=false", "-o", p.Current.path, driverMain)
	if err = errors.Join(err, p.buildReleased(root, source)); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Programs) buildReleased(root string, source []byte) error {
	archive, err := zip.NewReader(bytes.NewReader(source), int64(len(source)))
	if err != nil {
		return err
	}
	tree := filepath.Join(p.dir, "source")
	if err := os.CopyFS(tree, archive); err != nil {
		return err
	}
	if err := os.CopyFS(filepath.Join(tree, driverDir), os.DirFS(filepath.Join(root, driverDir))); err != nil {
		return err
	}
	// Without -trimpath, each new directory would miss the build cache.
	_, err = run(tree, []string{plainBuild, "GOWORK=off"}, "go", "build", "-buildvcs=false", "-trimpath", "-o", p.Released.path, driverMain)
	return err
}

// Close removes the programs.
func (p *Programs) Close() { os.RemoveAll(p.dir) }

func run(dir string, env []string, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", program, args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
