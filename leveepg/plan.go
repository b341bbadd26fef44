package leveepg

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/leveecache/levee/internal/follow"
)

// generatedSince is the first version that can publish a generated column, and that fails
// an UPDATE if the replica identity has one that is not published.
const generatedSince = 18

// A former is the replica identity that a table had before Setup. The publication's comment
// lists them, for Remove.
type former struct {
	Schema, Table, Identity string
	Index                   string `json:",omitempty"`
}

func (p *publication) formers() (all []former) {
	if p != nil {
		_ = json.Unmarshal([]byte(p.Comment), &all) // anyone may have written it
	}
	return all
}

// faults returns all that keeps the rules from being followed in full.
func (c *catalog) faults() error {
	steps, err := c.steps()
	if err == nil && len(steps) > 0 {
		return &SetupError{Steps: steps}
	}
	return err
}

// steps returns the statements that the database needs, or what they cannot fix. No prefix of
// them breaks an UPDATE: a table has its identity before it is published. The tables enter
// together, since each change of the publication has a running follower clear its caches.
func (c *catalog) steps() ([]Step, error) {
	steps, uncapped := c.server.capSteps()
	refusals := []error{c.server.check(c.name), uncapped}
	var (
		identities []Step
		entering   []string
		formers    = c.publication.formers()
	)
	for i := range c.tables {
		t := &c.tables[i]
		if err := c.checkTable(t); err != nil {
			refusals = append(refusals, err)
			continue
		}
		for _, m := range t.Members { // two rules can spell one table in two ways
			name := identifier(m.Schema, m.Name)
			alter := "ALTER TABLE " + name + " REPLICA IDENTITY FULL"
			if why := m.lacks(t.rules.Columns); why != "" && !slices.ContainsFunc(identities, func(s Step) bool { return s.SQL == alter }) {
				identities, formers = append(identities, Step{Why: why, SQL: alter}), m.noteFormer(formers)
			}
			if m.Published == "" && !m.Routed && !slices.Contains(entering, "ONLY "+name) {
				entering = append(entering, "ONLY "+name)
			}
		}
	}
	if err := errors.Join(refusals...); err != nil {
		return nil, err
	}
	name, tables := identifier(c.name), " TABLE "+strings.Join(entering, ", ")
	if c.publication == nil && len(identities) == 0 {
		return append(steps, c.publicationSteps(" FOR"+tables)...), nil
	}
	if steps = append(steps, c.publicationSteps("")...); len(identities) > 0 {
		comment, _ := json.Marshal(formers) // it holds only strings
		steps = append(steps, Step{Why: "This is what removing the follower restores.", SQL: "COMMENT ON PUBLICATION " + name + " IS " + literal(string(comment))})
	}
	if steps = append(steps, identities...); len(entering) > 0 {
		steps = append(steps, Step{Why: "The log shows only the tables of the publication.", SQL: "ALTER PUBLICATION " + name + " ADD" + tables})
	}
	return steps, nil
}

func (m *member) noteFormer(all []former) []former {
	if slices.ContainsFunc(all, func(f former) bool { return f.Schema == m.Schema && f.Table == m.Name }) {
		return all
	}
	f := former{Schema: m.Schema, Table: m.Name, Identity: m.Identity}
	if m.Identity == indexIdentity {
		f.Index = m.Index
	}
	return append(all, f)
}

// publicationSteps keep publish_via_partition_root off, since it hides the TRUNCATE of a partition.
func (c *catalog) publicationSteps(forTables string) []Step {
	options := "publish = 'insert, update, delete, truncate', publish_via_partition_root = false"
	generated := c.server.Version >= generatedSince
	if generated {
		options += ", publish_generated_columns = stored"
	}
	switch p := c.publication; {
	case p == nil:
		return []Step{{Why: "The follower reads this publication.", SQL: fmt.Sprintf("CREATE PUBLICATION %s%s WITH (%s)", identifier(c.name), forTables, options)}}
	case !p.Complete || generated && !p.Generated:
		return []Step{{Why: "The publication hides some changes.", SQL: fmt.Sprintf("ALTER PUBLICATION %s SET (%s)", identifier(c.name), options)}}
	}
	return nil
}

