package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee/internal/tasks"
)

const (
	// sentinelPoll is how often each Sentinel is asked for the master. Events can
	// be missed, and a replaced master goes on taking writes for seconds, so
	// neither they nor errors would reveal every failover.
	sentinelPoll = 250 * time.Millisecond
	// peersEvery is the number of polls for each that asks for the other Sentinels.
	peersEvery = 8
)

// A view is one Sentinel's idea of the master. The higher epoch is the newer.
type view struct {
	master string
	epoch  int64
}

// sentinels tells a plain go-redis client where to dial. go-redis's failover
// client would do that too, but it writes to stderr at each start and each failed
// lookup, hides why a Sentinel refused, and leaves subscribers on the old master.
type sentinels struct {
	*client
	cfg    *config
	seeds  []*redis.Client
	server *redis.Client

	mu     sync.Mutex
	master string
	views  map[string]view // by polled Sentinel; zero while it does not answer
}

func newSentinels(c *client, cfg *config) *sentinels {
	s := &sentinels{client: c, cfg: cfg, views: map[string]view{}}
	for _, addr := range cfg.seeds {
		s.seeds = append(s.seeds, c.dialer.newClient(addr, cfg.sentinel, nil))
		s.views[addr] = view{}
	}
	s.server = c.dialer.newClient(cfg.masterSet, cfg.data, s.masterAddr)
	c.built = append([]*redis.Client{s.server}, s.seeds...)
	return s
}

func (s *sentinels) identify(ctx context.Context) (*deployment, error) {
	v, err := firstAnswer(ctx, s.client, s.seeds, func(ctx context.Context, seed *redis.Client) (view, error) {
		v, err := s.askMaster(ctx, seed)
		if err != nil {
			err = s.dialer.diagnose(ctx, seed, err)
		}
		return v, err
	})
	if err != nil {
		return nil, fmt.Errorf("asking Sentinel for %q: %w", s.cfg.masterSet, err)
	}
	s.master = v.master
	for _, seed := range s.seeds {
		s.spawn(func() { s.poll(seed, true) })
	}
	return &deployment{server: s.server}, nil
}

func (s *sentinels) masterAddr() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.master
}

// poll follows one Sentinel. One that is no seed is dropped when it fails, until
// a peer names it again.
func (s *sentinels) poll(sentinel *redis.Client, seed bool) {
	defer sentinel.Close()
	addr := sentinel.Options().Addr
	for i := 0; ; i++ {
		v, err := s.askMaster(s.ctx, sentinel)
		s.record(addr, v)
		if err == nil && i%peersEvery == 0 {
			s.pollPeers(sentinel)
		}
		if err != nil && !seed || !tasks.Sleep(s.ctx, sentinelPoll) {
			break
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.views, addr)
}

// askMaster reads the epoch before the address, so that a new epoch is never paired
// with an old master.
func (s *sentinels) askMaster(ctx context.Context, sentinel *redis.Client) (view, error) {
	replies := s.send(ctx, sentinel, []Command{
		{Args: []string{"SENTINEL", "MASTER", s.cfg.masterSet}},
		{Args: []string{"SENTINEL", "GET-MASTER-ADDR-BY-NAME", s.cfg.masterSet}},
	})
	if err := cmp.Or(replies[0].Err, replies[1].Err); err != nil {
		return view{}, err
	}
	state, hostPort := replies[0].Values, replies[1].Values
	if i := slices.Index(state, "config-epoch") + 1; i > 0 && i < len(state) && len(hostPort) == 2 {
		if epoch, err := strconv.ParseInt(state[i], 10, 64); err == nil {
			return view{net.JoinHostPort(hostPort[0], hostPort[1]), epoch}, nil
		}
	}
	return view{}, errors.New("malformed reply from a Sentinel")
}

// pollPeers starts to poll the live Sentinels that are not polled yet.
func (s *sentinels) pollPeers(sentinel *redis.Client) {
	peers := redis.NewMapStringStringSliceCmd(s.ctx, "SENTINEL", "SENTINELS", s.cfg.masterSet)
	_ = sentinel.Process(s.ctx, peers) // without this right, the seeds will do
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, peer := range peers.Val() {
		addr := net.JoinHostPort(peer["ip"], peer["port"])
		if _, polled := s.views[addr]; !polled && !strings.Contains(peer["flags"], "down") {
			s.views[addr] = view{}
			s.spawn(func() { s.poll(s.dialer.newClient(addr, s.cfg.sentinel, nil), false) })
		}
	}
}

// record notes a Sentinel's view, and follows the newest of all views.
func (s *sentinels) record(addr string, v view) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.views[addr] = v
	newest := view{s.master, -1}
	for _, v := range s.views {
		if v.master != "" && (v.epoch > newest.epoch || v.epoch == newest.epoch && v.master == s.master) {
			newest = v
		}
	}
	s.master = newest.master
	// Each time, since a dial may have been under way when the master changed.
	s.dialer.disconnectOthers(s.cfg.masterSet, s.master)
}
