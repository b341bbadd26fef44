package store

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

type recorder struct {
	Deaf
	events []string
}

func (r *recorder) Heard(event Event, key string, _ Sender) {
	r.events = append(r.events, string(event)+"|"+key)
}

func (r *recorder) HeardJournal(key string, w JournalWrite) {
	r.events = append(r.events, fmt.Sprint(w, "|", key))
}

func heard(message string) []string {
	var r recorder
	(&Store{id: "me", Config: Config{Listener: &r}}).hear(message)
	return r.events
}

func TestMessagesNameTheirKeys(t *testing.T) {
	for message, want := range map[string][]string{
		"drop other 1:a4:b :\n0:":   {"drop|a", "drop|b :\n", "drop|"},
		"drop me 1:a":               nil,
		"wake me 1:a":               {"wake|a"},
		"stale other 1:a9:b":        {"stale|a"},
		"drop other -1:a":           nil,
		"drop me 1:j+5 7 9 1:x2:y ": {"{7 {5 9} [{x 8} {y  9}]}|j"},
		"drop other 1:j+5 5 5 ":     {"{5 {5 5} []}|j"},
		"drop other 1:j+5 7 9 4:x":  {"drop|j"},
		"check":                     nil,
	} {
		if got := heard(message); !slices.Equal(got, want) {
			t.Errorf("%q gave %q, want %q", message, got, want)
		}
	}
}

func FuzzMessage(f *testing.F) {
	f.Add("drop other 9:levee:a:112:levee:a#tags")
	f.Add("drop other 12:levee:a#tags+5 7 9 1:x")
	f.Add("wake me 99999999999999999999:")
	s := &Store{Config: Config{Prefix: "levee"}}
	f.Fuzz(func(t *testing.T, message string) {
		for _, event := range heard(message) {
			key := event[strings.LastIndex(event, "|")+1:]
			if !strings.Contains(message, key) || !strings.HasPrefix(key, s.Base(key)) {
				t.Errorf("heard %q", event)
			}
		}
	})
}
