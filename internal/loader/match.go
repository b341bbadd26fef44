package loader

import (
	"errors"
	"strings"

	"github.com/leveecache/levee/internal/cached"
)

var errOtherKey = errors.New("LoadMany returned a row under another key than the one asked for; " +
	"return each row under the key as it was given, or set Options.Key to give both spellings one text")

// Match completes the rows of a call whose result has keys that are not == to any
// that were asked for. byID is all of that result, and take gives a row's entry a
// value from it. A key that is left out is absent only if every id in the result
// was asked for: else the origin may know the key by another spelling.
func Match[V any](rows []Row, byID map[string]V, take func(*cached.Entry, V)) {
	var left []*Row
	for i := range rows {
		e := rows[i].Entry
		if value, found := byID[e.Key.ID]; !found {
			left = append(left, &rows[i])
		} else if e.Absent {
			take(e, value)
		}
	}
	for _, row := range rows {
		delete(byID, row.Entry.Key.ID)
	}
	for _, row := range left {
		switch {
		case len(byID) == 0:
		case len(rows) > 1:
			*row = Row{Err: ErrLoadAgain}
		case mayHaveRowOf(byID, row.Entry.Key.ID):
			*row = Row{Err: errOtherKey}
		}
	}
}

// mayHaveRowOf reports whether the result of a call for one key may have that
// key's row under another text. A loader that returns many rows for one key
// returns more than it is asked for, such as a whole small table.
func mayHaveRowOf[V any](unasked map[string]V, id string) bool {
	for other := range unasked {
		if len(unasked) == 1 || strings.EqualFold(strings.TrimSpace(other), strings.TrimSpace(id)) {
			return true
		}
	}
	return false
}
