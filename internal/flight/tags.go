package flight

import (
	"time"

	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
)

// A cache's journal of tags is checked only while the cache is read. A read starts
// a check once the latest is a quarter of MaxAge old, waits for it from a half, and
// goes without Redis from the whole.
const (
	checksPerMaxAge = 4
	// longestUnchecked is for a MaxAge that is long, or off.
	longestUnchecked = 2500 * time.Millisecond

	// maxLookUps is how often a read asks for its tags. A flood of writes can make
	// the instance forget an answer before it is used.
	maxLookUps = 3
)

// checkTags returns the check that a read or a Set needs, or nil.
func (t *Table) checkTags(now mono.Time) *journal.Round {
	if now.Sub(t.Tags.View().VerifiedAt(nil)) < min(t.MaxAge/checksPerMaxAge, longestUnchecked) {
		return nil
	}
	return t.Tags.Check()
}

// judge takes the entry out of a finding if a tag or a Clear has invalidated it. It
// reports false if the instance cannot tell, by what it learned within maxAge. Even
// a miss needs the epoch, for its load. synced says that it has just asked Redis.
func (found *finding) judge(now mono.Time, maxAge time.Duration, synced bool) bool {
	e, tags := found.entry, found.tags()
	view, verdict := found.table.Tags.Judge(found.stamp, tags)
	found.verifiedAt = view.VerifiedAt(tags)
	switch {
	case found.verifiedAt == 0, found.verifiedAt < found.sentAt && now.Sub(found.verifiedAt) > maxAge:
		return false
	case e == nil:
		return verdict != journal.Ahead || synced
	case verdict == journal.Valid:
		if e.Checked.Store(view.Version); len(tags) > 0 {
			e.FreshUntil = min(e.FreshUntil, view.FreshUntil(found.stamp, e.Key.ID))
		}
	case verdict == journal.Invalid, verdict == journal.Ahead && synced:
		found.entry = nil
	default:
		return false
	}
	return true
}

func (found *finding) tags() []string {
	if found.entry == nil {
		return nil
	}
	return found.entry.Tags
}

// awaitTags asks the journal about the undecided findings, and applies them. Those
// that it leaves undecided count as if Redis had not answered.
func (r *read) awaitTags() {
	t, round := r.table, r.tagsCheck
	for lookUps := 0; len(r.undecided) > 0; lookUps++ {
		failed := round.Wait() != nil
		var (
			fx   effects
			left []finding
			tags []string
		)
		now := t.clock.Now()
		for _, found := range r.undecided {
			decided := found.judge(now, t.MaxAge, lookUps > 0 && !failed)
			if !decided && lookUps < maxLookUps && (lookUps == 0 || !failed) {
				left, tags = append(left, found), append(tags, found.tags()...)
				continue
			}
			found.online = decided
			r.applyOne(&found, now, &fx)
		}
		if r.undecided = left; len(left) > 0 {
			round = t.Tags.LookUp(tags)
		}
		t.apply(&fx)
	}
}
