// Package leveemysql invalidates levee's caches from the binary log of MySQL or MariaDB.
package leveemysql
