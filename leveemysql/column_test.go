package leveemysql

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/leveecache/levee"
)

// A keyCase is a column, and what checks that its value invalidates a Go key.
type keyCase struct {
	sqlType, value string
	// fill caches the key, and returns what says whether it still is.
	fill func(f *fixture, name string) (isCached func() bool)
}

// scanned takes for the key what the driver reads from the row.
func scanned[K comparable](sqlType, value string) keyCase {
	return keyCase{sqlType, value, func(f *fixture, name string) func() bool {
		var key K
		f.check(f.db.QueryRow("SELECT " + name + " FROM wide").Scan(&key))
		return given(sqlType, value, key).fill(f, name)
	}}
}

func given[K comparable](sqlType, value string, key K) keyCase {
	return keyCase{sqlType, value, func(f *fixture, name string) func() bool {
		cache := newCache(f, name, levee.Options[K, bool]{})
		load(f, cache, key)
		return func() bool { return isCached(f, cache, key) }
	}}
}

func TestAColumnGivesTheKeyThatAServiceHas(t *testing.T) {
	const id = "0b1e6f2a-9c3d-1e5f-8a7b-000102030000" // the log drops its last two bytes
	hex := strings.ReplaceAll(id, "-", "")
	onEach(t, func(f *fixture) {
		cases := []keyCase{
			scanned[int8]("TINYINT", "-128"),
			scanned[uint8]("TINYINT UNSIGNED", "255"),
			scanned[uint16]("SMALLINT UNSIGNED", "65535"),
			scanned[int32]("MEDIUMINT", "-8388608"),
			scanned[uint32]("MEDIUMINT UNSIGNED", "16777215"),
			scanned[uint32]("INT UNSIGNED", "4294967295"),
			scanned[int]("INT(6) ZEROFILL", "42"),
			scanned[int64]("BIGINT", "-9223372036854775808"),
			scanned[uint64]("BIGINT UNSIGNED", "18446744073709551615"),
			scanned[sql.NullInt64]("BIGINT", "NULL"),
			scanned[int]("YEAR", "2030"),
			scanned[bool]("BOOLEAN", "TRUE"),
			scanned[int]("TINYINT(1)", "5"),
			given("BIT(1)", "0", false),
			given("BIT(64)", "~0", ^uint64(0)),
			scanned[string]("DECIMAL(10, 2)", "-0.5"),
			scanned[string]("VARCHAR(300)", "'a:b %é😀 '"),
			scanned[string]("CHAR(100)", "'ab  '"),
			scanned[string]("TEXT", "'text'"),
			scanned[string]("VARCHAR(9) CHARACTER SET latin1", "'café €'"),
			scanned[string]("VARCHAR(9) CHARACTER SET latin2", "'Łódź'"),
			scanned[string]("VARCHAR(9) CHARACTER SET cp1250", "'Łódź'"),
			scanned[string]("VARCHAR(9) CHARACTER SET cp1251", "'ключ'"),
			scanned[string]("VARCHAR(9) CHARACTER SET gbk", "'缓存'"),
			scanned[string]("CHAR(9) CHARACTER SET utf16", "'é😀'"),
			scanned[string]("CHAR(9) CHARACTER SET ucs2", "'é'"),
			scanned[string](`ENUM('a', 'it''s, \\ é') CHARACTER SET latin1`, "2"),
			scanned[string]("SET('a', 'b', 'c')", "'c,a'"),
			scanned[string]("BINARY(4)", "X'6100'"),
			scanned[string]("VARBINARY(4)", "X'ff00'"),
			given("BINARY(3)", "X'0102'", [3]byte{1, 2, 0}),
			scanned[uuid.UUID]("BINARY(16)", "X'"+hex+"'"),
			scanned[uuid.UUID]("CHAR(36)", "UPPER('"+id+"')"),
			scanned[uuid.UUID]("CHAR(32)", "'"+hex+"'"),
			scanned[time.Time]("DATE", "'2030-05-01'"),
			scanned[time.Time]("DATETIME(6)", "'2030-05-01 09:00:00.25'"),
			scanned[time.Time]("DATETIME", "'0000-00-00'"),
			given("TIMESTAMP(3) NULL", "'2030-05-01 11:00:00.5'", time.Date(2030, 5, 1, 9, 0, 0, 5e8, time.UTC)),
			scanned[string]("TIME(2)", "'-100:02:03.5'"),
			scanned[string]("TIME(2)", "'01:02:03'"),
		}
		if f.flavor == onMariaDB {
			cases = append(cases, scanned[uuid.UUID]("UUID", "'"+id+"'"), scanned[uuid.UUID]("UUID", "'0b1e6f2a-9c3d-7e5f-8a7b-000102030405'"))
		} else {
			cases = append(cases, given("BINARY(16)", "UUID_TO_BIN('"+id+"', 1)", uuid.MustParse(id)))
		}
		var (
			columns, values []string
			rules           []Rule
		)
		for i, c := range cases {
			name := fmt.Sprint("c", i)
			columns, values, rules = append(columns, name+" "+c.sqlType), append(values, c.value), append(rules, key("wide", name, name))
		}
		f.exec("SET sql_mode = '', time_zone = '+02:00'", "CREATE TABLE wide ("+strings.Join(columns, ", ")+")", "INSERT INTO wide VALUES ("+strings.Join(values, ", ")+")")
		f.follow(rules...)

		cached := make([]func() bool, len(cases))
		for i, c := range cases {
			cached[i] = c.fill(f, rules[i].Cache)
		}
		f.exec("DELETE FROM wide")
		f.catchUp()
		for i, c := range cases {
			if cached[i]() {
				f.Errorf("%s %s: the key is still cached", c.sqlType, c.value)
			}
		}
		if log := f.log.String(); strings.Contains(log, "a change has cleared") || strings.Contains(log, "cannot be decoded") {
			f.Error("a cache was cleared, and not its key invalidated")
		}
	})
}

func TestACollationThatIgnoresCase(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec("CREATE TABLE users (name VARCHAR(20) PRIMARY KEY, mood ENUM('😀', 'sad'))", "INSERT INTO users VALUES ('Abc', '😀')")
		f.follow(key("users", "folded", "lower(name)"), key("users", "exact", "name"), key("users", "mood", "mood"))
		f.awaitLog("ignores case")
		if log := f.log.String(); strings.Count(log, "ignores case") != 1 || !strings.Contains(log, "column=name cache=exact") {
			f.Error("want one warning, for the rule without lower()")
		}
		folded := newCache(f, "folded", levee.Options[string, bool]{Key: strings.ToLower})
		load(f, folded, "ABC")
		f.expect("exact Abc, mood 😀", "exact 9", "DELETE FROM users")
		if isCached(f, folded, "ABC") {
			f.Error("another spelling is still cached")
		}
	})
}
