// Package journal follows the journals that a cache keeps in Redis. A journal
// says when each of its most recently written names was last written. It is
// made anew, with a new epoch, when it is found missing or rolled back, so that
// lost state can only ever invalidate.
package journal

import (
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// An Update is all that a journal holds past a position.
type Update struct {
	Stamp store.Stamp
	Marks []store.Mark
	// Witness is the last of the marks, or with none, that of the exchange.
	Witness store.Mark
	// Anew says that the position was in another epoch.
	Anew bool
	// Floor is the highest sequence that the journal has forgotten, and Gap
	// says that some of what it has forgotten was past the position.
	Floor uint64
	Gap   bool
	// AskedAt is a time up to which the update is complete.
	AskedAt mono.Time
}

// Read makes an exchange with a journal and fetches all the pages that follow.
// They are only of use together: a name that is written again moves to the end.
func Read(s *store.Store, key string, x store.Exchange) (Update, error) {
	u := Update{Witness: x.Witness}
	for {
		u.AskedAt = s.Clock.Now()
		page, err := s.Exchange(key, x)
		u.Stamp, u.Floor = page.Stamp, page.Floor
		if err != nil || x.After == nil {
			return u, err
		}
		after := *x.After
		if after.Epoch != page.Stamp.Epoch {
			u.Anew, u.Gap, u.Marks, after = true, false, nil, store.Stamp{Epoch: page.Stamp.Epoch}
		}
		u.Gap = u.Gap || page.Floor > after.Sequence
		u.Marks = append(u.Marks, page.Marks...)
		if len(page.Marks) > 0 {
			u.Witness = page.Marks[len(page.Marks)-1]
		}
		if !page.More {
			return u, nil
		}
		after.Sequence = u.Witness.Sequence
		x = store.Exchange{Known: page.Stamp.Sequence, After: &after}
	}
}
