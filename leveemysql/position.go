package leveemysql

import (
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/leveecache/levee/internal/follow"
)

const positionFormat = "%s %q %q %q %q %d"

// A position is the transactions that have been read. As a set of GTIDs it means the same
// on the server that takes over.
type position struct {
	flavor, gtids string
	last          bookmark
}

// A bookmark is where one server has a transaction. To find a GTID, a server reads a
// file from its start, which takes seconds for a full one of 1 GB.
type bookmark struct {
	identity, gtid string
	start          place
}

func (p position) text() follow.Position {
	return follow.Position(fmt.Sprintf(positionFormat, p.flavor, p.gtids, p.last.identity, p.last.gtid, p.last.start.file, p.last.start.offset))
}

func parsePosition(text follow.Position) (p position, err error) {
	_, err = fmt.Sscanf(string(text), positionFormat, &p.flavor, &p.gtids, &p.last.identity, &p.last.gtid, &p.last.start.file, &p.last.start.offset)
	return p, err
}

func (p position) set() (mysql.GTIDSet, error) { return mysql.ParseGTIDSet(p.flavor, p.gtids) }

// covers is false if either cannot be read, or they are of different flavors.
func (p position) covers(other position) bool {
	has, err := p.set()
	if err != nil {
		return false
	}
	wanted, err := other.set()
	return err == nil && has.Contain(wanted)
}
