package conn

import (
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

var errClosed = errors.New("the Redis client is closed")

// A ServerError is an error reply, such as "NOSCRIPT ..." or "WRONGPASS ...",
// to a command or to the handshake. Any other error means that the server was
// not heard.
type ServerError string

func (e ServerError) Error() string { return string(e) }

// IsServerError reports whether err is or wraps a [ServerError].
func IsServerError(err error) bool {
	_, ok := errors.AsType[ServerError](err)
	return ok
}

// hasCode reports whether err is an error reply that starts with one of the codes.
func hasCode(err error, codes ...string) bool {
	reply, _ := errors.AsType[ServerError](err)
	code, _, _ := strings.Cut(string(reply), " ")
	return slices.Contains(codes, code)
}

// A setupError says that the client's settings do not fit the server.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

// misfit returns a setupError for what a server has said about itself.
func misfit(text string) error { return setupError{ServerError(text)} }

// These are parts of the error replies that waiting does not fix, in lower case.
var (
	// Inside a script each version of Redis has its own words for a missing right.
	deniedReplies = []string{"noperm", "no permissions", "user executing the script", "acl failure"}

	otherPermanentReplies = []string{
		// The login.
		"noauth", "wrongpass", "invalid password", "without any password configured", "no password is set", "protected mode",
		// A command that the server lacks, or a script that it rejects.
		"unknown command", "unsupported command", "unknown redis command", "unknown valkey command", "unknown subcommand",
		"not allowed from script", "bad lua script", "cluster support disabled",
		// The URL's database or master_set.
		"db index is out of range", "select is not allowed", "no such master",
	}
)

func replyHas(err error, parts []string) bool {
	reply, _ := errors.AsType[ServerError](err)
	text := strings.ToLower(string(reply))
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// IsDenied reports whether err is for a right that the user lacks.
func IsDenied(err error) bool { return replyHas(err, deniedReplies) }

// IsPermanent reports whether err is known to come from settings, the client's
// or the server's, and not from the state that Redis is in.
func IsPermanent(err error) bool {
	_, misfit := errors.AsType[setupError](err)
	return misfit || isTLSRefusal(err) || IsDenied(err) || replyHas(err, otherPermanentReplies)
}

// translate turns an error reply into a [ServerError].
func translate(err error) error {
	if err == nil {
		return nil
	}
	if reply, ok := errors.AsType[redis.Error](err); ok {
		return serverError(reply.Error())
	}
	// Older failover clients keep only the text of what each Sentinel replied.
	if _, replies, ok := strings.Cut(err.Error(), "sentinels specified in configuration are unreachable: "); ok {
		for reply := range strings.SplitSeq(replies, "\n") {
			if refusal := serverError(reply); IsPermanent(refusal) {
				return refusal
			}
		}
	}
	return err
}

// serverError drops the generic code ERR. A server that lacks a command quotes its
// arguments, which for AUTH hold the password, so those are cut off too.
func serverError(reply string) error {
	reply, _, _ = strings.Cut(reply, ", with args beginning with")
	return ServerError(strings.TrimPrefix(reply, "ERR "))
}
