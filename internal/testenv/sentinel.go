package testenv

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// MasterSet is the name under which a [Sentinel] deployment knows its master.
const MasterSet = "levee"

const sentinelCount = 3

// Sentinel is a master, its replica, and three sentinels that fail over once
// the master has been silent for 1.5 s.
type Sentinel struct {
	group
	sentinels group
}

// NewSentinel is [StartSentinel] for a test.
func NewSentinel(tb testing.TB, opts RedisOptions) *Sentinel {
	tb.Helper()
	s, err := StartSentinel(opts)
	return own(tb, s, err)
}

// StartSentinel starts a deployment that is ready to fail over. Config applies
// to the master and the replica, as does CertifyOnly, and Password and TLS to the
// sentinels as well.
func StartSentinel(opts RedisOptions) (*Sentinel, error) {
	if opts.Unix {
		return nil, errors.New("a Sentinel deployment does not take Unix")
	}
	s := &Sentinel{}
	if err := s.start(opts); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sentinel) start(opts RedisOptions) error {
	master, err := s.add(&Redis{opts: opts})
	if err != nil {
		return err
	}
	replica, err := s.add(&Redis{opts: opts})
	if err != nil {
		return err
	}
	if err := replica.ReplicaOf(master); err != nil {
		return err
	}
	config := []string{
		fmt.Sprintf("sentinel monitor %s %s %s 2", MasterSet, loopback, master.port.number),
		"sentinel down-after-milliseconds " + MasterSet + " 1500",
		"sentinel failover-timeout " + MasterSet + " 3000",
		"sentinel auth-user " + MasterSet + " " + adminUser,
		"sentinel auth-pass " + MasterSet + " " + adminUser,
	}
	for range sentinelCount {
		if _, err := s.sentinels.add(&Redis{sentinel: true, opts: RedisOptions{Password: opts.Password, TLS: opts.TLS, Config: config}}); err != nil {
			return err
		}
	}

	// Sentinels meet through their announcements. Those are hurried only at
	// first, since their period also sets how long a replaced master goes on
	// taking writes, and tests should meet that as it is in production.
	if err := s.setPeriods("publish-period", "50", "info-period", "200", "ping-period", "200", "tilt-period", "1000"); err != nil {
		return err
	}
	if err := s.WaitHealthy(); err != nil {
		return err
	}
	return s.setPeriods("publish-period", "2000")
}

// setPeriods does nothing on Redis 6, whose periods are fixed.
func (s *Sentinel) setPeriods(periods ...string) error {
	if isRedis6() {
		return nil
	}
	args := append([]string{"SENTINEL", "DEBUG"}, periods...)
	for _, n := range s.sentinels.nodes {
		if _, err := n.Do(args...); err != nil {
			return err
		}
	}
	return nil
}

// URL returns a URL that names all sentinels.
func (s *Sentinel) URL() string {
	query := url.Values{"master_set": {MasterSet}}
	for _, n := range s.sentinels.nodes[1:] {
		query.Add("addr", n.Addr())
	}
	return s.sentinels.nodes[0].URL() + "?" + query.Encode()
}

// Sentinels returns the sentinel processes.
func (s *Sentinel) Sentinels() []*Redis { return s.sentinels.Nodes() }

// Close stops every process.
func (s *Sentinel) Close() {
	s.sentinels.close()
	s.close()
}

// Master returns the master that all running sentinels name, once they agree.
func (s *Sentinel) Master() (*Redis, error) {
	return s.awaitMaster(func(*Redis) bool { return true })
}

func (s *Sentinel) awaitMaster(wanted func(*Redis) bool) (master *Redis, err error) {
	err = await("the sentinels to name the master", func() error {
		var ports []string
		for _, n := range s.sentinels.running() {
			addr, err := n.List("SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterSet)
			if err != nil {
				return err
			}
			ports = append(ports, addr[len(addr)-1])
		}
		ports = slices.Compact(ports)
		for _, master = range s.nodes {
			if slices.Equal(ports, []string{master.port.number}) && wanted(master) {
				return nil
			}
		}
		return fmt.Errorf("they name the ports %v", ports)
	})
	return master, err
}

// Do runs a command on the master.
func (s *Sentinel) Do(args ...string) (string, error) {
	master, err := s.Master()
	if err != nil {
		return "", err
	}
	return master.Do(args...)
}

// Failover promotes the replica while the master lives, and returns it. The
// old master takes writes for some seconds more, and loses them.
func (s *Sentinel) Failover() (*Redis, error) {
	old, err := s.Master()
	if err != nil {
		return nil, err
	}
	err = await("a failover to begin", func() error {
		return s.sentinels.running()[0].expect("OK", "SENTINEL", "FAILOVER", MasterSet)
	})
	if err != nil {
		return nil, err
	}
	return s.awaitMaster(func(master *Redis) bool { return master != old })
}

// WaitFailover waits until the sentinels name a running master. Call it after
// killing or freezing the old one.
func (s *Sentinel) WaitFailover() (*Redis, error) { return s.awaitMaster((*Redis).running) }

// WaitHealthy makes the other node a replica of the master, without waiting
// for the sentinels to do so, and waits until they could fail over again.
func (s *Sentinel) WaitHealthy() error {
	master, err := s.Master()
	if err != nil {
		return err
	}
	replica := s.nodes[1-slices.Index(s.nodes, master)]
	if err := replica.ReplicaOf(master); err != nil {
		return err
	}
	return await("the sentinels to know each other and the replica", func() error {
		for _, n := range s.sentinels.nodes {
			peers, err := n.Do("SENTINEL", "SENTINELS", MasterSet)
			if err != nil {
				return err
			}
			if strings.Count(peers, "flags\nsentinel\n") != sentinelCount-1 {
				return fmt.Errorf("%s knows:\n%s", n.Addr(), peers)
			}
			for _, want := range []string{"name\n" + replica.Addr(), "flags\nslave\n", "master-link-status\nok"} {
				if err := n.expect(want, "SENTINEL", "REPLICAS", MasterSet); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
