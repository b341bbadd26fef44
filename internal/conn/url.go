package conn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	defaultPort = "6379"
	// defaultDialTimeout bounds connecting and the TLS handshake together.
	defaultDialTimeout = time.Second
	// leastReplyTimeout ends a command that its caller gave up long before. It is
	// long enough for a large transfer.
	leastReplyTimeout = 5 * time.Second
)

// parameters are all that a URL may have. One that was ignored, such as ssl,
// could leave a password unprotected.
var parameters = []string{
	"addr", "client_name", "db", "dial_timeout", "master_set", "protocol",
	"sentinel_password", "sentinel_username", "skip_verify", "write_timeout",
}

type config struct {
	network        string
	seeds          []string
	masterSet      string
	data, sentinel login
	clientName     string
	tls            *tls.Config

	dialTimeout, replyTimeout time.Duration
	silence                   time.Duration // see Options.Timeout
}

// A login is how a connection authenticates, and the database that it selects.
type login struct {
	credentials func(context.Context) (user, password string, err error)
	db          int
}

func fixedCredentials(user, password string) func(context.Context) (string, string, error) {
	return func(context.Context) (string, string, error) { return user, password, nil }
}

// parseURL quotes no value from the URL in its errors: when a password is not
// percent-encoded, pieces of it land in the port, the path or the query.
func parseURL(raw string, opts Options) (*config, error) {
	cfg := &config{network: "tcp", tls: opts.TLS.Clone(), silence: cmp.Or(opts.Timeout, time.Second)}
	if err := cfg.parse(raw); err != nil {
		return nil, fmt.Errorf("invalid Redis URL: %w", err)
	}
	if opts.Credentials != nil {
		cfg.data.credentials = opts.Credentials
	}
	if cfg.sentinel.credentials == nil {
		cfg.sentinel.credentials = cfg.data.credentials
	}
	return cfg, nil
}

func (cfg *config) parse(raw string) error {
	u, err := url.Parse(raw)
	switch {
	case err != nil && strings.Contains(raw[strings.LastIndexByte(raw, '@')+1:], ","), err == nil && strings.Contains(u.Host, ","):
		return errors.New("it takes one host: give each further one as ?addr=HOST:PORT")
	case err != nil || u.Fragment != "" || strings.Contains(u.RawQuery, "@"):
		return errors.New("check the port, and percent-encode special characters in the password")
	case u.Scheme == "" || u.Opaque != "":
		return errors.New("it must begin with redis://, rediss:// or unix://")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return errors.New("malformed query")
	}
	password, _ := u.User.Password()
	cfg.data.credentials = fixedCredentials(u.User.Username(), password)
	if query.Has("sentinel_username") || query.Has("sentinel_password") {
		cfg.sentinel.credentials = fixedCredentials(query.Get("sentinel_username"), query.Get("sentinel_password"))
	}
	cfg.masterSet, cfg.clientName = query.Get("master_set"), query.Get("client_name")
	return cmp.Or(checkParameters(query), cfg.parseTLS(u.Scheme, query), cfg.parseSeeds(u, query), cfg.parseDatabase(u, query), cfg.parseTimeouts(query))
}

func checkParameters(query url.Values) error {
	for name := range query {
		if slices.Contains(parameters, name) {
			continue
		}
		quoted := " " + strconv.Quote(name)
		if query.Has("sentinel_password") { // it may be the rest of that, after an &
			quoted = ""
		}
		return fmt.Errorf("unknown parameter%s: TLS is chosen by rediss://, and the parameters are %s", quoted, strings.Join(parameters, ", "))
	}
	// levee needs nothing of RESP3, and speaks RESP2, which every server does.
	if !slices.Contains([]string{"", "2", "3"}, query.Get("protocol")) {
		return errors.New("protocol must be 2 or 3")
	}
	return nil
}

func (cfg *config) parseTLS(scheme string, query url.Values) error {
	skip, err := strconv.ParseBool(cmp.Or(query.Get("skip_verify"), strconv.FormatBool(query.Has("skip_verify"))))
	if err != nil {
		return errors.New("skip_verify must be true or false")
	}
	switch scheme {
	case "rediss", "valkeys":
		cfg.tls = cmp.Or(cfg.tls, &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: skip})
	case "redis", "valkey", "unix":
		if cfg.tls == nil && query.Has("skip_verify") {
			return errors.New("skip_verify needs TLS, which is chosen by rediss://")
		}
	default:
		return errors.New("the scheme must be redis, rediss or unix")
	}
	return nil
}

func (cfg *config) parseSeeds(u *url.URL, query url.Values) error {
	if u.Scheme == "unix" {
		if u.Host != "" || u.Path == "" || query.Has("addr") || query.Has("master_set") || cfg.tls != nil {
			return errors.New("unix:// takes an absolute path, and no addr, master_set or TLS")
		}
		cfg.network, cfg.seeds = "unix", []string{strings.TrimSpace(u.Path)}
		return nil
	}
	for _, addr := range append([]string{u.Host}, query["addr"]...) {
		host, port, err := net.SplitHostPort(addr)
		if err != nil { // there is no port
			host = strings.Trim(addr, "[]")
		}
		if strings.Contains(addr, ",") {
			return errors.New("addr takes one host: repeat it for each")
		}
		port = cmp.Or(port, defaultPort)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return errors.New("a port must be from 1 to 65535")
		}
		cfg.seeds = append(cfg.seeds, net.JoinHostPort(cmp.Or(host, u.Hostname(), "localhost"), port))
	}
	return nil
}

func (cfg *config) parseDatabase(u *url.URL, query url.Values) (err error) {
	number := "0"
	if u.Scheme != "unix" {
		if number = cmp.Or(strings.TrimPrefix(u.Path, "/"), number); strings.Contains(number, "/") {
			return errors.New("the path must be a database number")
		}
	}
	if query.Has("db") {
		number = query.Get("db")
	}
	if cfg.data.db, err = strconv.Atoi(number); err != nil || cfg.data.db < 0 {
		return errors.New("invalid or negative database number")
	}
	return nil
}

func (cfg *config) parseTimeouts(query url.Values) error {
	parse := func(name string, d *time.Duration, usual time.Duration) (err error) {
		if query.Has(name + "_timeout") {
			if *d, err = time.ParseDuration(query.Get(name + "_timeout")); err != nil || *d < 0 {
				return fmt.Errorf("invalid or negative %s timeout", name)
			}
		}
		*d = cmp.Or(*d, usual)
		return nil
	}
	return cmp.Or(
		parse("dial", &cfg.dialTimeout, defaultDialTimeout),
		parse("write", &cfg.replyTimeout, max(leastReplyTimeout, cfg.silence)))
}
