package follow

import (
	"context"
	"testing"
	"time"

	"github.com/leveecache/levee"
)

func TestCachesEqualTheDatabaseAfterIncidents(t *testing.T) {
	t.Parallel()
	for _, d := range databases {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, d)
			w.addReader(levee.LocalOptions{MaxBytes: levee.Off}, true)
			w.addReader(levee.LocalOptions{}, true)
			first := startFollower(t, w.config)
			first.catchUp(t)
			second := startFollower(t, w.config)
			w.awaitRightAnswers()
			stop := w.run()
			w.awaitCommits()

			await(t, "the second follower reports", func() bool { return second.reports.Load() > 0 })
			first.kill()
			killedAt := time.Now()
			await(t, "the second follower has taken over", func() bool { return second.status().Active })
			t.Logf("the takeover took %v", time.Since(killedAt))
			w.awaitCommits()

			// The follower dies with writes that Redis has not confirmed.
			check(t, w.redis.Freeze())
			w.awaitCommits()
			seen := second.reports.Load()
			await(t, "the follower has had its turn", func() bool { return second.reports.Load() > seen+2 })
			second.kill()
			third := startFollower(t, w.config)
			check(t, w.redis.Thaw())
			await(t, "the third follower has taken over", func() bool { return third.status().Active })

			check(t, w.server.Restart())
			w.awaitCommits()
			stop()
			third.catchUp(t)
			w.awaitRightAnswers()
			t.Logf("%d commits", w.commits.Load())
			if resets := second.status().Resets + third.status().Resets; resets > 0 {
				t.Errorf("%d resets, which could have hidden a lost invalidation", resets)
			}

			w.commitSlowly(d, third)
			w.awaitRightAnswers()

			t.Run("but not without the wait for visibility", func(t *testing.T) {
				w.tb, w.config.SkipVisibility = t, true
				third.stop()
				hasty := startFollower(t, w.config)
				await(t, "the follower has taken over", func() bool { return hasty.status().Active })
				w.commitSlowly(d, hasty)
				if wrong := w.wrongAnswers(w.readers[0]); len(wrong) == 0 {
					t.Error("every answer is right, so the test proves nothing about that wait")
				}
			})
		})
	}
}

// commitSlowly changes rows in a commit that stays invisible for a while after the follower
// has read it, and has the readers ask for everything meanwhile.
func (w *world) commitSlowly(d database, follower *process) {
	w.tb.Helper()
	rows, committed := follower.status().Rows, make(chan error, 1)
	release := d.stall(w.tb, w.db)
	go func() {
		_, err := w.db.ExecContext(context.Background(), "UPDATE items SET version = version + 1 WHERE id < 100")
		committed <- err
	}()
	await(w.tb, "the follower has read the commit", func() bool { return follower.status().Rows > rows })
	if seen := follower.reports.Load(); w.config.SkipVisibility {
		follower.catchUp(w.tb)
	} else {
		await(w.tb, "the follower has had its turn", func() bool { return follower.reports.Load() > seen+1 })
	}
	w.awaitRightAnswers() // which are the old rows
	release()
	check(w.tb, <-committed)
	follower.catchUp(w.tb)
}
