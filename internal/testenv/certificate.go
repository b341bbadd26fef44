package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	caFile   = "ca.pem"
	certFile = "cert.pem"
	keyFile  = "key.pem"
)

// An authority signs the certificates of all servers, so that they trust each other.
type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

var sharedAuthority = sync.OnceValues(func() (a authority, err error) {
	a.cert, a.key, err = issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "levee test CA"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil, nil)
	return a, err
})

// writeCertificates writes the CA and a certificate for loopback, with both of its
// names or only one. It returns a client's configuration that trusts them.
func writeCertificates(dir, only string) (*tls.Config, error) {
	ca, err := sharedAuthority()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "levee test server"}}
	if only != loopback {
		template.DNSNames = []string{"localhost"}
	}
	if only != "localhost" {
		template.IPAddresses = []net.IP{net.ParseIP(loopback)}
	}
	leaf, key, err := issue(template, ca.cert, ca.key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	write := func(name, kind string, der []byte) error {
		return os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca.cert)
	return &tls.Config{RootCAs: roots}, errors.Join(
		write(caFile, "CERTIFICATE", ca.cert.Raw),
		write(certFile, "CERTIFICATE", leaf.Raw),
		write(keyFile, "PRIVATE KEY", keyDER))
}

// issue signs template for a new key. With no parent it signs itself.
func issue(template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if parent == nil {
		parent, parentKey = template, key
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 1, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return cert, key, err
}
