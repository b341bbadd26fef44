package leveemysql

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/leveecache/levee/internal/follow"
)

const uuidBytes = 16

// A column is what the catalog says of one.
type column struct {
	name  string
	index int
	// dataType is as in "int", and fullType as in "int(10) unsigned".
	dataType, fullType string
	charset, collation string
	// octets is the length of a BINARY.
	octets  int
	primary bool
	// rowEnd says that it is the end of a row's life, in a table that keeps its history.
	rowEnd bool

	// These follow from the above.
	kind     follow.Kind
	unsigned bool
	labels   []string
	zone     *time.Location
}

var (
	kinds = map[string]follow.Kind{
		"tinyint": follow.Integer, "smallint": follow.Integer, "mediumint": follow.Integer, "int": follow.Integer, "bigint": follow.Integer,
		"year": follow.Integer, "bit": follow.Integer, "decimal": follow.Decimal,
		"char": follow.Text, "varchar": follow.Text, "tinytext": follow.Text, "text": follow.Text, "mediumtext": follow.Text, "longtext": follow.Text,
		"enum": follow.Text, "set": follow.Text, "time": follow.Text,
		"binary": follow.Bytes, "varbinary": follow.Bytes, "tinyblob": follow.Bytes, "blob": follow.Bytes, "mediumblob": follow.Bytes, "longblob": follow.Bytes,
		"uuid": follow.UUID, "date": follow.Date, "datetime": follow.Timestamp, "timestamp": follow.Instant,
	}
	// integerBits is for the types that can be unsigned, which the log does not say.
	integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64, "bit": 64}

	// The log has text in its column's character set. Those that are nil need no decoding.
	charsets = map[string]encoding.Encoding{
		"": nil, "utf8mb4": nil, "utf8mb3": nil, "utf8": nil, "ascii": nil,
		"latin1": charmap.Windows1252, "latin2": charmap.ISO8859_2, "cp1250": charmap.Windows1250, "cp1251": charmap.Windows1251,
		"gbk": simplifiedchinese.GBK, "utf16": utf16, "ucs2": utf16,
	}
	utf16 = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)

	label    = regexp.MustCompile(`'(?:[^']|'')*'`)
	unescape = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
)

// derive fills in what follows from the type. The zone is that of the service's driver.
func (c *column) derive(zone *time.Location) {
	c.kind, c.zone = kinds[c.dataType], zone
	c.unsigned = c.dataType == "bit" || integerBits[c.dataType] > 0 && strings.Contains(c.fullType, "unsigned")
	switch {
	case strings.HasPrefix(c.fullType, "tinyint(1)"), c.fullType == "bit(1)":
		c.kind = follow.Bool
	case c.kind == follow.Instant:
		c.zone = time.UTC
	case c.dataType == "enum", c.dataType == "set":
		for _, quoted := range label.FindAllString(c.fullType, -1) {
			c.labels = append(c.labels, unescape.Replace(quoted[1:len(quoted)-1]))
		}
	}
}

// problem says why a log with that binlog_row_image does not show the column.
func (c *column) problem(rowImage string) string {
	isBlob := strings.HasSuffix(c.dataType, "blob") || strings.HasSuffix(c.dataType, "text")
	if !c.primary && (rowImage == "MINIMAL" || rowImage == "NOBLOB" && isBlob) {
		return fmt.Sprintf("is not in the log while binlog_row_image is %s: set binlog_row_image=FULL, and have the writers reconnect", rowImage)
	}
	if _, ok := charsets[c.charset]; !ok && c.labels == nil {
		return fmt.Sprintf("has the character set %s, which levee cannot read: convert it to utf8mb4", c.charset)
	}
	return ""
}

// value converts what go-mysql has decoded. It is Unknown if that does not fit the column,
// as for a row from before a change of the schema.
func (c *column) value(cell any) follow.Value {
	switch cell := cell.(type) {
	case nil:
		return follow.Value{Kind: c.kind, Null: true}
	case int8:
		return c.ofInteger(int64(cell))
	case int16:
		return c.ofInteger(int64(cell))
	case int32:
		return c.ofInteger(int64(cell))
	case int64:
		return c.ofInteger(cell)
	case int:
		return c.ofInteger(int64(cell))
	case string:
		return c.ofString(cell)
	case []byte:
		return c.ofString(string(cell))
	}
	return follow.Value{}
}

func (c *column) ofInteger(n int64) follow.Value {
	switch {
	case c.labels != nil:
		return c.ofLabels(uint64(n))
	case c.kind != follow.Integer && c.kind != follow.Bool:
		return follow.Value{}
	case c.unsigned:
		unused := 64 - integerBits[c.dataType]
		return follow.Value{Kind: c.kind, Text: strconv.FormatUint(uint64(n)<<unused>>unused, 10)}
	}
	return follow.Value{Kind: c.kind, Text: strconv.FormatInt(n, 10)}
}

// ofLabels takes an ENUM's index, from 1, or a SET's bits.
func (c *column) ofLabels(n uint64) follow.Value {
	var chosen []string
	for i, label := range c.labels {
		if c.dataType == "enum" && n == uint64(i+1) || c.dataType == "set" && n>>i&1 == 1 {
			chosen = append(chosen, label)
		}
	}
	text := strings.Join(chosen, ",")
	if strings.Contains(text, "?") { // the catalog has that for a character of four bytes
		return follow.Value{}
	}
	return follow.Value{Kind: follow.Text, Text: text}
}

func (c *column) ofString(text string) follow.Value {
	switch c.kind {
	case follow.Text:
		return c.ofText(text)
	case follow.Decimal:
		return follow.Value{Kind: c.kind, Text: text}
	case follow.Bytes:
		if c.dataType == "binary" {
			text = padded(text, c.octets)
		}
		return follow.Value{Kind: c.kind, Text: text}
	case follow.UUID:
		if id, err := uuid.FromBytes([]byte(padded(text, uuidBytes))); err == nil {
			return follow.Value{Kind: c.kind, Text: id.String()}
		}
	case follow.Date:
		return c.ofTime(time.DateOnly, text)
	case follow.Timestamp, follow.Instant:
		return c.ofTime(time.DateTime, text)
	default:
	}
	return follow.Value{}
}

// padded restores the zero bytes that the log drops from the end of a value of fixed length.
func padded(text string, length int) string {
	return text + strings.Repeat("\x00", max(0, length-len(text)))
}

func (c *column) ofText(text string) follow.Value {
	charset, ok := charsets[c.charset]
	if charset != nil {
		var err error
		text, err = charset.NewDecoder().String(text)
		ok = err == nil && !strings.ContainsRune(text, utf8.RuneError)
	}
	if !ok {
		return follow.Value{}
	}
	return follow.Value{Kind: follow.Text, Text: text}
}

func (c *column) ofTime(layout, text string) follow.Value {
	t, err := time.ParseInLocation(layout, text, c.zone)
	switch {
	case err == nil:
		return follow.Value{Kind: c.kind, Time: t}
	case strings.HasPrefix(text, "0000-00-00"): // which the driver reads as the zero Time
		return follow.Value{Kind: c.kind}
	}
	return follow.Value{Kind: follow.Text, Text: text}
}
