package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/leveecache/levee"
)

// A blob is a value of a chosen size.
type blob struct {
	ID   int64
	Body []byte
}

// prose is random words, which compress about as well as real text.
var prose = sync.OnceValue(func() []byte {
	random := rand.New(rand.NewPCG(3, 4))
	words := make([][]byte, 4096)
	for i := range words {
		for range 2 + random.IntN(8) {
			words[i] = append(words[i], byte('a'+random.IntN(26)))
		}
	}
	zipf := rand.NewZipf(random, 1.1, 2, uint64(len(words)-1))
	var text []byte
	for len(text) < bigBytes {
		text = append(append(text, words[zipf.Uint64()]...), ' ')
	}
	return text
})

// bodyOf returns the body of a blob that takes about size bytes with its id.
func bodyOf(size int) []byte { return prose()[:size-8] }

// verify compares the id, the length and the end of the body, at a cost that
// does not grow with the value.
func (v blob) verify(id int64, body []byte) error {
	if v.ID != id || len(v.Body) != len(body) || !bytes.HasSuffix(v.Body, body[len(body)-8:]) {
		return fmt.Errorf("%w for blob %d: id %d with %d bytes", errWrong, id, v.ID, len(v.Body))
	}
	return nil
}

var (
	besideReads  = subject{name: "levee beside 2 MB reads", role: roleReference}
	besideWrites = subject{name: "levee beside 2 MB writes", role: roleReference}
)

func (b *bench) besideBigRow() row {
	return row{
		name: "beside-2MB", title: "Redis hits of 500 bytes on 8 goroutines, while another uses a 2 MB value through the same client",
		subjects: []subject{leveeCache, besideReads, besideWrites}, metrics: []metric{p99, p999, p50, perSecond},
		run: b.besideBig,
	}
}

func (b *bench) besideBig(ctx context.Context, s subject) (sample, error) {
	client, err := levee.Open(b.redis.URL(), quiet)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	const bigID = -1
	small, big := bodyOf(500), bodyOf(bigBytes)
	body := func(id int64) []byte {
		if id == bigID {
			return big
		}
		return small
	}
	cache, err := levee.New(client, "blob", levee.Options[int64, blob]{
		TTL: ttl, Local: levee.LocalOptions{MaxBytes: levee.Off},
		Load: func(_ context.Context, id int64) (blob, error) { return blob{id, body(id)}, nil },
	})
	if err != nil {
		return nil, err
	}
	read := func(id int64) call {
		return func(ctx context.Context) error {
			v, err := cache.Get(ctx, id)
			if err != nil {
				return err
			}
			return v.verify(id, body(id))
		}
	}
	neighbour := map[string]call{
		besideReads.name: read(bigID),
		besideWrites.name: func(ctx context.Context) error {
			return unlessUnconfirmed(cache.Set(ctx, bigID, blob{bigID, big}))
		},
	}[s.name]

	var (
		background   sync.WaitGroup
		neighbourErr error
	)
	running, stop := context.WithCancel(ctx)
	background.Go(func() {
		for neighbour != nil && neighbourErr == nil && running.Err() == nil {
			neighbourErr = neighbour(ctx)
		}
	})
	result, err := b.throughput(ctx, 8, 1, func(worker int) call { return read(int64(worker)) })
	stop()
	background.Wait()
	return result, errors.Join(err, neighbourErr)
}
