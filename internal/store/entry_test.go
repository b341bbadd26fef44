package store

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/leveecache/levee/internal/mono"
)

// exact is the offset of a node whose clock reads 2027 at testNow.
func exact() *offset {
	d := 57*365*24*time.Hour - time.Duration(testNow)
	return &offset{least: d, most: d}
}

func encode(o *offset, values ...Value) string {
	b := appendHead(nil, 0, Untried, 0)
	for i := range values {
		b = appendSlot(b, &values[i], o)
	}
	return string(b)
}

const testNow = mono.Time(100 * 365 * 24 * time.Hour)

func anyValue(t *rapid.T) Value {
	loadedAt := testNow.Add(-time.Duration(rapid.IntRange(0, 1e9).Draw(t, "age")) * time.Millisecond)
	return Value{
		Shape:      rapid.Uint64Range(0, shapeMask).Draw(t, "shape"),
		Flags:      Flags(rapid.IntRange(0, 7).Draw(t, "flags")),
		LoadedAt:   loadedAt,
		FreshUntil: rapid.SampledFrom([]mono.Time{loadedAt, loadedAt.Add(time.Hour), mono.Never}).Draw(t, "expiry"),
		Stamp:      Stamp{rapid.Uint64Range(0, 1<<53).Draw(t, "epoch"), rapid.Uint64Range(0, 1<<53).Draw(t, "sequence")},
		Payload:    string(rapid.SliceOf(rapid.Byte()).Draw(t, "payload")),
	}
}

func TestValuesSurviveAnEntry(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o, want := exact(), []Value{anyValue(t), anyValue(t)}
		got := slices.Collect(Entry{raw: encode(o, want...), offset: o}.Values(testNow))
		for i := range got {
			got[i].Checksum = 0
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func TestDamagedSlotIsNoValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := exact()
		raw := []byte(encode(o, anyValue(t)))
		at := rapid.IntRange(headSize, len(raw)-1).Draw(t, "at")
		if rapid.Bool().Draw(t, "cut") {
			raw = raw[:at]
		} else {
			raw[at] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		}
		for v := range (Entry{raw: string(raw), offset: o}).Values(testNow) {
			t.Fatalf("read %+v", v)
		}
	})
}

func TestHeaderTakesAtMost64Bytes(t *testing.T) {
	if size := len(encode(exact(), Value{})); size > 64 {
		t.Fatalf("the header has %d bytes", size)
	}
}

func TestAValueFromAClockThatWasAheadKeepsItsAgeOrHasExpired(t *testing.T) {
	const ttl, age = 2 * time.Second, time.Second
	for name, c := range map[string]struct {
		ahead, want time.Duration
		seen        bool
	}{
		"a little":               {ahead: age + clockSlack/2, want: ttl},
		"seen to go back":        {ahead: time.Minute, seen: true, want: ttl - age},
		"before this one's time": {ahead: time.Minute},
	} {
		o, loadedAt := exact(), testNow.Add(c.ahead-age)
		if c.seen {
			o = (&offset{least: o.least + c.ahead, most: o.most + c.ahead, at: testNow}).refine(time.Duration(testNow)+o.least, testNow, testNow)
		}
		v, _ := Entry{raw: encode(o, Value{LoadedAt: loadedAt, FreshUntil: loadedAt.Add(ttl)}), offset: o}.Value(0, testNow)
		if left := v.FreshUntil.Sub(testNow); left > c.want || left < c.want-2*time.Millisecond {
			t.Errorf("%s: it is fresh for %v, want %v", name, left, c.want)
		}
	}
}

func TestTimesNeverComeBackLater(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		skew := time.Duration(rapid.Int64Range(-1e18, 1e18).Draw(t, "skew"))
		var o *offset
		now := testNow
		for range rapid.IntRange(1, 5).Draw(t, "readings") {
			out, back := rapid.Int64Range(0, 1e8).Draw(t, "out"), rapid.Int64Range(0, 1e8).Draw(t, "back")
			theirs := (time.Duration(now) + time.Duration(out) + skew).Truncate(time.Microsecond)
			o = o.refine(theirs, now, now+mono.Time(out+back))
			now += mono.Time(out + back)
			if skew < o.least || skew > o.most {
				t.Fatalf("a skew of %v is outside %+v", skew, o)
			}
		}
		if back := o.toLocal(o.toRedis(now)); back > now {
			t.Fatalf("%v came back as %v", now, back)
		}
	})
}

func FuzzEntry(f *testing.F) {
	o := exact()
	f.Add(encode(o))
	f.Add(encode(o, Value{Shape: 1, Payload: "a"}, Value{Shape: 2, Flags: Absent, FreshUntil: mono.Never}))
	f.Add("\x01" + strings.Repeat("\xff", 80))
	f.Fuzz(func(t *testing.T, raw string) {
		e, size := Entry{raw: raw, offset: o}, 0
		for v := range e.Values(testNow) {
			if size += slotSize + len(v.Payload); v.LoadedAt > testNow {
				t.Errorf("loaded in the future: %+v", v)
			}
		}
		if size > len(raw) {
			t.Errorf("%d bytes of values in an entry of %d", size, len(raw))
		}
		if e.Holder(testNow) != "" && e.LeasedUntil() > testNow.Add(2*LeaseLife) {
			t.Error("a lease stands for longer than any can")
		}
		if !e.Readable() && (size > 0 || e.Outcome() != Untried) {
			t.Error("an unreadable entry has content")
		}
	})
}
