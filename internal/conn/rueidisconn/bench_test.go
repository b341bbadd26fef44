package rueidisconn_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/rueidis"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/conn/rueidisconn"
	"github.com/leveecache/levee/internal/testenv"
)

// BenchmarkMGET sets the adapter beside bare rueidis, with and without
// pipelining, for one caller.
func BenchmarkMGET(b *testing.B) {
	r := testenv.NewRedis(b, testenv.RedisOptions{})
	keys := make([]string, 100)
	for i := range keys {
		keys[i] = "key" + strconv.Itoa(i)
		_, err := r.Do("SET", keys[i], strings.Repeat("v", 300))
		testenv.Check(b, err)
	}
	for _, n := range []int{1, len(keys)} {
		args := append([]string{"MGET"}, keys[:n]...)
		b.Run(strconv.Itoa(n)+"/adapter", func(b *testing.B) {
			c := open(b, r.URL(), rueidisconn.Options{})
			cmds := []conn.Command{{Args: args, FirstKey: 1, Keys: n}}
			b.ReportAllocs()
			for b.Loop() {
				if err := c.Do(context.Background(), cmds)[0].Err; err != nil {
					b.Fatal(err)
				}
			}
		})
		for _, pipelining := range []bool{true, false} {
			b.Run(strconv.Itoa(n)+"/bare/pipelining="+strconv.FormatBool(pipelining), func(b *testing.B) {
				c, err := rueidis.NewClient(rueidis.ClientOption{
					InitAddress: []string{r.Addr()}, DisableCache: true, AlwaysPipelining: pipelining, PipelineMultiplex: -1,
				})
				testenv.Check(b, err)
				defer c.Close()
				b.ReportAllocs()
				for b.Loop() {
					if err := c.Do(context.Background(), c.B().Arbitrary(args...).Build()).Error(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
