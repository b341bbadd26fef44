package conn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// send runs commands on one server. On a user's client even a lone command goes as a
// pipeline, because go-redis never answers a pipeline from its client-side cache.
func (c *client) send(ctx context.Context, server *redis.Client, cmds []Command) []Reply {
	if c.dialer != nil && len(cmds) == 1 {
		cmd := build(ctx, &cmds[0], true)
		return []Reply{toReply(cmd, server.Process(ctx, cmd))}
	}
	if server.Options().MaxRetries <= 0 {
		return pipeline(ctx, server.Pipeline(), cmds, c.dialer != nil, nil)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return pipeline(ctx, server.Pipeline(), cmds, false, cancel)
}

// once keeps go-redis from resending a command that may have run. Versions that
// do not know NoRetry stop when the pipeline's context has ended.
type once struct {
	redis.Cmder
	cancel context.CancelFunc
}

func (once) NoRetry() bool { return true }

func (o once) SetErr(err error) {
	if o.Cmder.SetErr(err); err != nil {
		o.cancel()
	}
}

// pipeline runs cmds. With a stopRetries, it calls that when a command fails.
func pipeline(ctx context.Context, pipe redis.Pipeliner, cmds []Command, byPointer bool, stopRetries context.CancelFunc) []Reply {
	var few [4]redis.Cmder
	sent := slices.Grow(few[:0], len(cmds))
	for i := range cmds {
		cmd := build(ctx, &cmds[i], byPointer)
		if sent = append(sent, cmd); stopRetries != nil {
			cmd = once{cmd, stopRetries}
		}
		_ = pipe.Process(ctx, cmd) // only queues
	}
	_, err := pipe.Exec(ctx)
	replies := make([]Reply, len(cmds))
	for i, cmd := range sent {
		replies[i] = toReply(cmd, err)
	}
	return replies
}

// build makes go-redis's form of a command. Passing the arguments byPointer saves
// an allocation for each, but only go-redis's writer understands that: its
// Cluster routing and a user's hooks do not.
func build(ctx context.Context, cmd *Command, byPointer bool) redis.Cmder {
	args := make([]any, len(cmd.Args))
	for i := range args {
		if byPointer && i > 0 {
			args[i] = &cmd.Args[i]
		} else {
			args[i] = cmd.Args[i]
		}
	}
	var built redis.Cmder
	if cmd.Args[0] == "MGET" {
		built = redis.NewStringSliceCmd(ctx, args...)
	} else {
		built = redis.NewCmd(ctx, args...)
	}
	if cmd.Keys > 0 {
		built.SetFirstKeyPos(int8(cmd.FirstKey))
	}
	return built
}

// toReply converts the outcome of cmd. One that has none was never sent, and
// gets the error of its pipeline.
func toReply(cmd redis.Cmder, pipelineErr error) Reply {
	if err := cmd.Err(); errors.Is(err, redis.Nil) {
		return Reply{Values: []string{""}}
	} else if err != nil {
		return Reply{Err: translate(err)}
	}
	switch cmd := cmd.(type) {
	case *redis.StringSliceCmd:
		if cmd.Val() != nil {
			return Reply{Values: cmd.Val()}
		}
	case *redis.Cmd:
		if cmd.Val() != nil {
			return flatten(cmd)
		}
	}
	if pipelineErr == nil {
		pipelineErr = fmt.Errorf("go-redis gave no reply to %s", cmd.Name())
	}
	return Reply{Err: translate(pipelineErr)}
}

func flatten(cmd *redis.Cmd) Reply {
	items, ok := cmd.Val().([]any)
	if !ok {
		items = []any{cmd.Val()}
	}
	if len(items) == 2 {
		if keys, ok := items[1].([]any); ok && cmd.Name() == "scan" {
			items = append(items[:1], keys...)
		}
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
			return Reply{Err: translate(item)}
		default:
			return Reply{Err: fmt.Errorf("the reply to %s is not flat: it holds a %T", cmd.Name(), item)}
		}
	}
	return Reply{Values: values}
}

func failAll(cmds []Command, err error) []Reply {
	return slices.Repeat([]Reply{{Err: err}}, len(cmds))
}
