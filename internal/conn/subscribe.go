package conn

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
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
	events chan any    // what PubSub.Receive returns
	heard  atomic.Bool // since the latest check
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
	s := &subscription{pubsub: server.Subscribe(ctx), events: make(chan any)}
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
	c.spawn(func() { s.receive(channels) })

	silence := time.NewTimer(maxSetUp)
	defer silence.Stop()
	for unconfirmed := len(channels); ; silence.Reset(maxSilence) {
		var event any
		select {
		case event = <-s.events:
		case <-silence.C:
			return errSilent
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		}
		switch event := event.(type) {
		case *redis.Message:
			if event.Channel != echo {
				message(event.Channel, event.Payload)
			}
		case *redis.Subscription:
			// One too many is the only trace of go-redis's reconnecting.
			if unconfirmed--; unconfirmed < 0 {
				return errReconnected
			} else if unconfirmed == 0 {
				c.spawn(func() { s.ping(server, echo) })
				ready()
			}
		case redis.Error:
			// Later ones answer a PING, and only show that the server is there.
			if unconfirmed > 0 {
				return translate(event)
			}
		}
	}
}

func (s *subscription) receive(channels []string) {
	if err := s.pubsub.Subscribe(s.ctx, channels...); err != nil {
		s.end(translate(err))
		return
	}
	for {
		// No deadline here: one that fell inside a message would garble the rest.
		event, err := s.pubsub.Receive(context.WithoutCancel(s.ctx))
		if reply, ok := errors.AsType[redis.Error](err); ok {
			event = reply
		} else if err != nil {
			s.end(err)
			return
		}
		s.heard.Store(true)
		select {
		case s.events <- event:
		case <-s.ctx.Done():
			return
		}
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
