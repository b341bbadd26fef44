package loader

import (
	"log/slog"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"
	"weak"

	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/meter"
	"github.com/leveecache/levee/internal/mono"
)

func TestAnIdleLoaderLetsGoOfTheKeysThatItHasLoaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := mono.NewClock()
		l := &Loader{Runner: &Runner{Ctx: t.Context(), Clock: clock}, Meters: new(meter.Cache)}
		l.Breaker = gate.NewBreaker(clock, 20, slog.New(slog.DiscardHandler), "row", 0)
		load := func() weak.Pointer[[64]byte] {
			key := new([64]byte)
			ids := []string{unsafe.String(&key[0], len(key))}
			l.Breaker.Began(ids, clock.Now())
			l.Meters.KeysLoaded.Add(1)
			l.watchBurst()
			l.Breaker.Returned(ids, false)
			return weak.Make(key)
		}
		key := load()
		time.Sleep(time.Second)
		if runtime.GC(); key.Value() != nil {
			t.Error("the breaker still has the key")
		}
		runtime.KeepAlive(l)
	})
}
