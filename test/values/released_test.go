package values_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/testenv"
)

const maxBytes = 1 << 20

func newCodec[V any](t *testing.T, custom codec.Custom[V]) *codec.Codec[V] {
	t.Helper()
	c, err := codec.New(custom, "", codec.Fields{})
	testenv.Check(t, err)
	return c
}

type stored struct {
	shape   uint64
	payload string
}

// A sample is how a value is stored today, and a way to read its type.
type sample struct {
	stored
	// rewrite decodes a payload and encodes it again.
	rewrite func(payload string) (string, error)
}

func sampleOf[V any](t *testing.T, custom codec.Custom[V], v V) sample {
	c := newCodec(t, custom)
	p, err := c.Encode(v, maxBytes)
	testenv.Check(t, err)
	return sample{stored{c.Shape(), p.Data}, func(payload string) (string, error) {
		v, err := c.Decode(codec.Payload{Data: payload}, maxBytes)
		if err != nil {
			return "", err
		}
		p, err := c.Encode(v, maxBytes)
		return p.Data, err
	}}
}

// released returns what the first release stored. Never change that file.
func released(t *testing.T, name string) (s stored) {
	text, err := os.ReadFile("testdata/released.txt")
	testenv.Check(t, err)
	_, line, _ := strings.Cut("\n"+string(text), "\n"+name+" ")
	_, err = fmt.Sscanf(line, "%x %x", &s.shape, &s.payload)
	testenv.Check(t, err)
	return s
}

func TestEntriesOfTheFirstReleaseAreHitsAndAreWrittenAlike(t *testing.T) {
	hits, _ := samples(t)
	for name, now := range hits {
		old := released(t, name)
		if again, err := now.rewrite(old.payload); now.stored != old || again != old.payload {
			t.Errorf("%s was stored as %x and is now %x; read and stored again it is %x: %v", name, old, now.stored, again, err)
		}
	}
}

func TestALocalTimeOfTheFirstReleaseIsAHit(t *testing.T) {
	old, c := released(t, "local"), newCodec[time.Time](t, nil) // written in New York
	got, err := c.Decode(codec.Payload{Data: old.payload}, maxBytes)
	if err != nil || c.Shape() != old.shape || got.String() != noon.In(newYork(t)).String() {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestEntriesOfTheFirstReleaseThatCouldBeWrongAreMisses(t *testing.T) {
	_, misses := samples(t)
	for name, now := range misses {
		old := released(t, name)
		if _, err := now.rewrite(old.payload); now.shape == old.shape && err == nil {
			t.Errorf("%s is a hit", name)
		}
	}
}
