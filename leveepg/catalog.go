package leveepg

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"github.com/leveecache/levee/internal/follow"
)

// oldestVersion is the first with the catalogs that catalog.sql reads.
const oldestVersion = 15

//go:embed catalog.sql
var catalogSQL string

// A catalog is what the database says about itself at one moment. Its fields are those
// of catalog.sql.
type catalog struct {
	name        string // the follower's
	server      server
	publication *publication
	tables      []table // one for each of the rules' Tables
}

type server struct {
	Version                 int
	Standby                 bool
	WALLevel, SyncStandbys  string
	Capped                  bool
	Role                    string
	MayReplicate            bool
	OtherSlots              []string
	MaxSlots, MaxWALSenders int
	Flushed                 lsn
	Slot                    *slot
}

type slot struct {
	// Ours says that it is a pgoutput slot of this database.
	Ours, Lost bool
	PID        int
	Confirmed  lsn
}

type publication struct {
	// Version changes whenever it is made, renamed or given other options.
	Version string
	// Complete says that it has every kind of change, under the names of partitions.
	Complete, Generated bool
	Comment             string
}

// A table is the one that a rule names. Its OID is zero if there is none.
type table struct {
	rules   *follow.Table
	OID     uint32
	Columns []column
	// Members are the table itself and all that inherit from it, such as its partitions.
	Members []member
	// Others are the names of the tables that exist, if this one does not.
	Others []string
}

type column struct {
	Name, Type string
	TypeOID    uint32
	// A domain has the Output function and the Category of its base type.
	Output, Category string
	Generated        string // s for stored, v for virtual
	// Shape changes with what can change the column's values while the table's files stay: its name,
	// type or collation, an enum's labels, a virtual column's expression. Version changes with any ALTER of it.
	Shape, Version string
}

type member struct {
	OID          uint32
	Schema, Name string
	Kind         string // as in pg_class
	Logged       bool
	// File changes when the table is rewritten.
	File uint32
	// Routed says that it is a partition of another member, whose publication covers it.
	Routed bool
	// Identity is as in pg_class. Key is the columns of its Index, if it has a usable one.
	Identity, Index string
	Key             []string
	// Published is empty unless the publication has the table, and changes if it is added again.
	Published string
	// Filtered says that the publication has only some of its rows or columns.
	Filtered bool
	// Elsewhere are the other publications that have it.
	Elsewhere []otherPublication
}

type otherPublication struct {
	Name                  string
	ColumnList, Generated bool
}

// The values of pg_class.relkind and relreplident that are told apart.
const (
	ordinaryTable    = "r"
	partitionedTable = "p"

	fullIdentity  = "f"
	indexIdentity = "i"
	noIdentity    = "n"
)

type lsn pglogrepl.LSN

func (l lsn) String() string { return pglogrepl.LSN(l).String() }

// UnmarshalText reads the form that PostgreSQL prints.
func (l *lsn) UnmarshalText(text []byte) error {
	parsed, err := pglogrepl.ParseLSN(string(text))
	*l = lsn(parsed)
	return err
}

// inspect takes one round trip, and no lock on a table.
func (d *database) inspect(ctx context.Context, conn *pgx.Conn) (*catalog, error) {
	var version int
	if _, err := fmt.Sscanf(conn.PgConn().ParameterStatus("server_version"), "%d", &version); err == nil && version < oldestVersion {
		return nil, follow.Refuse("the server is PostgreSQL %d, and following needs %d or later", version, oldestVersion)
	}
	names, schemas, relations := []string{}, []string{}, []string{}
	for _, t := range d.rules.Tables {
		schema, relation, _ := strings.Cut(t.Name, ".")
		names, schemas, relations = append(names, t.Name), append(schemas, schema), append(relations, relation)
	}
	var (
		batch pgx.Batch
		reply []byte
	)
	batch.Queue("SELECT set_config('jit', 'off', true)") // compiling the query would take 20 times as long as running it
	batch.Queue(catalogSQL, d.name, names, schemas, relations).QueryRow(func(row pgx.Row) error { return row.Scan(&reply) })
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, fmt.Errorf("reading the catalog: %w", err)
	}
	c := &catalog{name: d.name}
	if err := json.Unmarshal(reply, &[]any{&c.server, &c.publication, &c.tables}); err != nil {
		return nil, fmt.Errorf("reading the catalog: %w", err)
	}
	for i := range c.tables {
		c.tables[i].rules = d.rules.Tables[i]
	}
	return c, nil
}

// fingerprints both change with whatever can change the table's rows and leave nothing in the
// stream: ALTER TABLE, DROP TABLE, a partition that comes or goes.
//
// ALTER ... TYPE ... USING can keep the shape, and then changes both a column's version and the
// files. Either alone is harmless: an ORM sets a default again at every start, and VACUUM FULL
// makes new files.
func (t *table) fingerprints() (withVersions, withFiles string) {
	shape := fmt.Appendf(nil, "%q", t.rules.Name)
	var versions, files []any
	for _, c := range t.Columns {
		shape, versions = fmt.Appendf(shape, " %q", c.Shape), append(versions, c.Version)
	}
	for _, m := range t.Members {
		shape, files = fmt.Appendf(shape, " %d:%t", m.OID, m.Logged), append(files, m.File)
	}
	return fingerprint("%s versions %v", shape, versions), fingerprint("%s files %v", shape, files)
}

func fingerprint(format string, args ...any) string {
	return fmt.Sprintf("%016x", xxh3.Hash(fmt.Appendf(nil, format, args...)))
}

// publishing changes with the publication, and when a table of the rules enters or leaves it.
// That needs a new slot: the log lacks what a transaction wrote to a table before it entered,
// however much later the commit comes.
func (c *catalog) publishing() string {
	if c.publication == nil {
		return ""
	}
	entries := map[string]bool{c.publication.Version: true}
	for _, t := range c.tables {
		for _, m := range t.Members {
			entries[m.Published] = true
		}
	}
	delete(entries, "")
	return fingerprint("%v", entries) // which prints them in order
}
