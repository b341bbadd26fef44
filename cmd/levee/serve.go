package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/live"
	"github.com/leveecache/levee/cmd/levee/internal/stage"
)

type serving struct {
	URL string `json:"url"`
}

func (s serving) String() string {
	return "Open " + s.URL + " and set off an incident. Ctrl-C ends the demo.\n"
}

// serve runs the live page until ctx ends, which is its normal end.
func serve(ctx context.Context, c *console, s *stage.Stage, listener net.Listener) error {
	show, err := live.Start(ctx, s, live.Full)
	if err != nil {
		return err
	}
	defer show.Close()
	if err := c.print(serving{URL: "http://" + listener.Addr().String() + "/"}); err != nil {
		return err
	}
	web := &http.Server{Handler: show.Handler(), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { web.Close() })
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
