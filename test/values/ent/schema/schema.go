// Package schema is the ent schema that the package above is generated from:
//
//	go run entgo.io/ent/cmd/ent@v0.14.6 generate ./schema
package schema

import (
	"entgo.io/ent"
	"entgo.io/ent/schema/edge"
	"entgo.io/ent/schema/field"
)

// User has a sensitive field, a JSON column, and an edge to itself whose
// foreign key is not a field.
type User struct{ ent.Schema }

// Fields implements [ent.Interface].
func (User) Fields() []ent.Field {
	return []ent.Field{
		field.String("name"),
		field.String("password_hash").Sensitive(),
		field.JSON("settings", map[string]any{}).Optional(),
		field.Time("joined"),
	}
}

// Edges implements [ent.Interface].
func (User) Edges() []ent.Edge {
	return []ent.Edge{edge.To("reports", User.Type).From("manager").Unique()}
}
