package leveemysql

import "testing"

func TestCascadesAreCoveredFromTheParent(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec("CREATE TABLE teams (id INT PRIMARY KEY, name TEXT)",
			"CREATE TABLE users (id INT PRIMARY KEY, team INT, FOREIGN KEY (team) REFERENCES teams (id) ON DELETE CASCADE ON UPDATE CASCADE)",
			"CREATE TABLE posts (id INT PRIMARY KEY, user INT, FOREIGN KEY (user) REFERENCES users (id) ON DELETE CASCADE ON UPDATE CASCADE)",
			"CREATE TABLE desks (id INT PRIMARY KEY, user INT, FOREIGN KEY (user) REFERENCES users (id) ON DELETE SET NULL)",
			"CREATE TABLE bills (id INT PRIMARY KEY, user INT, FOREIGN KEY (user) REFERENCES users (id))",
			"INSERT INTO teams VALUES (1, ''), (2, '')", "INSERT INTO users VALUES (1, 1), (2, 1), (3, 2)",
			"INSERT INTO posts VALUES (10, 1), (20, 2), (30, 3)", "INSERT INTO desks VALUES (1, 1)")
		f.follow(key("posts", "post", "id"), key("posts", "feed", "user"), key("desks", "desk", "user"), key("bills", "bill", "id"),
			key("posts", "tagged", "id"), tag("users", "tagged", "u{id}"))
		f.awaitLog("each delete from this table will clear the cache")

		f.expect("", "post 9, feed 9, desk 9, tagged 9", "UPDATE teams SET name = 'x'", "INSERT INTO teams VALUES (3, '')", "UPDATE users SET team = 2 WHERE id = 2")
		f.expect(`post 10, feed 1, desk 1, desk \N0, tagged 10 u1`, "feed 2, desk 2, tagged 20 u2, bill 9", "DELETE FROM users WHERE id = 1")
		f.expect("post 20, feed 2, feed 5", "feed 3, desk 9", "UPDATE users SET id = 5 WHERE id = 2")
		f.expect("", "post 30, feed 3", "SET binlog_row_image = MINIMAL", "UPDATE teams SET name = 'y'")
		f.expect("tagged 30 u3", "post 30, feed 3", "UPDATE teams SET id = 7 WHERE id = 2")
		f.expect("post 30, feed 3, desk 3, tagged 30 u3", "bill 9", "DELETE FROM teams WHERE id = 7")
	})
}

func TestCascadesThroughCompositeAndCircularKeys(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec("CREATE TABLE tenants (id INT PRIMARY KEY)",
			"CREATE TABLE carts (tenant INT, id INT, PRIMARY KEY (tenant, id), FOREIGN KEY (tenant) REFERENCES tenants (id) ON DELETE CASCADE ON UPDATE CASCADE)",
			"CREATE TABLE entries (cart INT, owner INT, FOREIGN KEY (owner, cart) REFERENCES carts (tenant, id) ON DELETE CASCADE ON UPDATE CASCADE)",
			"CREATE TABLE nodes (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES nodes (id) ON DELETE CASCADE)",
			"CREATE TABLE late (tenant INT)",
			"INSERT INTO tenants VALUES (1), (2)", "INSERT INTO carts VALUES (1, 5), (2, 6)", "INSERT INTO entries VALUES (5, 1), (6, 2)",
			"INSERT INTO nodes VALUES (1, NULL), (2, 1), (3, 2)")
		f.follow(key("entries", "cart", "owner", "cart"), tag("entries", "report", "t{owner}"), key("nodes", "node", "id"), key("late", "late", "tenant"))

		f.expect("cart 1:5, report t1", "cart 2:6, report t2", "DELETE FROM carts WHERE id = 5")
		f.expect("cart 2:6, report t2, report t3", "report t1", "UPDATE tenants SET id = 3 WHERE id = 2")
		f.expect("node 1, node 3", "", "DELETE FROM nodes WHERE id = 1")

		f.exec("ALTER TABLE late ADD FOREIGN KEY (tenant) REFERENCES tenants (id) ON DELETE CASCADE")
		f.catchUp()
		f.expect("cart 3:6, report t3, late 3", "report t1, late 1", "DELETE FROM tenants WHERE id = 3")
	})
}

func TestAParentsTagStandsForOneForeignKeyOnly(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec("CREATE TABLE users (id INT PRIMARY KEY)",
			"CREATE TABLE posts (id INT PRIMARY KEY, author INT, FOREIGN KEY (author) REFERENCES users (id))",
			"CREATE TABLE likes (post INT, user INT, FOREIGN KEY (user) REFERENCES users (id) ON DELETE CASCADE)",
			`CREATE TABLE tasks (id INT PRIMARY KEY, author INT, assignee INT,
				FOREIGN KEY (author) REFERENCES users (id), FOREIGN KEY (assignee) REFERENCES users (id) ON DELETE SET NULL)`,
			"INSERT INTO users VALUES (1), (2)", "INSERT INTO posts VALUES (10, 1)", "INSERT INTO likes VALUES (10, 2)", "INSERT INTO tasks VALUES (20, 1, 2)")
		// Both caches tag a value with its author.
		f.follow(key("posts", "post", "id"), key("likes", "post", "post"), tag("users", "post", "u{id}"), key("tasks", "task", "id"), tag("users", "task", "u{id}"))
		f.expect("post 10 u1, task 20 u1", "", "DELETE FROM users WHERE id = 2")
	})
}

func TestADeleteCascadesFromAParentThatKeepsItsHistory(t *testing.T) {
	t.Parallel()
	f := newFixture(t, onMariaDB, onMariaDB.shared.Get(t))
	f.exec("CREATE TABLE users (id INT PRIMARY KEY) WITH SYSTEM VERSIONING",
		`CREATE TABLE teams (since TIMESTAMP(6) AS ROW START, till TIMESTAMP(6) AS ROW END, id INT PRIMARY KEY, name TEXT,
			PERIOD FOR SYSTEM_TIME (since, till)) WITH SYSTEM VERSIONING`,
		"SET system_versioning_alter_history = KEEP", "ALTER TABLE users ADD name TEXT UNIQUE",
		`CREATE TABLE posts (id INT PRIMARY KEY, user INT, team INT,
			FOREIGN KEY (user) REFERENCES users (id) ON DELETE CASCADE, FOREIGN KEY (team) REFERENCES teams (id) ON DELETE CASCADE)`,
		"INSERT INTO users VALUES (1, '')", "INSERT INTO teams (id) VALUES (2)", "INSERT INTO posts VALUES (10, 1, NULL), (20, NULL, 2)")
	f.follow(key("posts", "post", "id"))
	f.expect("", "post 10, post 20", "UPDATE users SET name = 'x'", "UPDATE teams SET name = 'x'")
	f.expect("post 10", "", "DELETE FROM users")
	f.expect("post 20", "", "DELETE FROM teams")
}
