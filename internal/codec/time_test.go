package codec

import (
	"encoding/binary"
	"errors"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestZonesComeBackWithTheirRules(t *testing.T) {
	c := mustNew[time.Time](t, nil)
	for _, zone := range []*time.Location{
		mustLoad(t, "America/New_York"), mustLoad(t, "CET"), mustLoad(t, "Etc/GMT+5"), mustLoad(t, "Etc/UTC"), mustLoad(t, "America/Sao_Paulo"),
		time.FixedZone("America/New_York", -5*3600), time.FixedZone("CET", 3600), time.FixedZone("Local", 60), time.FixedZone("", 60),
	} {
		want := time.Date(2025, time.March, 5, 9, 0, 0, 0, zone)
		got, _ := stored(t, c, want)
		if a, b := got.AddDate(0, 2, 0), want.AddDate(0, 2, 0); a.String() != b.String() || got.Location().String() != zone.String() {
			t.Errorf("got %v in %v, want %v in %v", a, got.Location(), b, zone)
		}
		survives(t, zone)
	}
}

func TestTheLocationsThatProgramsCompareKeepTheirIdentity(t *testing.T) {
	for _, want := range []*time.Location{nil, time.UTC, time.Local} {
		if got, _ := stored(t, mustNew[*time.Location](t, nil), want); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestACopyOfTheLocalZoneIsLocal(t *testing.T) {
	_ = time.Local.String() // loads the zone
	want := noon.In(new(*time.Local))
	if got, _ := stored(t, mustNew[time.Time](t, nil), want); got.AddDate(0, 6, 0).String() != want.AddDate(0, 6, 0).String() {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAZoneThatTheReaderCannotRestoreIsAMiss(t *testing.T) {
	decode := func(kind uint64, offset int64, texts ...string) error {
		e := encoder{maxBytes: noLimit}
		e.int(noon.Unix())
		e.uint(0)
		e.uint(kind)
		e.int(offset)
		for _, text := range texts {
			e.string(text)
		}
		_, err := mustNew[time.Time](t, nil).Decode(Payload{Data: string(e.buf)}, noLimit)
		return err
	}
	if err := decode(zoneNamed, -4*3600, "EDT", "America/New_York"); err != nil {
		t.Fatal(err)
	}
	wantError(t, decode(zoneNamed, -5*3600, "EST", "America/New_York"), "other rules")
	for _, name := range []string{"Mars/Olympus", "Local", "", "America//New_York", "../zoneinfo/America/New_York"} {
		wantError(t, decode(zoneNamed, -4*3600, "EDT", name), "unknown time zone")
	}
	if err := decode(zoneOffset, -4*3600, "EDT"); !errors.Is(err, errZoneLost) {
		t.Errorf("got %v", err)
	}
}

func TestAZoneThatNoReaderCouldLoadIsAnError(t *testing.T) {
	data := append([]byte("TZif"), make([]byte, 16)...)
	for _, n := range []uint32{0, 0, 0, 1, 2, 4, 1 << 30} { // the counts, and one clock change
		data = binary.BigEndian.AppendUint32(data, n)
	}
	data = append(data, "\x01"+"\x00\x00\x00\x00\x00\x00"+"\x00\x00\x0e\x10\x01\x02"+"A\x00B\x00"...)
	for _, name := range []string{"Office", "Europe/London"} {
		zone, err := time.LoadLocationFromTZData(name, data)
		if err != nil {
			t.Fatal(err)
		}
		wantError(t, encodeError(t, nil, product{Created: noon.In(zone)}), "product.Created", name, "UTC")
	}
}
