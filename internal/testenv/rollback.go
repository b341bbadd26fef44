package testenv

import (
	"cmp"
	"errors"
	"fmt"
)

// A Rollback makes a master lose every write since the call that returned it. It
// returns once the deployment serves again, and fails if nothing was lost.
type Rollback func() error

// PrepareRestart saves a snapshot. Its Rollback kills the server and restarts it.
func (r *Redis) PrepareRestart() (Rollback, error) {
	if _, err := r.Do("SAVE"); err != nil {
		return nil, err
	}
	return r.verified("", func() (*Redis, error) { return r, r.RestartFromSave() })
}

// PrepareRestart is [Redis.PrepareRestart] for the master of key.
func (c *Cluster) PrepareRestart(key string) (Rollback, error) {
	master, err := c.MasterOf(key)
	if err != nil {
		return nil, err
	}
	if _, err := master.Do("SAVE"); err != nil {
		return nil, err
	}
	return master.verified(key, func() (*Redis, error) {
		if err := master.RestartFromSave(); err != nil {
			return nil, err
		}
		return master, c.WaitHealthy()
	})
}

// PrepareFailover stops replication. Its Rollback kills the master, and waits
// until the replica has taken over.
func (s *Sentinel) PrepareFailover() (Rollback, error) {
	if err := s.restartKilled(s.WaitHealthy); err != nil {
		return nil, err
	}
	master, err := s.Master()
	if err != nil {
		return nil, err
	}
	return s.prepareFailover(master, "", func() (*Redis, error) {
		// Sentinel never promotes a replica that was cut off 15 s before its master died, as
		// it can be in a slow test. Following the master anew makes it forget that time.
		replica := s.running()[0]
		for _, leader := range [][2]string{{"NO", "ONE"}, {loopback, master.port.number}} {
			if _, err := replica.Do("REPLICAOF", leader[0], leader[1]); err != nil {
				return nil, err
			}
		}
		return s.WaitFailover()
	})
}

// PrepareFailover is [Sentinel.PrepareFailover] for the master of key.
func (c *Cluster) PrepareFailover(key string) (Rollback, error) {
	if err := c.restartKilled(c.WaitHealthy); err != nil {
		return nil, err
	}
	master, err := c.MasterOf(key)
	if err != nil {
		return nil, err
	}
	return c.prepareFailover(master, key, func() (*Redis, error) { return c.WaitFailover(key) })
}

// restartKilled makes a deployment that has failed over ready to do so again.
func (g *group) restartKilled(waitHealthy func() error) error {
	for _, n := range g.nodes {
		if !n.running() {
			if err := n.Restart(); err != nil {
				return err
			}
			return waitHealthy()
		}
	}
	return nil
}

func (g *group) prepareFailover(master *Redis, key string, waitFailover func() (*Redis, error)) (Rollback, error) {
	replica, err := g.SyncedReplica(master)
	if err != nil {
		return nil, err
	}
	// A frozen replica would find the writes in its socket. This one cannot log in again.
	if _, err := replica.Do("CONFIG", "SET", "masterauth", "wrong"); err != nil {
		return nil, err
	}
	if _, err := replica.Do("CLIENT", "KILL", "TYPE", "master"); err != nil {
		return nil, err
	}
	return master.verified(key, func() (*Redis, error) {
		master.Kill()
		if _, err := replica.Do("CONFIG", "SET", "masterauth", adminUser); err != nil {
			return nil, err
		}
		return waitFailover()
	})
}

// SyncedReplica returns the replica of master, once it has every write made so far.
func (g *group) SyncedReplica(master *Redis) (replica *Redis, err error) {
	written, err := master.Count("replication", "master_repl_offset")
	if err != nil {
		return nil, err
	}
	err = await("a replica to catch up", func() error {
		for _, replica = range g.running() {
			if port, _ := replica.Info("replication", "master_port"); port == master.port.number {
				read, err := replica.Count("replication", "slave_repl_offset")
				if err == nil && read < written {
					err = fmt.Errorf("it is at %d of %d", read, written)
				}
				return errors.Join(err, replica.inStep())
			}
		}
		return fmt.Errorf("%s has none", master.Addr())
	})
	return replica, err
}

// verified writes a marker in the slot of key, and has the Rollback check that it is gone.
func (r *Redis) verified(key string, rollBack func() (master *Redis, err error)) (Rollback, error) {
	marker := "{" + cmp.Or(key, "testenv") + "}rollback"
	_, err := r.Do("SET", marker, "1")
	return func() error {
		master, err := rollBack()
		if err != nil {
			return err
		}
		return master.expect("0", "EXISTS", marker)
	}, err
}
