package conn

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee/internal/tasks"
)

const (
	// A subscription is looked after every checkEvery. It is pinged after pingAfter
	// of silence, which the store's heartbeats prevent, and given up after maxSilence,
	// or after maxSetUp if it has yet to stand.
	checkEvery = 400 * time.Millisecond
	pingAfter  = 3 * time.Second
	maxSilence = 4500 * time.Millisecond
	maxSetUp   = 5 * time.Second
)

var (
	errSilent      = errors.New("the subscription to Redis went silent")
	errReconnected = errors.New("the subscription to Redis was interrupted")
	errDeposed     = errors.New("the subscription is on a former Redis master")
)

// A subscription keeps the PubSub's calls, any of which can block on a redial,
// off the goroutine that has to notice the end.
type subscription struct {
	pubsub *redis.PubSub
	ctx    context.Context
	end    context.CancelCauseFunc
	heard  atomic.Bool // since the latest check
	// handling is held for each event, so that none is handled once Subscribe has returned.
	handling sync.Mutex
}

func (c *client) Subscribe(ctx context.Context, channels []string, ready func(), message func(channel, payload string)) error {
	d, err := c.deployment(ctx)
	if err != nil {
		return err
	}
	server := d.server
	if d.cluster != nil {
		// A ClusterClient would choose by the channel's name, whether or not that
		// node is up, and send the whole fleet there.
		if server, err = d.cluster.anyNode(ctx); err != nil {
			return err
		}
	}
	s := &subscription{pubsub: server.Subscribe(ctx)}
	s.ctx, s.end = context.WithCancelCause(ctx)
	defer s.end(nil)
	defer context.AfterFunc(c.ctx, func() { s.end(errClosed) })()
	c.subscriptions.Add(1)
	c.spawn(func() {
		defer c.subscriptions.Add(-1)
		<-s.ctx.Done()
		s.pubsub.Close()
	})

	var echo string
	if d.failover {
		echo = channels[0] + ":" + rand.Text()
		channels = append(slices.Clip(channels), echo)
	}
	c.spawn(func() {
		s.end(s.receive(channels, func() {
			c.spawn(func() { s.ping(server, echo) })
			ready()
		}, func(m *redis.Message) {
			if m.Channel != echo {
				message(m.Channel, m.Payload)
			}
		}))
	})
	<-s.ctx.Done()
	s.handling.Lock()
	defer s.handling.Unlock()
	return context.Cause(s.ctx)
}

// receive returns why the subscription has ended. It handles messages itself, since
// waking another goroutine would delay every invalidation.
func (s *subscription) receive(channels []string, ready func(), message func(*redis.Message)) error {
	silence := time.AfterFunc(maxSetUp, func() { s.end(errSilent) })
	defer silence.Stop()
	if err := s.pubsub.Subscribe(s.ctx, channels...); err != nil {
		return translate(err)
	}
	for unconfirmed := len(channels); s.ctx.Err() == nil; silence.Reset(maxSilence) {
		// No deadline here: one that fell inside a message would garble the rest.
		event, err := s.pubsub.Receive(context.WithoutCancel(s.ctx))
		if reply, ok := errors.AsType[redis.Error](err); ok && unconfirmed > 0 {
			return translate(reply)
		} else if err != nil && !ok { // a later reply answers a PING, and only shows that the server is there
			return err
		}
		s.heard.Store(true)
		switch event := event.(type) {
		case *redis.Message:
			s.handle(func() { message(event) })
		case *redis.Subscription:
			// One too many is the only trace of go-redis's reconnecting.
			if unconfirmed--; unconfirmed < 0 {
				return errReconnected
			} else if unconfirmed == 0 {
				s.handle(ready)
			}
		}
	}
	return nil
}

func (s *subscription) handle(event func()) {
	s.handling.Lock()
	defer s.handling.Unlock()
	if s.ctx.Err() == nil {
		event()
	}
}

// ping keeps a live subscription from falling silent. In a failover a user's
// Sentinel client moves its pool to the new master and leaves subscriptions on
// the old one: that shows when nobody hears a message on the private echo channel.
func (s *subscription) ping(rdb *redis.Client, echo string) {
	for heardAt := time.Now(); tasks.Sleep(s.ctx, checkEvery); {
		if s.heard.Swap(false) {
			heardAt = time.Now()
		}
		if time.Since(heardAt) >= pingAfter {
			if err := s.pubsub.Ping(s.ctx); err != nil {
				s.end(err)
			}
		}
		if echo != "" {
			if heard, err := rdb.Publish(s.ctx, echo, "").Result(); err == nil && heard == 0 {
				s.end(errDeposed)
			}
		}
	}
}
