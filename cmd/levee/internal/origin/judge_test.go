package origin

import (
	"io"
	"testing"

	"github.com/leveecache/levee"
)

func TestJudgeComparesAnswersWithTheRow(t *testing.T) {
	table := &Table{Rows: 3, revisions: map[int64]int64{1: 1}}
	cheaper := product(2, 0)
	cheaper.Cents--
	for name, c := range map[string]struct {
		id   int64
		got  Product
		err  error
		want Verdict
	}{
		"the row":           {1, product(1, 1), nil, Right},
		"no such row":       {3, Product{}, levee.ErrNotFound, Right},
		"an old revision":   {1, product(1, 0), nil, Stale},
		"an error":          {1, Product{}, io.EOF, Failed},
		"a hidden row":      {1, Product{}, levee.ErrNotFound, Wrong},
		"an invented row":   {3, product(3, 0), nil, Wrong},
		"another row":       {2, product(0, 0), nil, Wrong},
		"a damaged field":   {2, cheaper, nil, Wrong},
		"a future revision": {1, product(1, 2), nil, Wrong},
		"nothing":           {0, Product{}, nil, Wrong},
	} {
		if got := table.Judge(c.id, c.got, c.err); got != c.want {
			t.Errorf("%s: verdict %d, want %d", name, got, c.want)
		}
	}
}
