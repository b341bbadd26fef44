package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// NewTwemproxy starts a twemproxy in front of a server, and returns its URL.
func NewTwemproxy(tb testing.TB, server *Redis) string {
	tb.Helper()
	program := Program(tb, "twemproxy (Debian: nutcracker)", "nutcracker", "/usr/sbin/nutcracker")
	var ports [2]port
	for i := range ports {
		var err error
		ports[i], err = reservePort()
		Check(tb, err)
		tb.Cleanup(ports[i].release)
	}
	listen, stats, dir := ports[0], ports[1], tb.TempDir()
	config := fmt.Sprintf("pool:\n  listen: %s\n  redis: true\n  servers:\n    - %s:1\n", listen.addr(), server.Addr())
	Check(tb, os.WriteFile(filepath.Join(dir, "proxy.yml"), []byte(config), 0o600))
	cmd := exec.Command(program, "--conf-file=proxy.yml", "--stats-addr="+loopback, "--stats-port="+stats.number)
	cmd.Dir = dir
	p, err := launch(cmd, "") // it prints nothing
	Check(tb, err)
	tb.Cleanup(func() { p.stop(os.Kill) })
	Check(tb, await("twemproxy to listen", func() error {
		c, err := net.Dial("tcp", listen.addr())
		if err == nil {
			c.Close()
		}
		return err
	}))
	return "redis://" + listen.addr()
}
