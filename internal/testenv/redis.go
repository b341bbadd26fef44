package testenv

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// RedisOptions describe a server. The zero value is a plain one.
type RedisOptions struct {
	// Config holds more lines of redis.conf, such as "maxmemory 2mb" or
	// "user app on >secret ~* &* +@all".
	Config []string

	// Password is the default user's. URL includes it.
	Password string

	// TLS makes the port speak only TLS, under a CA made for this process.
	TLS bool

	// CertifyOnly leaves one name in the certificate: "localhost" or "127.0.0.1".
	CertifyOnly string

	// Unix makes URL name the server's unix socket.
	Unix bool
}

// Redis is one redis-server process.
type Redis struct {
	opts     RedisOptions
	sentinel bool
	dir      string
	port     port
	tls      *tls.Config

	mu      sync.Mutex
	process *process
}

// NewRedis is [StartRedis] for a test.
func NewRedis(tb testing.TB, opts RedisOptions) *Redis {
	tb.Helper()
	r, err := StartRedis(opts)
	return own(tb, r, err)
}

// StartRedis starts a standalone server that saves nothing unless told to.
func StartRedis(opts RedisOptions) (*Redis, error) {
	return startServer(&Redis{opts: opts})
}

func startServer(r *Redis) (*Redis, error) {
	err := r.configure()
	if err == nil {
		err = r.launch()
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Redis) configure() (err error) {
	if r.dir, err = os.MkdirTemp("", "levee-redis-"); err != nil {
		return err
	}
	if r.port.number == "" {
		if r.port, err = reservePort(); err != nil {
			return err
		}
	}
	lines := []string{
		"bind " + loopback,
		"port " + r.port.number,
		fmt.Sprintf("user %s on >%[1]s ~* &* +@all", adminUser),
	}
	if !r.sentinel {
		lines = append(lines, `save ""`, "repl-diskless-sync-delay 0", "masteruser "+adminUser, "masterauth "+adminUser)
		if !isRedis6() {
			lines = append(lines, "enable-debug-command local")
		}
	}
	if r.opts.Unix {
		lines = append(lines, fmt.Sprintf("unixsocket %q", r.socket()))
	}
	if r.opts.Password != "" {
		lines = append(lines, fmt.Sprintf("requirepass %q", r.opts.Password))
	}
	if r.opts.TLS {
		if r.tls, err = writeCertificates(r.dir, r.opts.CertifyOnly); err != nil {
			return err
		}
		lines = append(lines, "port 0", "tls-port "+r.port.number, "tls-auth-clients no", "tls-replication yes",
			"tls-cert-file "+certFile, "tls-key-file "+keyFile, "tls-ca-cert-file "+caFile)
	}
	config := strings.Join(append(lines, r.opts.Config...), "\n") + "\n"
	return os.WriteFile(filepath.Join(r.dir, "redis.conf"), []byte(config), 0o600)
}

func (r *Redis) launch() error {
	binary, err := serverProgram()
	if err != nil {
		return err
	}
	cmd, ready := exec.Command(binary, filepath.Join(r.dir, "redis.conf")), "ready to accept connections"
	if r.sentinel {
		cmd.Args, ready = append(cmd.Args, "--sentinel"), "+monitor"
	}
	cmd.Dir = r.dir
	p, err := launch(cmd, ready)
	if err == nil {
		r.mu.Lock()
		r.process = p
		r.mu.Unlock()
	}
	return err
}

func (r *Redis) current() *process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.process
}

// running reports whether the server is neither killed nor frozen.
func (r *Redis) running() bool {
	p := r.current()
	return !p.gone() && !p.frozen.Load()
}

func (r *Redis) socket() string { return filepath.Join(r.dir, "redis.sock") }

// Addr returns the server's host and port.
func (r *Redis) Addr() string { return r.port.addr() }

// URL returns a URL that logs in as the default user.
func (r *Redis) URL() string {
	u := url.URL{Scheme: "redis", Host: r.Addr()}
	if r.opts.Unix {
		u = url.URL{Scheme: "unix", Path: r.socket()}
	} else if r.opts.TLS {
		u.Scheme = "rediss"
	}
	if r.opts.Password != "" {
		u.User = url.UserPassword("", r.opts.Password)
	}
	return u.String()
}

// TLSConfig returns a client's configuration that trusts the server's CA, or
// nil for a server without TLS.
func (r *Redis) TLSConfig() *tls.Config { return r.tls.Clone() }

// ClientCertificate returns a certificate that the server accepts from a client.
func (r *Redis) ClientCertificate() (tls.Certificate, error) {
	return tls.LoadX509KeyPair(filepath.Join(r.dir, certFile), filepath.Join(r.dir, keyFile))
}

// Kill ends the server with SIGKILL. Its port stays reserved for a restart.
func (r *Redis) Kill() { r.current().stop(os.Kill) }

// Restart kills the server if it runs, and starts it again with no data.
func (r *Redis) Restart() error {
	r.Kill()
	if err := os.Remove(filepath.Join(r.dir, "dump.rdb")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return r.launch()
}

// RestartFromSave is Restart with the data of the last SAVE.
func (r *Redis) RestartFromSave() error {
	r.Kill()
	return r.launch()
}

// RestartCleanly has the server save its data as it stops, and starts it again.
func (r *Redis) RestartCleanly() error {
	_, _ = r.Do("SHUTDOWN", "SAVE") // it hangs up without a reply
	err := await("the server to stop", func() error {
		if !r.current().gone() {
			return errors.New("it still runs")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.launch()
}

// Freeze stops the server with SIGSTOP: it takes connections and answers nothing.
func (r *Redis) Freeze() error { return r.current().freeze() }

// Thaw lets a frozen server go on.
func (r *Redis) Thaw() error { return r.current().thaw() }

// Close kills the server and removes its files.
func (r *Redis) Close() {
	r.Kill()
	r.port.release()
	os.RemoveAll(r.dir)
}
