package testenv

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/leveecache/levee/internal/conn"
)

// A Migration is a slot on its way from one master to another.
type Migration struct {
	// From and To are the two masters.
	From, To *Redis

	cluster *Cluster
	slot    string
}

// Reshard moves the slot of each key, with its data, to another master.
func (c *Cluster) Reshard(keys ...string) error {
	for _, key := range keys {
		m, err := c.BeginMigration(key)
		if err != nil {
			return err
		}
		if err := m.Finish(); err != nil {
			return err
		}
	}
	return nil
}

// BeginMigration starts to move the slot of key to another master. Until
// Finish, the old master answers ASK for keys that it does not hold, and
// TRYAGAIN to a command of whose keys it holds only some.
func (c *Cluster) BeginMigration(key string) (*Migration, error) {
	from, err := c.MasterOf(key)
	if err != nil {
		return nil, err
	}
	masters, err := c.Masters()
	if err != nil {
		return nil, err
	}
	if len(masters) < 2 {
		return nil, errors.New("no other master is running")
	}
	to := masters[(slices.Index(masters, from)+1)%len(masters)]
	m := &Migration{From: from, To: to, cluster: c, slot: strconv.Itoa(conn.Slot(key))}
	if _, err := to.Do("CLUSTER", "SETSLOT", m.slot, "IMPORTING", c.ids[from]); err != nil {
		return nil, err
	}
	_, err = from.Do("CLUSTER", "SETSLOT", m.slot, "MIGRATING", c.ids[to])
	return m, err
}

// Move carries some keys of the slot over.
func (m *Migration) Move(keys ...string) error {
	migrate := []string{"MIGRATE", loopback, m.To.port.number, "", "0", "10000", "REPLACE", "AUTH2", adminUser, adminUser, "KEYS"}
	_, err := m.From.Do(append(migrate, keys...)...)
	return err
}

// Finish moves the remaining keys, and gives the slot to its new master. It returns
// once the nodes agree.
func (m *Migration) Finish() error {
	for {
		keys, err := m.From.List("CLUSTER", "GETKEYSINSLOT", m.slot, "1000")
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			break
		}
		if err := m.Move(keys...); err != nil {
			return err
		}
	}
	masters, err := m.cluster.Masters()
	if err != nil {
		return err
	}
	// The new owner must know first, or the two would redirect to each other.
	for _, n := range append([]*Redis{m.To}, masters...) {
		if _, err := n.Do("CLUSTER", "SETSLOT", m.slot, "NODE", m.cluster.ids[m.To]); err != nil {
			return err
		}
	}
	return m.cluster.WaitAgreed()
}

// WaitAgreed waits until every node has the same slots and epoch for each master,
// and no two epochs are equal. If a slot moves before that, an older claim to it
// can win, and two masters then redirect to each other for good.
func (c *Cluster) WaitAgreed() error {
	return await("the nodes to agree", func() error {
		tables, err := c.DoAll("CLUSTER", "NODES")
		for i, table := range tables {
			var claims []string
			epochs := map[string]bool{}
			for line := range strings.Lines(table) {
				line, _, _ = strings.Cut(line, "[") // only its two ends know of a migration
				if fields := strings.Fields(line); len(fields) > 8 {
					claims, epochs[fields[6]] = append(claims, fmt.Sprint(fields[0], fields[6], fields[8:])), true
				}
			}
			slices.Sort(claims)
			if tables[i] = strings.Join(claims, "\n"); tables[i] != tables[0] || len(epochs) != len(claims) {
				return fmt.Errorf("one sees\n%s\nand another\n%s", tables[0], tables[i])
			}
		}
		return err
	})
}
