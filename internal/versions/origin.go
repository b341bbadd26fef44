package versions

import (
	"context"
	"net"
	"net/rpc"
	"sync"

	"github.com/leveecache/levee/internal/driver"
	"github.com/leveecache/levee/internal/fleettest"
)

// An originServer lets one process load from an Origin.
type originServer struct {
	listener net.Listener
	cancel   context.CancelFunc
	serving  sync.WaitGroup
}

func serveOrigin(origin *fleettest.Origin) (*originServer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s, server := &originServer{listener: listener, cancel: cancel}, rpc.NewServer()
	if err := server.RegisterName("Origin", originService{ctx, origin}); err != nil {
		s.close()
		return nil, err
	}
	s.serving.Go(func() {
		if socket, err := listener.Accept(); err == nil {
			server.ServeConn(socket)
		}
	})
	return s, nil
}

// close cancels the loads that a hook holds, and waits for the process to hang up.
func (s *originServer) close() {
	s.cancel()
	s.listener.Close()
	s.serving.Wait()
}

type originService struct {
	ctx    context.Context
	origin *fleettest.Origin
}

func (s originService) Load(ids []int64, rows *map[int64]driver.Row) error {
	found, err := s.origin.LoadMany(s.ctx, ids)
	for id, row := range found {
		(*rows)[id] = driver.Row{ID: id, Version: row.Version}
	}
	return err
}

func (s originService) Keys(_ driver.None, ids *[]int64) error {
	for id := range s.origin.Keys(s.ctx) {
		*ids = append(*ids, id)
	}
	return nil
}
