package leveemysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/leveecache/levee/internal/follow"
)

// maxHeld is how many rows of prepared transactions are held, which takes some 20 MB.
const maxHeld = 100_000

// An xid names an XA transaction as the log does: X'6162',X'63',1, in lower case.
type xid string

// preparedXIDs lists the transactions that are prepared, and not yet committed.
func preparedXIDs(ctx context.Context, q querier) (map[xid]bool, error) {
	rows, err := queryAll(ctx, q, "XA RECOVER")
	prepared := map[xid]bool{}
	for _, row := range rows {
		format, data := row[0], row[3]
		if split, err := strconv.Atoi(row[1]); err == nil && split <= len(data) {
			prepared[xid(fmt.Sprintf("x'%x',x'%x',%s", data[:split], data[split:], format))] = true
		}
	}
	return prepared, err
}

// parseXA takes a statement that the server has written, such as "XA COMMIT X'61',X”,1".
func parseXA(statement string) (verb string, id xid, ok bool) {
	if !strings.HasPrefix(statement, "XA ") {
		return "", "", false
	}
	words := strings.Fields(statement)
	if len(words) < 3 {
		return "", "", false
	}
	return words[1], xid(strings.ToLower(words[2])), true
}

// A change is what Sink.Row takes.
type change struct {
	table         *follow.Table
	before, after []follow.Value
}

// A branch is the changes of an XA transaction. The log has them when it is prepared, and
// they show when it is committed, which may be days later.
type branch struct {
	id      xid
	changes []change
	// incomplete says that it has made other changes too.
	incomplete bool
}

// branches are the XA transactions that have not ended.
type branches struct {
	// open is the one that is being read, if any.
	open     *branch
	prepared map[xid]*branch
	held     int
}

func (b *branches) hold(c change) {
	if b.held >= maxHeld {
		b.open.incomplete = true
		return
	}
	b.held++
	b.open.changes = append(b.open.changes, change{c.table, cloneRow(c.before), cloneRow(c.after)})
}

// cloneRow lets go of the event that the texts are part of.
func cloneRow(row []follow.Value) []follow.Value {
	row = slices.Clone(row)
	for i := range row {
		row[i].Text = strings.Clone(row[i].Text)
	}
	return row
}

// prepare sets the open branch aside, and returns its id.
func (b *branches) prepare() xid {
	if b.prepared == nil {
		b.prepared = map[xid]*branch{}
	}
	id := b.open.id
	b.prepared[id], b.open = b.open, nil
	return id
}

// end forgets a branch and returns it. One that was prepared before the reading began is incomplete.
func (b *branches) end(id xid) *branch {
	ended := b.prepared[id]
	if ended == nil {
		return &branch{incomplete: true}
	}
	delete(b.prepared, id)
	b.held -= len(ended.changes)
	return ended
}
