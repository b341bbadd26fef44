package store

import (
	"context"
	"errors"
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
	cmds    []conn.Command
	replies []conn.Reply
}

func newTrip(ctx context.Context, queue []*Op, now mono.Time) *trip {
	var next [kinds + 1]int
	for _, op := range queue {
		next[op.kind+1]++
	}
	for k := range kinds {
		next[k+1] += next[k]
	}
	ops := make([]*Op, len(queue))
	for _, op := range queue {
		ops[next[op.kind]] = op
		next[op.kind]++
	}
	return &trip{ctx: ctx, sentAt: now, ops: ops}
}

func (t *trip) run(s *Store) {
	// On a Cluster a command has one key. Keys seldom share a slot, and those
	// that do are refused together while the slot is moving.
	limit := maxCommandKeys
	if s.routes.Load().cluster() {
		limit = 1
		t.cmds = make([]conn.Command, 0, len(t.ops))
	}
	for rest := t.ops; len(rest) > 0; {
		count := 1
		for scripts[rest[0].kind].combines && count < min(len(rest), limit) && rest[count].kind == rest[0].kind {
			count++
		}
		t.cmds = append(t.cmds, s.command(rest[:count]))
		rest = rest[count:]
	}
	quiet := t.silence()
	t.replies = s.conn.Do(t.ctx, t.cmds)
	t.resendUnknownScripts(s)
	for k, cmds := range quiet {
		t.publish(s, events[k], cmds)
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

// silence takes the channel from commands that would each publish an event, if
// they are many: on a Cluster every message goes to every node. It returns
// their places, by kind.
func (t *trip) silence() (quiet map[kind][]int) {
	if len(t.cmds) < manyEvents || len(t.cmds) != len(t.ops) {
		return nil
	}
	for i, op := range t.ops {
		if events[op.kind] != "" && i+manyEvents <= len(t.ops) && t.ops[i+manyEvents-1].kind == op.kind || len(quiet[op.kind]) > 0 {
			if quiet == nil {
				quiet = map[kind][]int{}
			}
			quiet[op.kind] = append(quiet[op.kind], i)
			t.cmds[i].Args[t.cmds[i].FirstKey+1] = ""
		}
	}
	return quiet
}

// publish sends one event for silenced commands. They fail if it does.
func (t *trip) publish(s *Store, event Event, places []int) {
	keys := make([]string, len(places))
	for i, at := range places {
		keys[i] = t.ops[at].key
	}
	cmd := s.command([]*Op{{kind: kindPublish, key: keys[0], args: append([]string{string(event)}, keys...)}})
	cmd.Args[0], cmd.Args[1] = "EVAL", scripts[kindPublish].source
	if err := s.conn.Do(t.ctx, []conn.Command{cmd})[0].Err; err != nil {
		for _, at := range places {
			t.replies[at].Err = err
		}
	}
}

// command makes one command of operations of one kind.
func (s *Store) command(ops []*Op) conn.Command {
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
		args = append(args, s.commonArgs...)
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
			sent[k] = true
			cmd.Args = append([]string{"EVAL", scripts[k].source}, cmd.Args[2:]...)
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
