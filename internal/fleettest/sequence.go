package fleettest

import (
	"context"
	"iter"
)

// Sequence yields the ids from first up to end, without holding them in memory.
func Sequence(first, end int64) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		for id := first; id < end && yield(id, nil); id++ {
		}
	}
}

// SequenceIDs returns the ids from first up to end.
func SequenceIDs(first, end int64) (ids []int64) {
	for id := range Sequence(first, end) {
		ids = append(ids, id)
	}
	return ids
}

// Squares is a loader of an endless table that takes no memory.
func Squares(_ context.Context, ids []int64) (map[int64]int64, error) {
	rows := make(map[int64]int64, len(ids))
	for _, id := range ids {
		rows[id] = id * id
	}
	return rows, nil
}
