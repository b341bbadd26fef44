package testenv

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// adminUser, whose password is its name, keeps Do working whatever a test does
// to the default user.
const adminUser = "testenv"

// uncounted are the commands that say nothing about a client's work. A new
// Valkey has run CONFIG GET before any client connects.
var uncounted = []string{"auth", "hello", "ping", "info", "config|get", "config|resetstat"}

// Do runs a command with all rights, on a connection of its own. It returns
// the reply as text, an array with one element a line, and nil as "".
func (r *Redis) Do(args ...string) (string, error) {
	values, err := r.List(args...)
	return strings.Join(values, "\n"), err
}

// List is Do for an array, which it flattens.
func (r *Redis) List(args ...string) ([]string, error) {
	// Dialing here keeps go-redis from retrying, and from logging a failure.
	socket, err := net.Dial("tcp", r.Addr())
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	if cfg := r.TLSConfig(); cfg != nil {
		cfg.ServerName = cmp.Or(r.opts.CertifyOnly, loopback)
		socket = tls.Client(socket, cfg)
	}
	client := redis.NewClient(&redis.Options{
		Dialer:   func(context.Context, string, string) (net.Conn, error) { return socket, nil },
		Username: adminUser, Password: adminUser,
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, ReadTimeout: patience,
	})
	defer client.Close()
	command := make([]any, len(args))
	for i, arg := range args {
		command[i] = arg
	}
	reply, err := client.Do(context.Background(), command...).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return nil, fmt.Errorf("%s on %s: %w", args[0], r.Addr(), err)
	}
	return flatten(nil, reply), nil
}

func flatten(values []string, reply any) []string {
	switch reply := reply.(type) {
	case nil:
		return append(values, "")
	case []any:
		for _, item := range reply {
			values = flatten(values, item)
		}
		return values
	}
	return append(values, fmt.Sprint(reply))
}

// expect fails unless the reply to a command contains want.
func (r *Redis) expect(want string, args ...string) error {
	got, err := r.Do(args...)
	if err == nil && !strings.Contains(got, want) {
		err = fmt.Errorf("%v on %s lacks %q:\n%s", args, r.Addr(), want, got)
	}
	return err
}

// Info returns a field of a section of INFO, or "" if there is no such field.
func (r *Redis) Info(section, field string) (string, error) {
	info, err := r.Do("INFO", section)
	_, rest, _ := strings.Cut(info, "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value, err
}

// Count is Info for a field that is a whole number.
func (r *Redis) Count(section, field string) (int64, error) {
	value, err := r.Info(section, field)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(value, 10, 64)
}

// Calls counts the commands that the server has run since it started or since
// CONFIG RESETSTAT, by lower-case name, such as "mget" or "cluster|nodes".
// Commands run by scripts count too. Handshakes, PING and the like do not.
func (r *Redis) Calls() (Calls, error) {
	stats, err := r.Do("INFO", "commandstats")
	calls := Calls{}
	for line := range strings.Lines(stats) {
		name, rest, ok := strings.Cut(strings.TrimPrefix(line, "cmdstat_"), ":calls=")
		if ok && !slices.Contains(uncounted, name) {
			count, _, _ := strings.Cut(rest, ",")
			if calls[name], err = strconv.Atoi(count); err != nil {
				break
			}
		}
	}
	return calls, err
}

// Calls holds a count for each command name.
type Calls map[string]int

// Total sums the counts.
func (c Calls) Total() (total int) {
	for _, n := range c {
		total += n
	}
	return total
}
