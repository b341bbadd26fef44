package rueidisconn

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

const (
	// dialTimeout bounds connecting, and then the handshake. A dial into a
	// black hole has to end soon, since no other starts before it has.
	dialTimeout = time.Second

	// A connection that has had no reply for pingAfter is sent a PING, and is
	// given up if that stays unanswered for pingTimeout. This is a backstop,
	// long enough for a large transfer: see [link.doubt] for the usual way.
	pingAfter   = 500 * time.Millisecond
	pingTimeout = 5 * time.Second

	// A subscription has no callers who would notice its silence.
	subscriptionPingTimeout = time.Second
)

type config struct {
	seeds     []string
	masterSet string
	data      *dialer
	sentinel  *dialer
}

// parseURL quotes no part of the URL in its errors: when a password is not
// percent-encoded, pieces of it land in the port, the path or the query.
func parseURL(raw string, opts Options) (config, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Fragment != "" || strings.Contains(u.RawQuery, "@") {
		return config{}, errors.New("invalid Redis URL: check the port, and percent-encode special characters in the password")
	}
	if u.Scheme == "" || u.Opaque != "" {
		return config{}, errors.New("invalid Redis URL: it must begin with redis://, rediss:// or unix://")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return config{}, errors.New("invalid Redis URL: malformed query")
	}
	opt, err := rueidis.ParseURL(raw)
	if err != nil {
		what, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "redis: "), ":")
		return config{}, fmt.Errorf("invalid Redis URL: %s", what)
	}
	if opt.SelectDB < 0 || opt.Dialer.Timeout < 0 || opt.ConnWriteTimeout < 0 {
		return config{}, errors.New("invalid Redis URL: negative database number or timeout")
	}

	data := &dialer{network: "tcp", option: tuned(opt), credentials: opts.Credentials}
	data.tls = cmp.Or(opts.TLS, opt.TLSConfig).Clone()
	if opts.TLS == nil && data.tls != nil {
		data.tls.ServerName = "" // chosen for each node
	}
	data.seedHost, _, _ = net.SplitHostPort(opt.InitAddress[0])
	if u.Scheme == "unix" {
		if u.Host != "" || u.Path == "" || len(opt.InitAddress) > 1 || query.Has("master_set") || opts.TLS != nil {
			return config{}, errors.New("invalid Redis URL: unix:// takes an absolute path, and no addr, master_set or TLS")
		}
		data.network = "unix"
	}

	sentinel := *data
	sentinel.option.SelectDB = 0
	if query.Has("sentinel_username") || query.Has("sentinel_password") {
		sentinel.credentials = nil
		sentinel.option.Username = query.Get("sentinel_username")
		sentinel.option.Password = query.Get("sentinel_password")
	}
	return config{seeds: opt.InitAddress, masterSet: opt.Sentinel.MasterSet, data: data, sentinel: &sentinel}, nil
}

// tuned returns the options of a client for one connection to one node.
func tuned(fromURL rueidis.ClientOption) rueidis.ClientOption {
	return rueidis.ClientOption{
		Username:    fromURL.Username,
		Password:    fromURL.Password,
		ClientName:  fromURL.ClientName,
		SelectDB:    fromURL.SelectDB,
		AlwaysRESP2: fromURL.AlwaysRESP2,

		Dialer:           net.Dialer{Timeout: cmp.Or(fromURL.Dialer.Timeout, dialTimeout), KeepAlive: pingAfter},
		ConnWriteTimeout: fromURL.ConnWriteTimeout,

		ForceSingleClient: true,
		DisableCache:      true, // several managed services lack client tracking
		DisableRetry:      true, // reads would be retried without limit
		ClientSetInfo:     rueidis.DisableClientSetInfo,

		// Otherwise a lone call's deadline closes the connection under others.
		AlwaysPipelining: true,

		// One connection for each link, however long the pipeline.
		PipelineMultiplex: -1,
		BlockingPipeline:  -1,

		RingScaleEachConn:   8,
		ReadBufferEachConn:  64 << 10,
		WriteBufferEachConn: 32 << 10,
	}
}
