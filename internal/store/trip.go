package store

import (
	"context"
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
	*node
	ctx     context.Context
	sentAt  mono.Time
	ops     []*Op // by kind; each command serves one for each of its keys, or else one
	counts  [kinds]int
	layout  Layout
	cmds    []conn.Command
	replies []conn.Reply
}

func newTrip(n *node, queue []*Op) *trip {
	t := &trip{node: n, ctx: n.ctx, sentAt: n.store.Clock.Now(), layout: n.store.Layout(), ops: make([]*Op, len(queue))}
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

// complete makes the round trip and delivers its replies.
func (t *trip) complete() {
	t.run()
	t.endTrip(t)
	t.deliver()
}

func (t *trip) run() {
	s := t.store
	// With several shards a command has one key. Keys seldom share a slot, and
	// those that do are refused together while the slot is moving.
	limit := maxCommandKeys
	if t.layout != Single {
		limit = 1
		t.cmds = make([]conn.Command, 0, len(t.ops))
	}
	plainReads := t.readsPlainly(t.layout, t.sentAt)
	for rest := t.ops; len(rest) > 0; {
		count := 1
		for scripts[rest[0].kind].combines && count < min(len(rest), limit) && rest[count].kind == rest[0].kind {
			count++
		}
		t.cmds = append(t.cmds, t.command(rest[:count], plainReads))
		rest = rest[count:]
	}
	t.replies = t.send(t.cmds)
	t.resendUnknownScripts()
	if plainReads && t.layout == Single {
		t.checkMarks()
	}
	for _, k := range [...]kind{kindSeize, kindDrop, kindReplay, kindStale} {
		if t.publishesOnce(k) {
			t.publish(k)
		}
	}

	s.roundTrips.Add(1)
	for i, reply := range t.replies {
		if reply.Err != nil {
			s.noteError(reply.Err, t.cmds[i].Keys)
			if t.ctx.Err() != nil { // callers would take it for their own context's
				t.replies[i].Err = ErrTimeout
			}
		}
	}
}

// send makes one of the trip's exchanges with the node. Most trips have only one.
func (t *trip) send(cmds []conn.Command) []conn.Reply {
	replies := t.store.conn.Do(t.ctx, cmds)
	if err := replies[0].Err; err == nil || conn.IsServerError(err) {
		t.heardAt.Store(int64(t.store.Clock.Now()))
	}
	return replies
}

// command makes one command of operations of one kind.
func (t *trip) command(ops []*Op, plainReads bool) conn.Command {
	k := ops[0].kind
	switch {
	case keyless[k] != "":
		return conn.Command{Args: append([]string{keyless[k]}, ops[0].args...), Near: ops[0].key}
	case k == kindRead && plainReads:
		return t.readCommand(ops)
	case k == kindRead:
		k = kindFetch
	}
	cmd := t.store.scriptCommand(k, len(ops), 1+len(ops)*len(ops[0].args))
	for i, op := range ops {
		cmd.Args[cmd.FirstKey+i] = op.key
	}
	if t.publishesOnce(k) {
		cmd.Args[cmd.FirstKey+cmd.Keys] = ""
	}
	nameReplayer(k, cmd)
	if k == kindJournal {
		cmd.Args = append(cmd.Args, strconv.FormatInt(t.offset.Load().toSequence(t.sentAt), 10))
	}
	for _, op := range ops {
		cmd.Args = append(cmd.Args, op.args...)
	}
	return cmd
}

// scriptCommand returns an EVALSHA whose keys are yet to be filled in. It ends
// with the common arguments, and has room for more.
func (s *Store) scriptCommand(k kind, keys, room int) conn.Command {
	const firstKey = 3
	args := make([]string, firstKey+keys, firstKey+keys+len(s.commonArgs)+room)
	args[0], args[1], args[2] = "EVALSHA", scripts[k].sha, strconv.Itoa(keys)
	return conn.Command{Args: append(args, s.commonArgs...), FirstKey: firstKey, Keys: keys}
}

// nameReplayer makes the events of a replay tell that they are not of new writes.
func nameReplayer(k kind, cmd conn.Command) {
	if k == kindReplay {
		cmd.Args[cmd.FirstKey+cmd.Keys+1] = string(Replayer)
	}
}

// withSource turns an EVALSHA into an EVAL.
func withSource(cmd conn.Command) conn.Command {
	k := slices.IndexFunc(scripts[:], func(s script) bool { return s.sha == cmd.Args[1] })
	cmd.Args = append([]string{"EVAL", scripts[k].source}, cmd.Args[2:]...)
	return cmd
}

// publishesOnce reports whether the commands of a kind leave their events to one
// message after them. With several shards every message goes to each.
func (t *trip) publishesOnce(k kind) bool {
	return t.layout != Single && events[k] != "" && t.counts[k] >= manyEvents
}

// publish sends that message. If it fails, so do those commands.
func (t *trip) publish(k kind) {
	first := slices.IndexFunc(t.ops, func(op *Op) bool { return op.kind == k })
	ops, replies := t.ops[first:first+t.counts[k]], t.replies[first:first+t.counts[k]]
	// It goes by way of a shard that has just answered, if any has.
	via := max(0, slices.IndexFunc(replies, func(r conn.Reply) bool { return r.Err == nil }))
	cmd := t.store.scriptCommand(kindPublish, 1, 1+len(ops))
	cmd.Args[cmd.FirstKey] = ops[via].key
	nameReplayer(k, cmd)
	cmd.Args = append(cmd.Args, string(events[k]))
	for _, op := range ops {
		cmd.Args = append(cmd.Args, op.key)
	}
	if err := t.send([]conn.Command{withSource(cmd)})[0].Err; err != nil {
		for i := range replies {
			replies[i].Err = err
		}
	}
}

// resendUnknownScripts repeats the commands whose script the node does not have.
// The first of each script brings its source, and with several shards all do.
func (t *trip) resendUnknownScripts() {
	var loaded string
	t.resend(0, func(cmd conn.Command, r conn.Reply) (conn.Command, bool) {
		if r.Err == nil || cmd.Args[0] != "EVALSHA" || !strings.HasPrefix(r.Err.Error(), "NOSCRIPT") {
			return cmd, false
		}
		if cmd.Args[1] == scripts[kindStamp].sha {
			cmd.Args[len(cmd.Args)-1] = string(restartedStamp)
		}
		if cmd.Args[1] != loaded || t.layout != Single {
			loaded, cmd = cmd.Args[1], withSource(cmd)
		}
		return cmd, true
	})
}

// resend offers each command from the first on to retry. It sends what that
// returns in their places, and returns which those are.
func (t *trip) resend(first int, retry func(conn.Command, conn.Reply) (conn.Command, bool)) (places []int) {
	var cmds []conn.Command
	for i := first; i < len(t.cmds); i++ {
		if cmd, ok := retry(t.cmds[i], t.replies[i]); ok {
			cmds, places = append(cmds, cmd), append(places, i)
		}
	}
	if len(cmds) > 0 {
		for i, reply := range t.send(cmds) {
			t.replies[places[i]] = reply
		}
	}
	return places
}

// unheard returns an error that did not come from the server, if there is one.
func (t *trip) unheard() error {
	for _, reply := range t.replies {
		if reply.Err != nil && !conn.IsServerError(reply.Err) {
			return reply.Err
		}
	}
	return nil
}

// deliver hands each reply to its operation, unless that has been given up.
func (t *trip) deliver() {
	rest := t.ops
	for i, reply := range t.replies {
		ops := rest[:max(1, t.cmds[i].Keys)]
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
				op.call.ReadSize.note(len(op.values[0]))
			}
			op.call.finish(1)
		}
	}
}
