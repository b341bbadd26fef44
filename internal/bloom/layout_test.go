package bloom

import (
	"math"
	"testing"
)

func TestLayoutStopsAtTheSizeLimit(t *testing.T) {
	l := layoutFor(math.MaxInt, minRate)
	if err := l.validate(); err != nil || l.Blocks != maxBlocks {
		t.Errorf("got %+v and %v, want a valid layout of %d blocks", l, err, maxBlocks)
	}
}
