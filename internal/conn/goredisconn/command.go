package goredisconn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee/internal/conn"
)

// once keeps go-redis from resending a command that may have run.
type once struct{ redis.Cmder }

func (once) NoRetry() bool { return true }

func build(ctx context.Context, cmd conn.Command) *redis.Cmd {
	args := make([]any, len(cmd.Args))
	for i, arg := range cmd.Args {
		args[i] = arg
	}
	built := redis.NewCmd(ctx, args...)
	if cmd.Keys > 0 {
		built.SetFirstKeyPos(int8(cmd.FirstKey))
	}
	return built
}

// toReply converts the outcome of cmd. One that has none was never sent, and
// gets the error of its pipeline.
func toReply(cmd *redis.Cmd, pipelineErr error) conn.Reply {
	value, err := cmd.Result()
	if value == nil && err == nil {
		err = pipelineErr
	}
	if err != nil && !errors.Is(err, redis.Nil) {
		return conn.Reply{Err: translate(err)}
	}
	items, ok := value.([]any)
	if !ok {
		items = []any{value}
	}
	values := make([]string, len(items))
	for i, item := range items {
		switch item := item.(type) {
		case nil:
		case string:
			values[i] = item
		case int64:
			values[i] = strconv.FormatInt(item, 10)
		case error:
			return conn.Reply{Err: translate(item)}
		default:
			return conn.Reply{Err: fmt.Errorf("the reply to %s is not flat: it holds a %T", cmd.Name(), item)}
		}
	}
	return conn.Reply{Values: values}
}

// translate turns an error reply into a [conn.ServerError]. It drops the
// generic code ERR, as rueidis does.
func translate(err error) error {
	if reply, ok := errors.AsType[redis.Error](err); ok {
		return conn.ServerError(strings.TrimPrefix(reply.Error(), "ERR "))
	}
	return err
}

// anyAstray reports whether a command may have gone to a former master.
func anyAstray(replies []conn.Reply) bool {
	return slices.ContainsFunc(replies, func(r conn.Reply) bool {
		if r.Err == nil {
			return false
		}
		reply, heard := errors.AsType[conn.ServerError](r.Err)
		return !heard || strings.HasPrefix(string(reply), "CLUSTERDOWN ")
	})
}
