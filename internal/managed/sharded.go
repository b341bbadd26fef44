package managed

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/conn"
)

// ShardedOptions vary a sharded endpoint. The zero value is as strict as the
// strictest service.
type ShardedOptions struct {
	// ScriptTime allows TIME inside scripts.
	ScriptTime bool
	// Skew is how far the clock of each shard is ahead of the one before.
	Skew time.Duration
	// ScanOneShard sends SCAN to the first shard only.
	ScanOneShard bool
	// PublishStaysOnShard lets a subscriber hear the first shard only.
	PublishStaysOnShard bool
}

// Sharded is an endpoint that looks like one server, and has an equal range of
// slots on each of its shards. MGET may cross slots, and a script may not. A
// script needs a key, and its text is checked. There is no HELLO or CLUSTER.
type Sharded struct {
	Proxy
	opts         ShardedOptions
	inUse        atomic.Int32 // shards
	turn         atomic.Int32 // of the shard that gets the next TIME
	clockScripts sync.Map     // the digests of the scripts that return TIME
}

// StartSharded starts a proxy to the shards at the addresses.
func StartSharded(opts ShardedOptions, shards ...string) (*Sharded, error) {
	p := &Sharded{opts: opts}
	p.servers, p.route = shards, p.routeCommand
	for i := range shards {
		if i == 0 || !opts.PublishStaysOnShard {
			p.publishers = append(p.publishers, i)
		}
	}
	p.UseShards(len(shards))
	return p, p.start()
}

// UseShards spreads the slots over the first n shards, and moves no data. With
// one, a script may cross slots.
func (p *Sharded) UseShards(n int) { p.inUse.Store(int32(n)) }

// ShardOf returns the index of a key's shard.
func (p *Sharded) ShardOf(key string) int { return conn.Slot(key) * int(p.inUse.Load()) / conn.Slots }

func (p *Sharded) routeCommand(s *session, name string, args []string) reply {
	switch name {
	case "HELLO", "CLUSTER", "CLIENT":
		return unknown(name)
	case "PING":
		return answer(frame{kind: '+', text: "PONG"})
	case "INFO", "PUBLISH":
		return s.forward(0, args...)
	case "TIME":
		shard := int(p.turn.Add(1) % p.inUse.Load())
		return p.skewed(shard, s.forward(shard, args...))
	case "EVAL", "EVALSHA":
		return p.script(s, name, args)
	case "MGET":
		return p.mget(s, args[1:])
	case "SCAN":
		return p.scan(s, args)
	}
	if len(args) < 2 {
		return unknown(name)
	}
	return s.forward(p.ShardOf(args[1]), args...)
}

// script needs to check only EVAL, since the shards know no other scripts.
func (p *Sharded) script(s *session, name string, args []string) reply {
	keys := scriptKeys(args)
	if len(keys) == 0 {
		return answer(refusal("ERR for redis cluster, eval/evalsha number of keys can't be negative or zero"))
	}
	if p.inUse.Load() > 1 && slices.ContainsFunc(keys, func(key string) bool { return conn.Slot(key) != conn.Slot(keys[0]) }) {
		return answer(refusal("ERR eval/evalsha command keys must be in same slot"))
	}
	digest := args[1]
	if name == "EVAL" {
		if text := checkSource(args[1], p.opts.ScriptTime); text != "" {
			return answer(refusal(text))
		}
		if digest = fmt.Sprintf("%x", sha1.Sum([]byte(args[1]))); strings.Contains(args[1], "return redis.call('TIME')") {
			p.clockScripts.Store(digest, true)
		}
	}
	shard := p.ShardOf(keys[0])
	if _, ok := p.clockScripts.Load(digest); ok {
		return p.skewed(shard, s.forward(shard, args...))
	}
	return s.forward(shard, args...)
}

// skewed moves a reply to TIME by its shard's skew, in whole seconds.
func (p *Sharded) skewed(shard int, r reply) reply {
	return func() frame {
		f := r()
		if len(f.items) == 2 {
			seconds, _ := strconv.Atoi(f.items[0].text)
			f.items[0] = bulk(strconv.Itoa(seconds + shard*int(p.opts.Skew.Seconds())))
		}
		return f
	}
}

func (p *Sharded) mget(s *session, keys []string) reply {
	parts := make([]reply, len(keys))
	for i, key := range keys {
		parts[i] = s.forward(p.ShardOf(key), "MGET", key)
	}
	return func() frame {
		whole := array()
		for _, part := range parts {
			if f := part(); f.failed() {
				whole = f
			} else if !whole.failed() {
				whole.items = append(whole.items, f.items...)
			}
		}
		return whole
	}
}

// scan visits one shard after another, and keeps the shard's index in the cursor.
func (p *Sharded) scan(s *session, args []string) reply {
	shards := uint64(p.inUse.Load())
	if p.opts.ScanOneShard {
		shards = 1
	}
	if len(args) < 2 {
		return answer(refusal("ERR wrong number of arguments for 'scan' command"))
	}
	cursor, _ := strconv.ParseUint(args[1], 10, 64)
	shard := cursor % shards
	page := s.forward(int(shard), append([]string{"SCAN", strconv.FormatUint(cursor/shards, 10)}, args[2:]...)...)
	return func() frame {
		f := page()
		if !f.failed() {
			next, _ := strconv.ParseUint(f.items[0].text, 10, 64)
			if next == 0 {
				shard = (shard + 1) % shards
			}
			f.items[0] = bulk(strconv.FormatUint(next*shards+shard, 10))
		}
		return f
	}
}
