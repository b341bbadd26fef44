package conn_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/testenv"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]func(*testing.T) string{
		"standalone":       func(t *testing.T) string { return standalone.Get(t).URL() },
		"standalone RESP2": func(t *testing.T) string { return standalone.Get(t).URL() + "?protocol=2" },
		"cluster":          func(t *testing.T) string { return cluster.Get(t).URL() },
		"cluster one seed": func(t *testing.T) string { return cluster.Get(t).Nodes()[1].URL() + "?protocol=2" },
		"sentinel":         func(t *testing.T) string { return sentinel.Get(t).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			isCluster := strings.HasPrefix(name, "cluster")
			cs := open(t, url(t), isCluster)
			cs.each(t, "kind", func(t *testing.T, c client) {
				masters, err := c.Masters(t.Context())
				slots := 0
				for _, m := range masters {
					for range m.Each {
						slots++
					}
				}
				if err != nil || isCluster && (len(masters) != 3 || slots != conn.Slots) || !isCluster && masters != nil {
					t.Fatalf("Masters() = %v, %v", masters, err)
				}
				for _, m := range masters {
					near := "0"
					for i := 0; !slices.Contains(slices.Collect(m.Each), conn.Slot(near)); i++ {
						near = strconv.Itoa(i)
					}
					_, port, _ := net.SplitHostPort(m.Addr)
					r := c.try(t, patience, conn.Command{Args: []string{"INFO", "server"}, Near: near})[0]
					if r.Err != nil || !strings.Contains(r.Values[0], "tcp_port:"+port) {
						t.Fatalf("a command near %q did not reach %s: %v", near, m.Addr, r.Err)
					}
				}
			})
			cs.each(t, "replies are flat", repliesAreFlat)
			cs.each(t, "pipeline keeps order", pipelineKeepsOrder)
			cs.each(t, "callers get their own replies", callersGetTheirOwnReplies)
			cs.each(t, "subscription hears until cancelled", subscriptionHearsUntilCancelled)
			cs.each(t, "close ends everything", closeEndsEverything)
		})
	}
}

// fresh returns a name that no other test or run uses. As a hash tag, it keeps
// the keys that begin with it in one slot.
func fresh(t *testing.T) string { return fmt.Sprintf("{%s %d}", t.Name(), time.Now().UnixNano()) }

func repliesAreFlat(t *testing.T, c client) {
	key, big := fresh(t), strings.Repeat("\x00\xff\r\n", 1<<18)
	c.want(t, set(key+"a", "txt:a"), "OK")
	c.want(t, set(key+"b", big), "OK")
	c.want(t, mget(key+"a", key+"absent", key+"b"), "txt:a", "", big)
	c.want(t, eval("return -7", key), "-7")
	c.want(t, eval("return false", key), "")
	c.want(t, eval("return {}", key))
	c.want(t, eval("return {1, 'two', false, 4}", key), "1", "two", "", "4")
	if r := c.try(t, patience, eval("return {{1}}", key))[0]; r.Err == nil {
		t.Fatalf("a nested array passed as %q", r.Values)
	}
	var scanned []string
	for cursor, more := "0", true; more; more = cursor != "0" {
		r := c.try(t, patience, conn.Command{Args: []string{"SCAN", cursor, "MATCH", key + "*"}, Near: key})[0]
		testenv.Check(t, r.Err)
		cursor, scanned = r.Values[0], append(scanned, r.Values[1:]...)
	}
	if slices.Sort(scanned); !slices.Equal(slices.Compact(scanned), []string{key + "a", key + "b"}) {
		t.Fatalf("SCAN found %q", scanned)
	}
	if got := c.Do(t.Context(), nil); len(got) != 0 {
		t.Fatalf("no commands got %v", got)
	}
}

func pipelineKeepsOrder(t *testing.T, c client) {
	const keys, rounds = 20, 3
	base := fresh(t)[1:] // no hash tag, so on all nodes of a Cluster
	cmds := []conn.Command{{Args: []string{"EVALSHA", strings.Repeat("0", 40), "1", base}, FirstKey: 3, Keys: 1}}
	for i := range keys * rounds {
		cmds = append(cmds, incr(base+strconv.Itoa(i%keys)))
	}
	replies := c.try(t, patience, cmds...)
	wantRefusal(t, replies[0].Err, "NOSCRIPT ")
	for i, r := range replies[1:] {
		wantValues(t, r, strconv.Itoa(i/keys+1))
	}
}

