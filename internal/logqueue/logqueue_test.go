package logqueue

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStuckHandlerGetsTheRecordsInOrderAndIsToldOfThoseDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, in := io.Pipe()
		q := New(slog.New(slog.NewTextHandler(in, nil)))
		log := q.Logger().With("cache", "product")
		log.Debug("below the level")
		log.Info("record", "n", 0)
		synctest.Wait() // the handler is stuck on the first
		for n := range capacity + 3 {
			log.Info("record", "n", n+1)
		}
		start := time.Now()
		if q.Flush(time.Second); time.Since(start) != time.Second {
			t.Errorf("Flush waited %v, want its limit", time.Since(start))
		}

		lines := bufio.NewScanner(out)
		for n := range capacity + 2 {
			want := fmt.Sprint("cache=product n=", n)
			if n > capacity {
				want = "records=3"
			}
			if !lines.Scan() || !strings.HasSuffix(lines.Text(), want) {
				t.Fatalf("got %q, want %q", lines.Text(), want)
			}
		}
		q.Flush(time.Hour)
		if time.Since(start) != time.Second {
			t.Error("Flush waited for an empty queue")
		}
	})
}
