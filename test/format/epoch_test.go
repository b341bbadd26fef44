package format_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/testenv"
)

func TestClearLeavesItsEpochInEveryCopy(t *testing.T) {
	names := store.NamesOf("levee:product")
	for name, ahead := range map[string]time.Duration{"a journal in the past": -time.Hour, "a journal ahead of the clock": time.Hour} {
		t.Run(name, func(t *testing.T) {
			sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
				fleet, old := pageFleet(t, site), time.Now().Add(ahead).UnixMicro()
				site.Do(t, "ZADD", names.Tags, "0", fmt.Sprint(old, " 0 ", old))
				writer, err := levee.NewInvalidator[int64](fleet.Client(), "product")
				testenv.Check(t, err)
				testenv.Check(t, writer.Clear(t.Context()))

				epoch := strings.Fields(site.Do(t, "ZRANGE", names.Tags, "0", "0"))[0]
				var copies []string
				for _, key := range names.Epochs {
					copies = append(copies, site.Do(t, "GET", key))
				}
				if epoch <= fmt.Sprint(old) || !slices.Equal(copies, []string{epoch, epoch, epoch}) {
					t.Errorf("the epoch has gone from %d to %s, and its copies are %v", old, epoch, copies)
				}
			})
		})
	}
}
