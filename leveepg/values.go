package leveepg

import (
	"encoding/hex"
	"strings"
	"time"

	"github.com/leveecache/levee/internal/follow"
)

var kindsByOutput = map[string]follow.Kind{
	"int2out": follow.Integer, "int4out": follow.Integer, "int8out": follow.Integer, "oidout": follow.Integer,
	"numeric_out": follow.Decimal, "boolout": follow.Bool, "byteaout": follow.Bytes, "uuid_out": follow.UUID,
	"date_out": follow.Date, "timestamp_out": follow.Timestamp, "timestamptz_out": follow.Instant,
}

func (c column) kind() follow.Kind {
	const text, enum, address = "S", "E", "I" // as in pg_type.typcategory
	if c.Category == text || c.Category == enum || c.Category == address {
		return follow.Text
	}
	return kindsByOutput[c.Output]
}

// timeLayouts are those of the session's settings.
var timeLayouts = map[follow.Kind]string{follow.Date: time.DateOnly, follow.Timestamp: time.DateTime, follow.Instant: time.DateTime + "-07"}

// parseValue reads the text that PostgreSQL prints.
func parseValue(kind follow.Kind, text string) follow.Value {
	v := follow.Value{Kind: kind, Text: text}
	switch kind {
	case follow.Bool:
		if v.Text = "0"; text == "t" {
			v.Text = "1"
		}
	case follow.Bytes:
		bytes, err := hex.DecodeString(strings.TrimPrefix(text, `\x`))
		if v.Text = string(bytes); err != nil {
			return follow.Value{}
		}
	case follow.Date, follow.Timestamp, follow.Instant:
		var err error
		if v.Time, err = time.Parse(timeLayouts[kind], text); strings.HasSuffix(text, "infinity") {
			v.Kind = follow.Text
		} else if err != nil { // a year before 1 or after 9999
			return follow.Value{}
		}
	default:
	}
	return v
}
