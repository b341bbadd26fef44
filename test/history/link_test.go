package history

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/conn"
)

// A linkFault is what is wrong between one instance and Redis.
type linkFault int32

const (
	sound        linkFault = iota
	lostMessages           // the subscription stands and hears no event
	lateMessages           // it hears them once the fault has ended
	cut                    // everything fails at once
	frozen                 // commands run once the fault has ended, even if given up
	delayed                // round trips take random times, and overtake each other
	heldReplies            // commands run, and are answered once the fault has ended
	lostReplies            // commands run, and seem to have failed
	linkFaults
)

var errCut = errors.New("the link is cut")

// A link is a Conn with faults. Unlike a proxy it also works on a Cluster, whose
// nodes tell clients their own addresses.
type link struct {
	conn.Conn
	fault atomic.Int32
	late  sync.WaitGroup
}

func (l *link) inject(f linkFault) { l.fault.Store(int32(f)) }

func (l *link) has(f linkFault) bool { return l.fault.Load() == int32(f) }

func (l *link) outlast(f linkFault) {
	for l.has(f) {
		time.Sleep(time.Millisecond)
	}
}

func (l *link) Do(ctx context.Context, cmds []conn.Command) []conn.Reply {
	failure := func(err error) []conn.Reply { return slices.Repeat([]conn.Reply{{Err: err}}, len(cmds)) }
	switch linkFault(l.fault.Load()) {
	case cut:
		return failure(errCut)
	case lostReplies:
		l.Conn.Do(ctx, cmds)
		return failure(errCut)
	case delayed:
		time.Sleep(rand.N(20 * time.Millisecond))
		defer time.Sleep(rand.N(20 * time.Millisecond))
	case frozen:
		replies, cmds := make(chan []conn.Reply, 1), slices.Clone(cmds) // they are the caller's again once Do returns
		l.late.Go(func() {
			l.outlast(frozen)
			time.Sleep(rand.N(20 * time.Millisecond)) // so that later commands can come first
			replies <- l.Conn.Do(context.WithoutCancel(ctx), cmds)
		})
		select {
		case r := <-replies:
			return r
		case <-ctx.Done():
			return failure(ctx.Err())
		}
	}
	defer l.outlast(heldReplies)
	if rand.N(4) == 0 { // even on a sound link, a later reply can be handled first
		defer time.Sleep(rand.N(2 * time.Millisecond))
	}
	return l.Conn.Do(ctx, cmds)
}

func (l *link) Subscribe(ctx context.Context, channels []string, ready func(), message func(channel, payload string)) error {
	if l.has(cut) {
		return errCut
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	return l.Conn.Subscribe(ctx, channels, ready, func(channel, payload string) {
		l.outlast(lateMessages)
		l.outlast(frozen)
		if l.has(cut) {
			hangUp()
		} else if !l.has(lostMessages) {
			message(channel, payload)
		}
	})
}

func (l *link) Close() {
	l.Conn.Close()
	l.late.Wait()
}
