package conn

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

// connectTLS verifies a node under its own name. Cluster and Sentinel often
// announce IP addresses, and then the certificate may have either that address
// or the host name of the URL.
func (d *dialer) connectTLS(ctx context.Context, p *peer, addr string) (secure, raw net.Conn, err error) {
	host, _, _ := net.SplitHostPort(addr)
	seedHost, _, _ := net.SplitHostPort(d.seeds[0])
	names := []string{host}
	switch {
	case d.tls.ServerName != "":
		names = []string{d.tls.ServerName}
	case net.ParseIP(host) == nil || net.ParseIP(seedHost) != nil:
	case p.certifiesIP.Load():
		names = []string{host, seedHost}
	default:
		names = []string{seedHost, host}
	}
	for _, name := range names {
		cfg := d.tls.Clone()
		cfg.ServerName = name
		if secure, raw, err = handshake(ctx, addr, cfg); err == nil {
			p.certifiesIP.Store(name == host)
		}
		if _, misnamed := errors.AsType[x509.HostnameError](err); !misnamed {
			break
		}
	}
	return secure, raw, err
}

// errNoHandshake marks the failures that came after the server had accepted.
var errNoHandshake = errors.New("the TLS handshake failed")

func handshake(ctx context.Context, addr string, cfg *tls.Config) (_, raw net.Conn, err error) {
	if raw, err = new(net.Dialer).DialContext(ctx, "tcp", addr); err != nil {
		return nil, nil, err
	}
	secure := tls.Client(raw, cfg)
	if err := secure.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, nil, fmt.Errorf("%w: %w", errNoHandshake, err)
	}
	return secure, raw, nil
}

// tlsAlerts are parts of the alerts by which a server rejects a client's
// settings. crypto/tls exports no type for an alert that it has received.
var tlsAlerts = []string{"certificate", "handshake failure", "protocol version", "insufficient security"}

// isTLSRefusal reports whether either side has rejected the other.
func isTLSRefusal(err error) bool {
	if err == nil {
		return false
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	_, alert, _ := strings.Cut(err.Error(), "tls: ")
	return untrusted || notTLS || slices.ContainsFunc(tlsAlerts, func(part string) bool { return strings.Contains(alert, part) })
}
