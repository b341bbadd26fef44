package store

import (
	"context"
	"fmt"
	"time"
)

// sweepClaimLife outlasts the time that the fleet takes to hear of an epoch.
const sweepClaimLife = time.Minute

// Sweep deletes the entries of a cache that are older than an epoch. It is for
// entries that Redis would never expire. Of the instances that call it for one
// epoch, the first does the work.
func (s *Store) Sweep(ctx context.Context, names Names, epoch uint64) error {
	claim := fmt.Sprintf("%s#sweep:%d", names.Base, epoch)
	_, take := s.Take(claim, Entry{})
	if op, err := s.DoOne(take); op.Result() != Done {
		return err
	}
	s.Send(Put(claim, "taken", sweepClaimLife))
	for keys, err := range s.Scan(names.Entries) {
		if err == nil {
			err = s.deleteOlder(keys, epoch)
		}
		if err != nil || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

func (s *Store) deleteOlder(keys []string, epoch uint64) error {
	reads := make([]Op, len(keys))
	for i, key := range keys {
		reads[i] = Read(key)
	}
	if err := s.Do(reads); err != nil {
		return err
	}
	var deletes []Op
	now := s.Clock.Now()
	for i, key := range keys {
		entry := reads[i].Entry()
		if entry.Readable() && entry.LatestStamp(now).Epoch < epoch && entry.Holder(now) == "" {
			deletes = append(deletes, finish(key, entry.raw[:headLease], "", "delete"))
		}
	}
	return s.Do(deletes)
}
