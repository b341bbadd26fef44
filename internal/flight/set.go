package flight

import "github.com/leveecache/levee/internal/cached"

// A set has at most one flight for each key. It is a binary tree whose nodes are the
// flights, and in which each bit of a key's hash chooses a branch. A map would cost a
// Redis hit a tenth of its time, and keep its size after a burst.
type set struct{ root *flight }

// place returns the link that leads to a key's flight, or that would.
func (s *set) place(key *cached.Key) **flight {
	link := &s.root
	for bits := key.Hash / shardCount; *link != nil; bits /= 2 {
		if f := *link; f.hash == key.Hash && f.key.ID == key.ID {
			break
		}
		link = &(*link).below[bits%2]
	}
	return link
}

// find returns a key's flight, or nil.
func (s *set) find(key *cached.Key) *flight { return *s.place(key) }

// add takes a flight whose key has none in the set.
func (s *set) add(f *flight) { *s.place(f.key) = f }

// remove takes a flight out, if it is in the set. Any leaf below it can take its place.
func (s *set) remove(f *flight) {
	link := s.place(f.key)
	if *link != f {
		return
	}
	leaf := link
	for (*leaf).below != [2]*flight{} {
		if below := &(*leaf).below; below[0] != nil {
			leaf = &below[0]
		} else {
			leaf = &below[1]
		}
	}
	moved := *leaf
	if *leaf = nil; moved != f {
		*link, moved.below, f.below = moved, f.below, [2]*flight{}
	}
}
