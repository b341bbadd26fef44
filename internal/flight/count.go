package flight

import (
	"errors"

	"github.com/leveecache/levee/internal/errs"
)

// Count counts a read that the local tier could not answer at once.
func (t *Table) Count(a *Answer) {
	m := t.meters
	if a.Stale {
		m.StaleAnswers.Add(1)
	}
	switch {
	case a.Source == FromRedis:
		m.RedisHits.Add(1)
	case a.Source == FromOrigin:
		m.Misses.Add(1)
	case a.Source == FromLocal:
		m.LateLocalHits.Add(1)
	case a.Err == errs.ErrNotCached: //nolint:errorlint // a loader's failure may wrap it
		m.NotCached.Add(1)
	default:
		m.Errors.Add(1)
		if errors.Is(a.Err, errs.ErrOverloaded) {
			m.Shed.Add(1)
		} else if errors.Is(a.Err, errs.ErrInvalidKey) {
			m.InvalidKeys.Add(1)
		}
	}
}
