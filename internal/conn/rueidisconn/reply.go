package rueidisconn

import (
	"errors"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/leveecache/levee/internal/conn"
)

func toReply(result rueidis.RedisResult) conn.Reply {
	msg, err := result.ToMessage()
	if err != nil && !rueidis.IsRedisNil(err) {
		return conn.Reply{Err: translate(err)}
	}
	items := []rueidis.RedisMessage{msg}
	if msg.IsArray() {
		items, _ = msg.ToArray()
	}
	values := make([]string, len(items))
	for i := range items {
		if values[i], err = toString(&items[i]); err != nil {
			return conn.Reply{Err: translate(err)}
		}
	}
	return conn.Reply{Values: values}
}

func toString(msg *rueidis.RedisMessage) (string, error) {
	switch {
	case msg.IsString():
		return msg.ToString()
	case msg.IsNil():
		return "", nil
	case msg.IsInt64():
		n, err := msg.ToInt64()
		return strconv.FormatInt(n, 10), err
	}
	verbatim, err := msg.ToString()
	return strings.TrimPrefix(verbatim, "txt:"), err
}

// translate turns an error reply into a [conn.ServerError].
func translate(err error) error {
	if reply, ok := errors.AsType[*rueidis.RedisError](err); ok {
		return conn.ServerError(reply.Error())
	}
	return err
}

// refusal splits an error reply into its code and the rest. The code of any
// other error is empty.
func refusal(err error) (code, detail string) {
	if err == nil {
		return "", ""
	}
	reply, _ := errors.AsType[conn.ServerError](err)
	code, detail, _ = strings.Cut(string(reply), " ")
	return code, detail
}

// unheard reports whether err is a failure other than an error reply.
func unheard(err error) bool {
	code, _ := refusal(err)
	return err != nil && code == ""
}

func failAll(replies []conn.Reply, err error) {
	for i := range replies {
		replies[i] = conn.Reply{Err: err}
	}
}
