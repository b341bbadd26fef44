package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/mono"
)

const (
	// maxCommandKeys keeps a single command from holding Redis up.
	maxCommandKeys = 256
	// manyEvents is how many are worth another round trip to send as one.
	manyEvents = 16
)

// A trip is one pipeline to one node.
type trip struct {
	ctx     context.Context
	sentAt  mono.Time
	ops     []*Op // by kind; each command serves the next cmds[i].Keys of them
	counts  [kinds]int
	cluster bool
	cmds    []conn.Command
	replies []conn.Reply
}

func newTrip(ctx context.Context, queue []*Op, now mono.Time) *trip {
	t := &trip{ctx: ctx, sentAt: now, ops: make([]*Op, len(queue))}
	for _, op := range queue {
		t.counts[op.kind]++
	}
	var next [kinds]int
	for k := range kinds - 1 {
		next[k+1] = next[k] + t.counts[k]
	}
	for _, op := range queue {
		t.ops[next[op.kind]] = op
		next[op.kind]++
	}
	return t
}

func (t *trip) run(s *Store) {
	// On a Cluster a command has one key. Keys seldom share a slot, and those
	// that do are refused together while the slot is moving.
	limit := maxCommandKeys
	if t.cluster = s.Cluster(); t.cluster {
		limit = 1
		t.cmds = make([]conn.Command, 0, len(t.ops))
	}
	for rest := t.ops; len(rest) > 0; {
		count := 1
		for scripts[rest[0].kind].combines && count < min(len(rest), limit) && rest[count].kind == rest[0].kind {
			count++
		}
		t.cmds = append(t.cmds, s.command(rest[:count], t.publishesOnce(rest[0].kind)))
		rest = rest[count:]
	}
	t.replies = s.conn.Do(t.ctx, t.cmds)
	t.resendUnknownScripts(s)
	for _, k := range [...]kind{kindDrop, kindStale} {
		if t.publishesOnce(k) {
			t.publish(s, k)
		}
	}

	s.roundTrips.Add(1)
	for i, reply := range t.replies {
		if reply.Err != nil {
			s.noteError(reply.Err)
			if t.ctx.Err() != nil { // callers would take it for their own context's
				t.replies[i].Err = ErrTimeout
			}
		}
	}
}

// publishesOnce reports whether the commands of a kind leave their events to one
// message after them. On a Cluster every message goes to every node.
func (t *trip) publishesOnce(k kind) bool {
	return t.cluster && events[k] != "" && t.counts[k] >= manyEvents
}

// publish sends that message. If it fails, so do those commands.
func (t *trip) publish(s *Store, k kind) {
	first := slices.IndexFunc(t.ops, func(op *Op) bool { return op.kind == k })
	args := []string{string(events[k])}
	for _, op := range t.ops[first : first+t.counts[k]] {
		args = append(args, op.key)
	}
	cmd := s.command([]*Op{{kind: kindPublish, key: args[1], args: args}}, false)
	if err := s.conn.Do(t.ctx, []conn.Command{withSource(cmd, kindPublish)})[0].Err; err != nil {
		for i := range t.counts[k] {
			t.replies[first+i].Err = err
		}
	}
}

// withSource turns an EVALSHA into an EVAL.
func withSource(cmd conn.Command, k kind) conn.Command {
	cmd.Args = append([]string{"EVAL", scripts[k].source}, cmd.Args[2:]...)
	return cmd
}

// command makes one command of operations of one kind. If quiet, it publishes
// no event.
func (s *Store) command(ops []*Op, quiet bool) conn.Command {
	var args []string
	if ops[0].kind == kindRead {
		args = append(make([]string, 0, 1+len(ops)), "MGET")
	} else {
		args = make([]string, 0, 3+len(s.commonArgs)+len(ops)*(1+len(ops[0].args)))
		args = append(args, "EVALSHA", scripts[ops[0].kind].sha, strconv.Itoa(len(ops)))
	}
	firstKey := len(args)
	for _, op := range ops {
		args = append(args, op.key)
	}
	if ops[0].kind != kindRead {
		if args = append(args, s.commonArgs...); quiet {
			args[firstKey+len(ops)] = ""
		}
		for _, op := range ops {
			args = append(args, op.args...)
		}
	}
	return conn.Command{Args: args, FirstKey: firstKey, Keys: len(ops)}
}

// resendUnknownScripts repeats the commands whose script the node does not
// have, the first of each kind with its source.
func (t *trip) resendUnknownScripts(s *Store) {
	var (
		cmds   []conn.Command
		places []int
		sent   [kinds]bool
		at     int
	)
	for i, cmd := range t.cmds {
		k := t.ops[at].kind
		at += cmd.Keys
		if err := t.replies[i].Err; err == nil || !strings.HasPrefix(err.Error(), "NOSCRIPT") {
			continue
		}
		if !sent[k] {
			sent[k], cmd = true, withSource(cmd, k)
		}
		cmds, places = append(cmds, cmd), append(places, i)
	}
	if len(cmds) > 0 {
		for i, reply := range s.conn.Do(t.ctx, cmds) {
			t.replies[places[i]] = reply
		}
	}
}

// unheard returns an error that did not come from the server, if there is one.
func (t *trip) unheard() error {
	for _, reply := range t.replies {
		if reply.Err == nil {
			continue
		}
		if _, ok := errors.AsType[conn.ServerError](reply.Err); !ok {
			return reply.Err
		}
	}
	return nil
}

// readBytes returns the mean size of what the trip's last read command found.
func (t *trip) readBytes() (size int, ok bool) {
	values := t.replies[len(t.replies)-1].Values
	if t.ops[len(t.ops)-1].kind != kindRead || len(values) == 0 {
		return 0, false
	}
	for _, value := range values {
		size += len(value)
	}
	return size / len(values), true
}

// deliver hands each reply to its operation, unless that has been given up.
func (t *trip) deliver() {
	rest := t.ops
	for i, reply := range t.replies {
		ops := rest[:t.cmds[i].Keys]
		rest = rest[len(ops):]
		for j, op := range ops {
			switch {
			case op == nil:
				continue
			case reply.Err != nil:
				op.Err = reply.Err
			case !scripts[op.kind].combines:
				op.values = reply.Values
			case len(reply.Values) != len(ops):
				op.Err = errBadReply
			default:
				op.values = reply.Values[j : j+1]
			}
			op.call.finish(1)
		}
	}
}
