package versions

import (
	"errors"
	"net/rpc"
	"os"
	"os/exec"
	"sync"

	"github.com/leveecache/levee/internal/driver"
	"github.com/leveecache/levee/internal/fleettest"
)

// A Process is a running Program. It is safe for concurrent use, and ends with its parent.
type Process struct {
	client *rpc.Client
	kill   func()
}

// Start runs the Program, with loaders that read origin.
func (p Program) Start(origin *fleettest.Origin) (*Process, error) {
	server, err := serveOrigin(origin)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(p.path, server.listener.Addr().String())
	cmd.Stderr = os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err = errors.Join(inErr, outErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		server.close()
		return nil, err
	}
	return &Process{client: rpc.NewClient(driver.Pipes{Reader: stdout, WriteCloser: stdin}), kill: sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // fails only if it has ended already
		_ = cmd.Wait()
		server.close()
	})}, nil
}

// Kill ends the process without closing its instances.
func (p *Process) Kill() { p.kill() }

// Memory returns the bytes of the process's live heap and stacks.
func (p *Process) Memory() (bytes int64, err error) {
	err = p.client.Call("Service.Memory", driver.None{}, &bytes)
	return bytes, err
}

// An Instance is a levee client in a Process.
type Instance struct {
	client *rpc.Client
	id     driver.ID
}

// Open starts an instance.
func (p *Process) Open(config driver.Config) (Instance, error) {
	in := Instance{client: p.client}
	err := p.client.Call("Service.Open", config, &in.id)
	return in, err
}

// AddCaches makes more caches, in an instance that is not yet in use.
func (in Instance) AddCaches(names []string) error {
	return in.client.Call("Service.AddCaches", driver.MoreCaches{Instance: in.id, Names: names}, &driver.None{})
}

// Close stops the instance.
func (in Instance) Close() error { return in.client.Call("Service.Close", in.id, &driver.None{}) }

// Read returns a row for each key.
func (in Instance) Read(cache string, keys ...int64) (rows []driver.Row, err error) {
	err = in.client.Call("Service.Read", driver.Read{Instance: in.id, Cache: cache, Keys: keys}, &rows)
	return rows, err
}

// Write tells a cache, by the given method, that a row has changed.
func (in Instance) Write(cache string, method driver.Method, row fleettest.Row) error {
	return in.write(driver.Write{Cache: cache, Method: method, Row: driver.Row{ID: row.ID, Version: row.Version}})
}

// InvalidateTags invalidates any tags.
func (in Instance) InvalidateTags(cache string, tags []string) error {
	return in.write(driver.Write{Cache: cache, Method: driver.InvalidateTags, Tags: tags})
}

func (in Instance) write(w driver.Write) error {
	w.Instance = in.id
	return in.client.Call("Service.Write", w, &driver.None{})
}

// Stats returns the instance's state.
func (in Instance) Stats() (stats driver.Stats, err error) {
	err = in.client.Call("Service.Stats", in.id, &stats)
	return stats, err
}
