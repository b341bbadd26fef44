package origin

import (
	"errors"

	"github.com/leveecache/levee"
)

// A Verdict is how a cache's answer compares with the table.
type Verdict int

// The verdicts.
const (
	// Right is the row as it is now, or "not found" for an id that has none.
	Right Verdict = iota
	// Stale is the row as it once was.
	Stale
	// Failed is any error but "not found".
	Failed
	// Wrong is what the row never held.
	Wrong
)

// Judge checks the answer to a read of id. It takes no cache's word for anything.
func (t *Table) Judge(id int64, got Product, err error) Verdict {
	exists, absent := 0 <= id && id < int64(t.Rows), errors.Is(err, levee.ErrNotFound)
	switch latest := t.Revision(id); {
	case absent && !exists:
		return Right
	case err != nil && !absent:
		return Failed
	case absent, !exists, got != product(id, got.Revision), got.Revision > latest:
		return Wrong
	case got.Revision < latest:
		return Stale
	}
	return Right
}
