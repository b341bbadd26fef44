package proxy_test

import (
	"io"
	"testing"

	"github.com/leveecache/levee/internal/testenv"
)

func TestLoseMessagesDropsThoseOfOneChannelAndNothingElse(t *testing.T) {
	const (
		message = "3\r\n$7\r\nmessage\r\n$4\r\nnews\r\n$2\r\nhi\r\n"
		other   = "*3\r\n$7\r\nmessage\r\n$6\r\nnews:1\r\n$2\r\nhi\r\n"
		nested  = "%1\r\n+key\r\n*3\r\n:7\r\n$-1\r\n*" + message
	)
	r := newRig(t)
	r.LoseMessages("news")
	client, server := r.connect()
	_, err := io.WriteString(server, "*"+message+other+">"+message+nested)
	testenv.Check(t, err)
	server.Close()
	got, err := io.ReadAll(client)
	testenv.Check(t, err)
	if string(got) != other+nested || r.LostMessages() != 2 {
		t.Errorf("got %q, with %d messages lost", got, r.LostMessages())
	}
}
