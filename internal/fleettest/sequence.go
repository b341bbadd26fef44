package fleettest

import (
	"context"
	"iter"
	"strconv"
)

// Stream yields ids without error.
func Stream(ids ...int64) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		for _, id := range ids {
			if !yield(id, nil) {
				return
			}
		}
	}
}

// Sequence yields the ids from first up to end, without holding them in memory.
func Sequence(first, end int64) iter.Seq2[int64, error] {
	return sequenceOf(first, end, func(id int64) int64 { return id })
}

func sequenceOf[K any](first, end int64, key func(int64) K) iter.Seq2[K, error] {
	return func(yield func(K, error) bool) {
		for id := first; id < end && yield(key(id), nil); id++ {
		}
	}
}

// FirstIDs lists the ids below n, for a Bloom filter or KeepWarm.
func FirstIDs(n int64) func(context.Context) iter.Seq2[int64, error] {
	return func(context.Context) iter.Seq2[int64, error] { return Sequence(0, n) }
}

// FirstKeys is FirstIDs with a key made of each id.
func FirstKeys[K any](n int64, key func(int64) K) func(context.Context) iter.Seq2[K, error] {
	return func(context.Context) iter.Seq2[K, error] { return sequenceOf(0, n, key) }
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

// UnusedTags returns n distinct tags that no row has, numbered from first.
func UnusedTags(first, n int64) []string {
	tags := make([]string, n)
	for i := range tags {
		tags[i] = "unused:" + strconv.FormatInt(first+int64(i), 10)
	}
	return tags
}
