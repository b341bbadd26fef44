package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/server"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/store"
)

// access checks what has to work before levee can even ask about its rights.
func access(ctx context.Context, target server.Target) []Check {
	c, err := target.Dial(ctx)
	if err != nil {
		return []Check{{Name: "connection", Status: Failed, Detail: err.Error(), Fix: connectionFix(err, target.Prefix)}}
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, target.Timeout)
	defer cancel()
	script := []conn.Command{{Args: []string{"EVAL", "return 1", "0"}}}
	c.Do(ctx, script) // so that the one that is timed has a connection
	began := time.Now()
	err = c.Do(ctx, script)[0].Err
	took := time.Since(began).Round(10 * time.Microsecond)

	checks := []Check{
		{Name: "connection", Status: OK, Detail: fmt.Sprintf("a round trip takes %v", took)},
		{Name: "scripts", Status: OK, Detail: "Lua runs"},
	}
	if _, refused := errors.AsType[conn.ServerError](err); refused {
		checks[1] = Check{Name: "scripts", Status: Failed, Detail: err.Error(), Fix: "use a Redis, or a proxy, on which EVAL and EVALSHA are enabled"}
		if mentions(err, "NOPERM") {
			checks[1].Fix = grant(err, target.Prefix)
		}
	} else if err != nil {
		return []Check{{Name: "connection", Status: Failed, Detail: err.Error(), Fix: connectionFix(err, target.Prefix)}}
	}
	return checks
}

func connectionFix(err error, prefix string) string {
	_, refused := errors.AsType[conn.ServerError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case mentions(err, "WRONGPASS"), mentions(err, "NOAUTH"):
		return "put the user and password in the URL, percent-encoded: redis://USER:PASSWORD@HOST:6379"
	case mentions(err, "NOPERM"):
		return grant(err, prefix)
	case untrusted:
		return "use the host name that is in the certificate; for a private CA, name its file in SSL_CERT_FILE here, and set ClientOptions.TLS in the service"
	case refused, mentions(err, "invalid Redis URL"):
		return "correct the URL, or the server's settings, as the message says"
	}
	return "check the host, the port and any firewall, and that the URL begins with rediss:// if and only if the server speaks TLS"
}

func mentions(err error, word string) bool { return err != nil && strings.Contains(err.Error(), word) }

// grant mends only what err is about, because Redis refuses a pattern for a
// user who already has all keys or all channels.
func grant(err error, prefix string) string {
	rules := commands
	if mentions(err, " channel") {
		rules = "&" + prefix + ":*"
	} else if mentions(err, " key") {
		rules = "~" + prefix + ":*"
	}
	return "run this on every node, with the user's name for USER, and check again: ACL SETUSER USER " + rules
}

// commands are all that levee sends, itself or from a script.
const commands = "+eval +evalsha +mget +set +setrange +getrange +del +unlink +pttl +pexpire +scan +time " +
	"+zadd +zrem +zcard +zscore +zrange +zrangebyscore +zremrangebyrank +publish +subscribe " +
	"+ping +select +asking +cluster|nodes +cluster|slots"

// rights judges the error of opening a store, which tries each command.
func rights(err error, prefix string) Check {
	if err != nil {
		return Check{Name: "rights", Status: Failed, Detail: err.Error(), Fix: grant(err, prefix)}
	}
	return Check{Name: "rights", Status: OK, Detail: fmt.Sprintf("no command, key or channel under %q was denied", prefix)}
}

func masters(s *server.Server) (checks []Check) {
	nodes := s.Status().Nodes
	if len(nodes) == 0 {
		return []Check{{Name: "master", Status: Failed, Detail: "none was found", Fix: "give the Cluster's slots to its masters"}}
	}
	for _, node := range nodes {
		c := Check{Name: "master", Status: OK, Detail: "takes writes"}
		if !node.Up {
			c = Check{Name: "master", Status: Failed, Detail: fmt.Sprint(cmp.Or(node.Fault, store.ErrTimeout)), Fix: "start the node or fail it over, and make sure that clients can reach its address"}
		}
		if mentions(node.Fault, "READONLY") {
			c.Fix = "this is a replica: point the URL at the master"
		}
		checks = append(checks, on(s, node, c))
	}
	return checks
}

func on(s *server.Server, node store.NodeStatus, c Check) Check {
	if s.Cluster() {
		c.Node = node.Addr
	}
	return c
}

// pubSub has a second client invalidate a scratch key on each master, and
// listens for the news as an instance would.
func pubSub(ctx context.Context, s *server.Server, target server.Target) Check {
	fail := func(detail string) Check {
		return Check{Name: "pub/sub", Status: Failed, Detail: detail,
			Fix: "connect past any proxy that lacks Pub/Sub, and on a Cluster open the bus port between the nodes; until then instances follow writes only within Local.MaxAge"}
	}
	writer, err := target.Open(ctx)
	if err != nil {
		return fail(err.Error())
	}
	defer writer.Close()
	ctx, cancel := context.WithTimeout(ctx, target.Timeout)
	defer cancel()
	for _, node := range s.Status().Nodes {
		if _, err := writer.DoOne(store.Drop(node.Key)); err != nil {
			return fail(err.Error())
		}
		for heard := ""; heard != node.Key; {
			select {
			case heard = <-s.Dropped():
			case <-ctx.Done():
				return fail(fmt.Sprintf("an invalidation on %s did not reach another client within %v", node.Addr, target.Timeout))
			}
		}
	}
	return Check{Name: "pub/sub", Status: OK, Detail: "an invalidation on each master reached another client"}
}
