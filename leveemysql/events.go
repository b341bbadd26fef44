package leveemysql

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

const (
	headerBytes = replication.EventHeaderSize
	// sizeOffset is where an event's header has its size.
	sizeOffset = 9
)

// errUnreadable is for an event that would be no better if it were read again.
var errUnreadable = errors.New("an event cannot be read")

// An event has the body of a rows event, whose rows are decoded only if they are wanted.
type event struct {
	*replication.BinlogEvent
	body []byte
}

// A decoder makes events of bytes.
type decoder struct {
	parser *replication.BinlogParser
	// checksumBytes follow each event of the file that is being read.
	checksumBytes int
	zstd          *zstd.Decoder
}

func newDecoder(flavor string) *decoder {
	parser := replication.NewBinlogParser()
	parser.SetFlavor(flavor)
	parser.SetTimestampStringLocation(time.UTC)
	parser.SetIgnoreJSONDecodeError(true)
	// Names and signs come from the catalog, since by default the log has none.
	parser.SetTableMapOptionalMetaDecodeFunc(func([]byte) error { return nil })
	parser.SetRowsEventDecodeFunc(func(rows *replication.RowsEvent, body []byte) error {
		_, err := rows.DecodeHeader(body)
		return err
	})
	return &decoder{parser: parser}
}

// decode gives handle the event that from has, or each of a compressed transaction.
func (d *decoder) decode(from io.Reader, handle func(event) error) error {
	return d.decodeOne(from, 0, handle)
}

// decodeOne adds padding to an event in place of the checksum that the parser expects.
func (d *decoder) decodeOne(from io.Reader, padding int, handle func(event) error) error {
	var (
		raw    [headerBytes]byte
		header replication.EventHeader
	)
	if _, err := io.ReadFull(from, raw[:]); err != nil {
		return err
	}
	if err := header.Decode(raw[:]); err != nil {
		return fmt.Errorf("%w: %w", errUnreadable, err)
	}
	size := int(header.EventSize)
	if header.EventType == replication.TRANSACTION_PAYLOAD_EVENT {
		return d.decodePayload(io.LimitReader(from, int64(size-headerBytes-d.checksumBytes)), handle)
	}
	data := append(make([]byte, 0, size+padding), raw[:]...)[:size+padding]
	if _, err := io.ReadFull(from, data[headerBytes:size]); err != nil {
		return err
	}
	binary.LittleEndian.PutUint32(data[sizeOffset:], uint32(len(data)))
	parsed, err := d.parse(data)
	if err != nil { // the parser's error quotes the event, and so users' data
		return fmt.Errorf("%w: %v", errUnreadable, header.EventType)
	}
	if format, ok := parsed.Event.(*replication.FormatDescriptionEvent); ok {
		if d.checksumBytes = 0; format.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32 {
			d.checksumBytes = replication.BinlogChecksumLength
		}
	}
	return handle(event{parsed, data[headerBytes : len(data)-d.checksumBytes]})
}

// parse survives the parser, which indexes without checking.
func (d *decoder) parse(data []byte) (parsed *replication.BinlogEvent, err error) {
	defer func() {
		if recover() != nil {
			err = errUnreadable
		}
	}()
	return d.parser.Parse(data)
}

// decodePayload takes one event at a time. The parser would hold the whole transaction.
func (d *decoder) decodePayload(payload io.Reader, handle func(event) error) error {
	from := bufio.NewReader(payload)
	compressed, err := readPayloadHeader(from)
	if err != nil {
		return err
	}
	if compressed {
		if d.zstd == nil {
			if d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)); err != nil { // which starts no goroutine
				return err
			}
		}
		if err := d.zstd.Reset(from); err != nil {
			return err
		}
		from = bufio.NewReader(d.zstd)
	}
	for {
		if _, err := from.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := d.decodeOne(from, d.checksumBytes, handle); err != nil {
			return err
		}
	}
}

// readPayloadHeader reads fields, each a type, a length and a value, up to the end mark.
func readPayloadHeader(from *bufio.Reader) (compressed bool, err error) {
	for {
		field, err := from.ReadByte()
		if err != nil || field == replication.OTW_PAYLOAD_HEADER_END_MARK {
			return compressed, err
		}
		length, err := from.ReadByte()
		if err != nil {
			return false, err
		}
		value := make([]byte, length)
		if _, err := io.ReadFull(from, value); err != nil {
			return false, err
		}
		if field == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			compressed = mysql.FixedLengthInt(value) == replication.ZSTD
		}
	}
}
