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

func reservePort() (port, error) {
	for range 200 {
		p := port{number: strconv.Itoa(12000 + rand.IntN(20000))}
		var err error
		if p.lock, err = net.ListenPacket("udp", p.addr()); err != nil {
			continue
		}
		if l, err := net.Listen("tcp", p.addr()); err == nil {
			l.Close()
			return p, nil
		}
		p.release()
	}
	return port{}, errors.New("no free loopback port")
}

func (p port) addr() string { return net.JoinHostPort(loopback, p.number) }

func (p port) release() {
	if p.lock != nil {
		p.lock.Close()
	}
}