func callersGetTheirOwnReplies(t *testing.T, c client) {
	base := fresh(t)[1:]
	var wg sync.WaitGroup
	for caller := range 8 {
		wg.Go(func() {
			for round := range 10 {
				key := fmt.Sprint(base, caller, "-", round)
				r := c.try(t, patience, set(key, key), mget(key))[1]
				if r.Err != nil || r.Values[0] != key {
					t.Errorf("%s: got %q, %v", key, r.Values, r.Err)
				}
			}
		})
	}
	wg.Wait()
}

func subscriptionHearsUntilCancelled(t *testing.T, c client) {
	key := fresh(t)
	l := c.listen(t, key+"a", key+"b")
	c.want(t, publish(key, key+"b", "first"), "OK")
	c.want(t, publish(key, key+"a", "\x00\xff"), "OK")
	l.want(t, key+"b first")
	l.want(t, key+"a \x00\xff")
	l.cancel()
	if err := l.wait(t, patience); !errors.Is(err, context.Canceled) {
		t.Fatalf("ended with %v", err)
	}
	c.want(t, mget(key), "")
}

func closeEndsEverything(t *testing.T, c client) {
	l := c.listen(t, fresh(t))
	c.Close()
	wantUnheard(t, l.wait(t, patience))
	wantUnheard(t, c.try(t, patience, mget("k"))[0].Err)
}

func TestKeysOfDifferentSlotsDoNotPanic(t *testing.T) {
	t.Parallel()
	open(t, cluster.Get(t).URL(), true).each(t, "MGET", func(t *testing.T, c client) {
		wantRefusal(t, c.try(t, patience, mget("a", "b"))[0].Err, "CROSSSLOT ")
	})
}

func TestRefusedLoginIsAServerError(t *testing.T) {
	t.Parallel()
	urls := map[string]string{"standalone": standalone.Get(t).URL(), "RESP2": standalone.Get(t).URL() + "?protocol=2",
		"cluster": cluster.Get(t).URL(), "sentinel": sentinel.Get(t).URL()}
	for code, login := range map[string]string{"WRONGPASS": ":hunter2@", "NOAUTH": ""} {
		var all clients
		for name, url := range urls {
			for _, c := range open(t, strings.Replace(url, ":secret@", login, 1), name == "cluster") {
				all = append(all, client{c.Conn, c.name + " " + name})
			}
		}
		all.each(t, code, func(t *testing.T, c client) {
			_, err := c.Masters(t.Context())
			wantRefusal(t, err, code)
			if strings.Contains(err.Error(), "hunter2") {
				t.Fatalf("the error shows the password: %v", err)
			}
			wantRefusal(t, c.try(t, patience, mget("k"))[0].Err, code)
			wantRefusal(t, c.Subscribe(t.Context(), []string{"c"}, func() {}, nil), code)
		})
	}
}

func TestMissingRightIsAServerError(t *testing.T) {
	t.Parallel()
	r := testenv.NewRedis(t, testenv.RedisOptions{Config: []string{"user app on >pw ~* +mget +subscribe resetchannels"}})
	open(t, "redis://app:pw@"+r.Addr(), false).each(t, "NOPERM", func(t *testing.T, c client) {
		c.want(t, mget("k"), "")
		wantRefusal(t, c.try(t, patience, incr("k"))[0].Err, "NOPERM")
		wantRefusal(t, c.Subscribe(t.Context(), []string{"c"}, func() { t.Error("ready") }, nil), "NOPERM")
	})
}

func TestIdleSubscriptionStaysUp(t *testing.T) {
	t.Parallel()
	noPing := testenv.NewRedis(t, testenv.RedisOptions{Config: []string{"user app on >pw ~* &* +@all -ping"}})
	var all clients
	for _, url := range []string{
		standalone.Get(t).URL(), standalone.Get(t).URL() + "?protocol=2", sentinel.Get(t).URL(),
		testenv.NewRedis(t, testenv.RedisOptions{}).URL(), "redis://app:pw@" + noPing.Addr(),
	} {
		all = append(all, open(t, url, false)...)
	}
	all.each(t, "idle", func(t *testing.T, c client) {
		key := fresh(t)
		l := c.listen(t, key)
		select {
		case err := <-l.ended:
			t.Fatalf("ended with %v", err)
		case <-time.After(5 * time.Second): // longer than the wait for a pong
		}
		c.want(t, publish(key, key, "still here"), "OK")
		l.want(t, key+" still here")
	})
}
