package leveepg

import (
	"errors"
	"slices"
	"strings"

	"github.com/leveecache/levee/internal/follow"
)

// walCap is the log that a stopped follower may hold back. Losing the slot costs one clear
// of the caches, and a full disk costs the database.
const walCap = "4GB"

// check returns what no statement of Setup can fix.
func (s *server) check(name string) error {
	var refusals []error
	refuse := func(when bool, format string, args ...any) {
		if when {
			refusals = append(refusals, follow.Refuse(format, args...))
		}
	}
	refuse(s.Standby, "the server is a standby; give the DSN of the primary")
	refuse(s.WALLevel != "logical", "wal_level is %s; run ALTER SYSTEM SET wal_level = logical, and restart the server "+
		"(on RDS, set rds.logical_replication = 1)", s.WALLevel)
	refuse(s.MaxWALSenders == 0, "max_wal_senders is 0; raise it, and restart the server")
	refuse(matchesStandby(s.SyncStandbys, applicationName), "synchronous_standby_names is %q, so the follower would become a synchronous "+
		"standby, and commits would wait for it; list the real standbys by name there", s.SyncStandbys)
	refuse(s.Slot != nil && !s.Slot.Ours, "the server has a slot %q of another database or program; give this follower another name", name)
	return errors.Join(refusals...)
}

// checkFollower returns what Follow needs and Setup does not.
func (s *server) checkFollower(temporary bool) error {
	switch {
	case !s.MayReplicate:
		return follow.Refuse("the role cannot read the log; run ALTER ROLE %[1]s REPLICATION (on RDS, GRANT rds_replication TO %[1]s)", identifier(s.Role))
	case (s.Slot == nil || temporary) && len(s.OtherSlots) >= s.MaxSlots:
		return follow.Refuse("all %d replication slots are taken; drop one, or raise max_replication_slots and restart the server", s.MaxSlots)
	}
	return nil
}

// capSteps returns the statements that cap the log. The cap holds for every slot, so with
// others around, choosing it is left to their owner.
func (s *server) capSteps() ([]Step, error) {
	const set = "ALTER SYSTEM SET max_slot_wal_keep_size = '" + walCap + "'"
	switch {
	case s.Capped:
		return nil, nil
	case len(s.OtherSlots) > 0:
		return nil, follow.Refuse("max_slot_wal_keep_size has no limit, so a stopped follower could fill the disk; choose one that also suits the "+
			"slots %s, as by %s, and reload the configuration", strings.Join(s.OtherSlots, ", "), set)
	}
	return []Step{
		{Why: "Without a cap, a stopped follower could fill the disk. On a managed server, set this among its parameters.", SQL: set},
		{Why: "This applies the cap.", SQL: "SELECT pg_reload_conf()"},
	}, nil
}

// matchesStandby reports whether a value of synchronous_standby_names takes in a connection.
func matchesStandby(setting, name string) bool {
	words := strings.FieldsFunc(setting, func(r rune) bool { return strings.ContainsRune("(),\" \t\n", r) })
	return slices.ContainsFunc(words, func(word string) bool { return word == "*" || strings.EqualFold(word, name) })
}
