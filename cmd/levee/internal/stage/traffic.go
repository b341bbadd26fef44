package stage

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

const awaitLimit = 30 * time.Second

// Together calls f on n goroutines that start at the same moment, and waits for them.
func Together(n int, f func(i int)) {
	var all sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		all.Go(func() {
			<-start
			f(i)
		})
	}
	close(start)
	all.Wait()
}

// RushReads is how many reads each caller of a Rush makes.
const RushReads = 5

// Rush is the crowd of a flash sale: callers who come together, and each read
// a few of ids in turn.
func Rush(callers int, ids []int64, read func(caller int, id int64)) {
	reads := Uniform(ids, callers*RushReads)
	Together(callers, func(caller int) {
		for _, id := range reads[caller*RushReads:][:RushReads] {
			read(caller, id)
		}
	})
}

// Steadily calls f n times at a fixed rate, each on its own goroutine, and waits
// for them. Like real users, later calls do not hold off when earlier ones are slow.
func Steadily(ctx context.Context, n, perSecond int, f func(i int)) {
	var all sync.WaitGroup
	began := time.Now()
	for i := 0; i < n && ctx.Err() == nil; i++ {
		early := time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond)))
		if early < -time.Second { // the process was stopped, and must not make up for it at once
			began = began.Add(-early)
		}
		time.Sleep(early)
		all.Go(func() { f(i) })
	}
	all.Wait()
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Await polls until done reports true.
func Await(ctx context.Context, what string, done func() bool) error {
	for began := time.Now(); !done(); {
		if time.Since(began) > awaitLimit {
			return fmt.Errorf("waited %v in vain for %s", awaitLimit, what)
		}
		if err := Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// Range returns n ids in a row.
func Range(first, n int) []int64 {
	ids := make([]int64, n)
	for i := range ids {
		ids[i] = int64(first + i)
	}
	return ids
}

// Uniform draws n times from ids, and the same way in every run.
func Uniform(ids []int64, n int) []int64 {
	random := rand.New(rand.NewPCG(1, 1))
	return draw(ids, n, func() uint64 { return random.Uint64N(uint64(len(ids))) })
}

// Skewed is Uniform with the first ids the most popular, by Zipf's law.
func Skewed(ids []int64, n int) []int64 {
	return draw(ids, n, rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, uint64(len(ids)-1)).Uint64)
}

func draw(ids []int64, n int, index func() uint64) []int64 {
	drawn := make([]int64, n)
	for i := range drawn {
		drawn[i] = ids[index()]
	}
	return drawn
}
