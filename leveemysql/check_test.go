package leveemysql

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestMistakesInRulesSayWhatExists(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec("CREATE TABLE items (id INT, weight FLOAT, name VARCHAR(9) CHARACTER SET sjis)", "CREATE VIEW cheap AS SELECT id FROM items")
		err := f.refusal(f.dsn, key("item", "c", "id"), key("items", "c", "uid"), key("items", "c", "weight"), key("items", "c", "name"),
			key("cheap", "c", "id"), key("nowhere.items", "c", "id"))
		f.wantError(err, `rule 1: there is no table "item"; the tables are: cheap, items, marks`, "rule 2: ", "its columns are: id, weight, name",
			"rule 3: ", "has type float", "rule 4: ", "character set sjis", `rule 5: "cheap" shows the rows of other tables`, `rule 6: the user sees no table in "nowhere"`)
		if !errors.As(err, new(*RuleError)) {
			f.Errorf("got a %T", err)
		}
		if f.flavor == onMariaDB {
			f.exec("CREATE TABLE packed (note TEXT COMPRESSED, id INT)")
			f.wantError(f.refusal(f.dsn, key("packed", "c", "id")), `"note" of "packed" is COMPRESSED`)
		}
	})
}

func TestEachMissingRightIsRefusedWithItsGrant(t *testing.T) {
	onEach(t, func(f *fixture) {
		const password = "s3cr/t@:pw"
		f.exec("CREATE TABLE users (id INT PRIMARY KEY)", "CREATE TABLE posts (user INT, FOREIGN KEY (user) REFERENCES users (id) ON DELETE CASCADE)",
			"INSERT INTO users VALUES (1)", fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", f.schema, password),
			"GRANT SELECT ON posts TO "+f.schema, "GRANT REPLICATION CLIENT ON *.* TO "+f.schema)
		rule := key("posts", "feed", "user")
		f.dsn = f.schema + ":" + password + strings.TrimPrefix(f.dsn, "root") + f.pick("&tls=skip-verify", "&tls=preferred") // only MySQL makes itself a certificate
		f.exec("ALTER USER " + f.schema + f.pick(" REQUIRE SSL", " REQUIRE NONE"))
		f.wantError(f.refusal(f.dsn+"&tls=true&allowFallbackToPlaintext=false", rule), "cannot connect with TLS")

		err := f.refusal(strings.Replace(f.dsn, password, password+"!", 1), rule)
		if f.wantError(err, "refuses the login"); strings.Contains(fmt.Sprint(err), "s3cr") {
			f.Errorf("the password is in %q", err)
		}
		for _, right := range []string{"REPLICATION SLAVE", "REFERENCES"} {
			err := f.refusal(f.dsn, rule)
			f.wantError(err, "GRANT "+right)
			_, grant, _ := strings.Cut(fmt.Sprint(err), "run: ")
			f.exec(grant)
		}
		f.exec("REVOKE SELECT ON posts FROM " + f.schema)
		f.follow(rule)
		f.expect("feed 1", "feed 9", "DELETE FROM users")
	})
}

func TestARightOnSomeColumnsWouldHideCascades(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec("CREATE TABLE users (id INT PRIMARY KEY)", "CREATE TABLE posts (id INT, user INT, FOREIGN KEY (user) REFERENCES users (id) ON DELETE CASCADE)",
			"CREATE USER "+f.schema, "GRANT SELECT (id) ON posts TO "+f.schema, "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "+f.schema)
		_, err := SetupSQL(f.Context(), f.schema+strings.TrimPrefix(f.dsn, "root"), []Rule{key("posts", "post", "id")}, Options{})
		f.wantError(err, "GRANT REFERENCES")
	})
}

func TestSettingsThatHideChangesAreRefused(t *testing.T) {
	for _, c := range []struct {
		changed settings
		want    string
	}{
		{settings{}, ""},
		{settings{"log_bin": "OFF"}, "set log_bin"},
		{settings{"binlog_format": "MIXED"}, "set binlog_format=ROW"},
		{settings{"read_only": "ON", "log_slave_updates": "OFF"}, "log_slave_updates=ON"},
		{settings{"wsrep_on": "ON", "log_slave_updates": "OFF"}, "log_slave_updates=ON"},
		{settings{"read_only": "ON", "log_replica_updates": "ON"}, ""},
	} {
		s := settings{"log_bin": "ON", "binlog_format": "ROW", "read_only": "OFF"}
		for name, value := range c.changed {
			s[name] = value
		}
		if err := s.refusal(); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v: got %v, want %q", c.changed, err, c.want)
		}
	}
}

func TestAddresses(t *testing.T) {
	for dsn, want := range map[string]string{
		"u:p@/ss@tcp(db:3307)/shop?parseTime=true":      "u p@/ss db:3307 shop UTC",
		"u@unix(/run/mysqld.sock)/shop":                 "u  /run/mysqld.sock shop UTC",
		"mysql://u:p%40%2Fss@db/shop?loc=Asia/Shanghai": "u p@/ss db:3306 shop Asia/Shanghai",
		"mariadb://u@[::1]:3307":                        "u  [::1]:3307  UTC",
		"mysql://u:secret@db/shop?ssl-mode=REQUIRED":    errSSL.Error(),
		"":                                 errBadDSN.Error(),
		"u:secret@db/shop":                 errBadDSN.Error(),
		"u:a/secret@tcp(db)":               errBadDSN.Error(),
		"u:secret@tcp(db)/shop?tls=secret": errBadDSN.Error(),
		"mysql://u:1/secret@db/shop":       errBadDSN.Error(),
		"mysql://u:1?secret@db/shop":       errBadDSN.Error(),
		"mysql://u:1#secret@db/shop":       errBadDSN.Error(),
		"mysql://u:%secret@db/shop":        errBadDSN.Error(),
		"postgres://u:secret@db/shop":      errBadDSN.Error(),
	} {
		a, err := parseDSN(dsn)
		got := fmt.Sprint(err)
		if err == nil {
			got = strings.Join([]string{a.config.User, a.config.Passwd, a.config.Addr, a.schema, a.zone.String()}, " ")
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", dsn, got, want)
		}
	}
}
