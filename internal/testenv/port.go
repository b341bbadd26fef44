package testenv

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// A port is a TCP port that stays ours while its server is down. It lies below
// the range that kernels hand out, and the UDP port of the same number is held
// as a lock that other test processes respect.
type port struct {
	number string
	lock   net.PacketConn
}

const (
	firstPort, lastPort = 12000, 31999
	// busOffset is how far above a Cluster node's port its bus listens.
	busOffset = 10000
)

var errNoPort = errors.New("no free loopback port")

func reservePort() (port, error) {
	for range 200 {
		if p, ok := tryPort(firstPort + rand.IntN(lastPort-firstPort)); ok {
			return p, nil
		}
	}
	return port{}, errNoPort
}

// reserveClusterPorts reserves a node's port and that of its bus.
func reserveClusterPorts() (node, bus port, _ error) {
	for range 200 {
		number := firstPort + rand.IntN(lastPort-busOffset-firstPort)
		node, ok := tryPort(number)
		if !ok {
			continue
		}
		if bus, ok = tryPort(number + busOffset); ok {
			return node, bus, nil
		}
		node.release()
	}
	return port{}, port{}, errNoPort
}

func tryPort(number int) (port, bool) {
	p := port{number: strconv.Itoa(number)}
	var err error
	if p.lock, err = net.ListenPacket("udp", p.addr()); err != nil {
		return port{}, false
	}
	l, err := net.Listen("tcp", p.addr())
	if err != nil {
		p.release()
		return port{}, false
	}
	l.Close()
	return p, true
}

func (p port) addr() string { return net.JoinHostPort(loopback, p.number) }

func (p port) release() {
	if p.lock != nil {
		p.lock.Close()
	}
}
