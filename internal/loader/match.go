package loader

import (
	"errors"
	"strings"

	"github.com/leveecache/levee/internal/cached"
)

var errOtherKey = errors.New("LoadMany returned a row under another key than the one asked for; " +
	"return each row under the key as it was given, or set Options.Key to give both spellings one text")

// Match completes the rows of a call that has left some keys out. byID is all of
// its result, and take gives a row's entry a value from that. A key that is left
// out is absent only if nothing in the result may be its row under another spelling.
func Match[V any](rows []Row, byID map[string]V, take func(*cached.Entry, V)) {
	unasked, spellings := len(byID), make(map[string]bool, len(byID))
	for id := range byID {
		spellings[fold(id)] = true
	}
	var left []*Row
	for i := range rows {
		e := rows[i].Entry
		value, found := byID[e.Key.ID]
		if !found {
			left = append(left, &rows[i])
		} else if unasked--; e.Absent {
			take(e, value)
		}
	}
	for _, row := range left {
		switch respelled := spellings[fold(row.Entry.Key.ID)]; {
		case len(rows) > 1 && (respelled || unasked > 0):
			*row = Row{Err: ErrLoadAgain}
		case respelled || unasked == 1:
			// With more, the loader returns rows unasked, such as a whole small table.
			*row = Row{Err: errOtherKey}
		}
	}
}

// fold removes what the common collations ignore.
func fold(id string) string { return strings.ToLower(strings.TrimSpace(id)) }
