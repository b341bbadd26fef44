package leveemysql

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/leveecache/levee/internal/follow"
)

// identityQuery tells a server from the others that an address may lead to.
const identityQuery = "SELECT CONCAT_WS(':', @@hostname, @@port, @@server_id)"

// settings are a server's global variables, by name.
type settings map[string]string

func readSettings(ctx context.Context, q querier) (settings, error) {
	return queryNamed(ctx, q, `SHOW GLOBAL VARIABLES WHERE variable_name IN ('version', 'log_bin', 'binlog_format', 'binlog_row_image',
		'gtid_mode', 'log_replica_updates', 'log_slave_updates', 'read_only', 'wsrep_on', 'lower_case_table_names')`)
}

func (s settings) isMariaDB() bool { return strings.Contains(s["version"], "MariaDB") }

func (s settings) flavor() string {
	if s.isMariaDB() {
		return mysql.MariaDBFlavor
	}
	return mysql.MySQLFlavor
}

// refusal says why the log of a server with these settings would lack changes.
func (s settings) refusal() error {
	const where = "in the server's configuration, or its parameter group, and restart it"
	copies := s["read_only"] != "OFF" || s["wsrep_on"] == "ON"
	switch {
	case s["log_bin"] != "ON":
		return follow.Refuse("the server keeps no binary log: set log_bin and binlog_format=ROW %s; on Amazon RDS, turn automated backups on", where)
	case s["binlog_format"] != "ROW":
		return follow.Refuse("binlog_format is %s, so the log does not say which rows have changed: set binlog_format=ROW %s", s["binlog_format"], where)
	case copies && cmp.Or(s["log_replica_updates"], s["log_slave_updates"]) != "ON":
		return follow.Refuse("the server is a replica or a cluster's node, and does not log what it gets from others: follow the primary, or set log_slave_updates=ON %s", where)
	}
	return nil
}

// A place is an offset in one of the log's files.
type place struct {
	file   string
	offset uint64
}

func parsePlace(file, offset string) (place, error) {
	n, err := strconv.ParseUint(offset, 10, 64)
	return place{file, n}, err
}

// compare orders places. The number in a file's name gains a digit after 999999.
func (p place) compare(q place) int {
	return cmp.Or(cmp.Compare(len(p.file), len(q.file)), cmp.Compare(p.file, q.file), cmp.Compare(p.offset, q.offset))
}

// A logStatus is where the log ends, and which schemas it is for.
type logStatus struct {
	end          place
	only, ignore string // lists with commas
}

func readLogStatus(ctx context.Context, q querier) (logStatus, error) {
	row, err := queryRow(ctx, q, "SHOW MASTER STATUS")
	if errorCode(err) == mysql.ER_PARSE_ERROR { // from MySQL 8.4 on
		row, err = queryRow(ctx, q, "SHOW BINARY LOG STATUS")
	}
	if err != nil {
		return logStatus{}, err
	}
	end, err := parsePlace(row[0], row[1])
	return logStatus{end: end, only: row[2], ignore: row[3]}, err
}

func (s logStatus) logs(schema string) bool {
	if s.only != "" {
		return slices.Contains(strings.Split(s.only, ","), schema)
	}
	return !slices.Contains(strings.Split(s.ignore, ","), schema)
}

// currentUser returns the account as GRANT takes it.
func currentUser(ctx context.Context, q querier) string {
	row, err := queryRow(ctx, q, "SELECT CURRENT_USER()")
	if err != nil {
		return "the user"
	}
	at := max(0, strings.LastIndexByte(row[0], '@'))
	return quote(row[0][:at]) + "@" + quote(strings.TrimPrefix(row[0][at:], "@"))
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
