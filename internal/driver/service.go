package driver

import (
	"context"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"runtime"
	"sync"
)

// Serve answers calls on standard input and output until the input ends. Loaders
// call the origin at the given address.
func Serve(originAddr string) error {
	origin, err := rpc.Dial("tcp", originAddr)
	if err != nil {
		return err
	}
	server := rpc.NewServer()
	if err := server.Register(&Service{origin: remoteOrigin{origin}, instances: map[ID]*instance{}}); err != nil {
		return err
	}
	server.ServeConn(Pipes{Reader: os.Stdin, WriteCloser: os.Stdout})
	return nil
}

// Pipes are the two directions between a process and its parent.
type Pipes struct {
	io.Reader
	io.WriteCloser
}

// A Service holds the instances of a process. Its methods have the form that net/rpc asks for.
type Service struct {
	origin remoteOrigin

	mu        sync.Mutex
	instances map[ID]*instance
	last      ID
}

// Open starts an instance.
func (s *Service) Open(config Config, id *ID) error {
	in, err := openInstance(config, s.origin)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	*id, s.instances[s.last] = s.last, in
	return nil
}

// AddCaches makes more caches.
func (s *Service) AddCaches(more MoreCaches, _ *None) error {
	in, err := s.find(more.Instance)
	if err != nil {
		return err
	}
	return in.addCaches(more.Names)
}

// Close stops an instance.
func (s *Service) Close(id ID, _ *None) error {
	in, err := s.find(id)
	if err != nil {
		return err
	}
	s.mu.Lock()
	delete(s.instances, id)
	s.mu.Unlock()
	return in.client.Close()
}

// Read replies with a row for each key.
func (s *Service) Read(r Read, rows *[]Row) error {
	in, err := s.find(r.Instance)
	if err == nil {
		*rows, err = in.read(context.Background(), r)
	}
	return err
}

// Write makes a write, and fails if it is not confirmed.
func (s *Service) Write(w Write, _ *None) error {
	in, err := s.find(w.Instance)
	if err != nil {
		return err
	}
	return in.write(context.Background(), w)
}

// Stats replies with the state of an instance.
func (s *Service) Stats(id ID, stats *Stats) error {
	in, err := s.find(id)
	if err == nil {
		*stats = in.stats()
	}
	return err
}

// Memory replies with the bytes of the process's live heap and stacks.
func (s *Service) Memory(_ None, bytes *int64) error {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	*bytes = int64(stats.HeapAlloc + stats.StackInuse)
	return nil
}

func (s *Service) find(id ID) (*instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in, ok := s.instances[id]; ok {
		return in, nil
	}
	return nil, fmt.Errorf("there is no instance %d", id)
}
