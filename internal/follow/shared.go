package follow

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/leveecache/levee/internal/store"
)

// progressLife is how long Redis keeps the position of a follower that has stopped.
// Few databases keep their log for longer.
const progressLife = 30 * 24 * time.Hour

var (
	errLeaseLost = errors.New("another instance has taken over")
	errRewritten = errors.New("the position in Redis has changed, as after a failover")
)

// progress is how far following has come.
type progress struct {
	position Position
	caughtUp time.Time
}

func (p progress) String() string {
	if p.position == "" {
		return ""
	}
	return strconv.FormatInt(max(0, p.caughtUp.UnixMilli()), 10) + " " + string(p.position)
}

// parseProgress takes a text that it cannot read for no progress.
func parseProgress(text string) (p progress) {
	digits, position, _ := strings.Cut(text, " ")
	milliseconds, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return p
	}
	if p.position = Position(position); milliseconds > 0 {
		p.caughtUp = time.UnixMilli(milliseconds)
	}
	return p
}

// shared is what the instances that follow one database by the same rules have in common.
type shared interface {
	// hold takes or renews the lease of the one that works, and reports whether this
	// instance has it. Invalidating twice is harmless, so the lease only saves work.
	hold() (bool, error)
	release()
	// load also reports whether another instance has the lease.
	load() (_ progress, taken bool, _ error)
	// save fails if the progress is not what this instance last loaded or saved.
	save(progress) error
}

// inRedis is shared by a fleet. Those who wait for their turn cost Redis one MGET at a
// time, and the database nothing.
type inRedis struct {
	store              *store.Store
	leaseKey, stateKey string
	id                 string
	known              string // the value of stateKey
}

// newInRedis names its keys after the rules too. A position says nothing about the
// tables of other rules, and an instance that has those must not wait for its turn.
func newInRedis(s *store.Store, name, database string, rules *Rules) *inRedis {
	key := fmt.Sprintf("%s:#follow:{%s:%016x}", s.Prefix, name, xxh3.HashStringSeed(database, rules.hash))
	return &inRedis{store: s, leaseKey: key + ":lease", stateKey: key, id: rand.Text()}
}

func (r *inRedis) hold() (bool, error) {
	op, err := r.store.DoOne(store.Swap(r.leaseKey, r.id, r.id, store.LeaseLife))
	return op.Result() == store.Done, err
}

func (r *inRedis) release() {
	_, _ = r.store.DoOne(store.Swap(r.leaseKey, r.id, "", 0)) // or else it runs out
}

func (r *inRedis) load() (_ progress, taken bool, _ error) {
	ops := []store.Op{store.Read(r.stateKey), store.Read(r.leaseKey)}
	err := r.store.Do(ops)
	r.known = ops[0].Raw()
	return parseProgress(r.known), ops[1].Raw() != "" && ops[1].Raw() != r.id, err
}

func (r *inRedis) save(p progress) error {
	op, err := r.store.DoOne(store.Swap(r.stateKey, r.known, p.String(), progressLife))
	switch {
	case err != nil:
		return fmt.Errorf("saving the position: %w", err)
	case op.Result() != store.Done:
		return errRewritten
	}
	r.known = p.String()
	return nil
}

// inMemory is that of an instance without Redis, which follows for itself.
type inMemory struct{ progress progress }

func (*inMemory) hold() (bool, error) { return true, nil }

func (*inMemory) release() {}

func (m *inMemory) load() (progress, bool, error) { return m.progress, false, nil }

func (m *inMemory) save(p progress) error {
	m.progress = p
	return nil
}
