package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/server"
	"github.com/leveecache/levee/internal/conn"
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
	script := []conn.Command{{Args: []string{"EVAL", "return 1", "1", target.Prefix + ":#probe:0"}, FirstKey: 3, Keys: 1}} // some services need a key
	c.Do(ctx, script)                                                                                                      // so that the one that is timed has a connection
	began := time.Now()
	err = c.Do(ctx, script)[0].Err
	took := time.Since(began).Round(10 * time.Microsecond)

	checks := []Check{
		{Name: "connection", Status: OK, Detail: fmt.Sprintf("a round trip takes %v", took)},
		{Name: "scripts", Status: OK, Detail: "Lua runs"},
	}
	switch {
	case err == nil, conn.IsDenied(err) && mentions(err, " key"): // which the check of the rights reports
	case conn.IsDenied(err):
		checks[1] = Check{Name: "scripts", Status: Failed, Detail: err.Error(), Fix: grant(err, target.Prefix)}
	case conn.IsPermanent(err) && conn.IsServerError(err):
		checks[1] = Check{Name: "scripts", Status: Failed, Detail: err.Error(), Fix: "use a Redis, or a proxy, on which EVAL and EVALSHA are enabled"}
	case conn.IsServerError(err): // a master is in trouble, and the check of the masters says which
		checks[1] = Check{Name: "scripts", Status: Unknown, Detail: err.Error(), Fix: "see that every master is up, and check again"}
	default:
		return []Check{{Name: "connection", Status: Failed, Detail: err.Error(), Fix: connectionFix(err, target.Prefix)}}
	}
	return checks
}

func connectionFix(err error, prefix string) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case mentions(err, "WRONGPASS"), mentions(err, "NOAUTH"):
		return "put the user and password in the URL, percent-encoded: redis://USER:PASSWORD@HOST:6379"
	case mentions(err, "NOPERM"):
		return grant(err, prefix)
	case untrusted:
		return "use the host name that is in the certificate; for a private CA, name its file in SSL_CERT_FILE here, and set ClientOptions.TLS in the service"
	case mentions(err, "tls: ") && mentions(err, "certificate"):
		return "the server wants a client certificate, which this command cannot present; set ClientOptions.TLS in the service"
	case conn.IsServerError(err), conn.IsPermanent(err), mentions(err, "invalid Redis URL"):
		return "correct the URL, or the server's settings, as the message says"
	}
	return "check the host, the port and any firewall, and that the URL begins with rediss:// if and only if the server speaks TLS"
}

func mentions(err error, word string) bool { return err != nil && strings.Contains(err.Error(), word) }

// grant fixes only what err is about, because Redis refuses a pattern for a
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
	"+ping +select +asking +cluster|slots"

// rights judges the error of opening a store, which tries each command.
func rights(err error, prefix string) Check {
	if conn.IsDenied(err) {
		return Check{Name: "rights", Status: Failed, Detail: err.Error(), Fix: grant(err, prefix)}
	} else if err != nil {
		return Check{Name: "rights", Status: Failed, Detail: err.Error(), Fix: "use a Redis, or a proxy, that has the command"}
	}
	return Check{Name: "rights", Status: OK, Detail: fmt.Sprintf("no command, key or channel under %q was denied", prefix)}
}
