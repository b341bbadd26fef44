package store

import "sync/atomic"

const (
	// sizeStep is a size at which a full trip is still small. A ReadSize counts in such
	// steps, so it does not change while values are smaller.
	sizeStep = maxTripBytes / maxTripOps
	// unknownSize lets a few reads find out, before the rest of their call leaves.
	unknownSize = maxTripBytes / 4
)

// A ReadSize is what one cache's reads are expected to return, and so how many fit in a
// round trip. Redis answers nobody while it builds a reply: 50 MiB at once can keep it
// silent for longer than the Timeout.
type ReadSize struct {
	steps atomic.Int32 // one more than those of the latest value, or zero before any reply
}

func (s *ReadSize) expected() int {
	if s == nil {
		return 0
	}
	if steps := s.steps.Load(); steps > 0 {
		return int(steps-1) * sizeStep
	}
	return unknownSize
}

// note takes the length of a reply. One with no value says nothing of those that have one,
// and is only better than a guess.
func (s *ReadSize) note(bytes int) {
	if s == nil {
		return
	}
	if old, steps := s.steps.Load(), int32(1+bytes/sizeStep); old != steps && (old == 0 || bytes > headSize) {
		s.steps.Store(steps)
	}
}