// lacks returns why the member needs REPLICA IDENTITY FULL, or "" if it does not.
func (m *member) lacks(columns []string) string {
	missing := slices.DeleteFunc(slices.Clone(columns), func(name string) bool { return slices.Contains(m.Key, name) })
	switch {
	case m.Kind == partitionedTable, m.Identity == fullIdentity: // the former has no rows
		return ""
	case len(m.Key) == 0:
		return "Publishing a table without a replica identity would fail its updates and deletes."
	case len(missing) > 0:
		return "The rules need the old values of " + strings.Join(missing, ", ") + "."
	}
	return ""
}

func (c *catalog) checkTable(t *table) error {
	if t.OID == 0 {
		return t.rules.NotFound(t.Others)
	}
	columns := make([]follow.Column, len(t.Columns))
	for i, col := range t.Columns {
		columns[i] = follow.Column{Name: col.Name, Type: col.Type, Kind: col.kind()}
		if col.Generated == "v" || col.Generated != "" && c.server.Version < generatedSince {
			columns[i].Problem = "is generated, so the log does not show it; use the columns that it is made from"
		}
	}
	for i := range t.Members {
		if err := c.checkMember(t, &t.Members[i]); err != nil {
			return t.rules.Mistake(err)
		}
	}
	return t.rules.Check(columns)
}

func (c *catalog) checkMember(t *table, m *member) error {
	name := identifier(m.Schema, m.Name)
	switch {
	case m.Kind != ordinaryTable && m.Kind != partitionedTable:
		return fmt.Errorf("%s is a view or a foreign table, which the log does not show; name the tables behind it", name)
	case !m.Logged:
		return fmt.Errorf("%s is unlogged; run ALTER TABLE %[1]s SET LOGGED", name)
	case m.Kind == partitionedTable && len(m.Key) == 0:
		return fmt.Errorf("%s has no primary key, so publishing it would fail the updates of each new partition; add one", name)
	case m.Filtered:
		return fmt.Errorf("the publication has only some rows or columns of %s; run ALTER PUBLICATION %s DROP TABLE %[1]s, and set up again", name, identifier(c.name))
	case m.Kind == partitionedTable:
		return nil
	}
	widened := m.lacks(t.rules.Columns) != ""
	if cause := c.breaksUpdates(t, m, widened); cause != "" {
		return fmt.Errorf("following %s would fail its updates, because %s; make a unique index on a key and the rules' columns, "+
			"and run ALTER TABLE %[1]s REPLICA IDENTITY USING INDEX with it", name, cause)
	}
	return nil
}

// breaksUpdates returns why PostgreSQL would refuse to update the member once it is set up,
// or "". widened says that its identity becomes FULL.
func (c *catalog) breaksUpdates(t *table, m *member, widened bool) string {
	var stored string
	for _, col := range t.Columns {
		switch inIdentity := widened || m.Identity == fullIdentity || slices.Contains(m.Key, col.Name); {
		case !inIdentity, c.server.Version < generatedSince:
		case col.Generated == "v":
			return fmt.Sprintf("its replica identity would have the virtual column %q", col.Name)
		case col.Generated != "":
			stored = col.Name
		}
	}
	for _, other := range m.Elsewhere {
		switch {
		case widened && other.ColumnList:
			return fmt.Sprintf("publication %q has a column list, which REPLICA IDENTITY FULL does not allow", other.Name)
		case widened && stored != "" && !other.Generated:
			return fmt.Sprintf("publication %q lacks the generated column %q, which REPLICA IDENTITY FULL needs", other.Name, stored)
		}
	}
	return ""
}
