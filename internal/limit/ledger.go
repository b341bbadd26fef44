package limit

import "time"

const (
	// Levels are added up by the second in which they were reported, and count for
	// liveSeconds of those. So an instance that crashes leaves nothing behind, though
	// there is no record of it. Three outlast a late report at one a second.
	liveSeconds = 3
	// An instance is a member for the rest of the window in which it reports, and the next.
	memberWindow = memory
)

// A Receipt names what an instance has last added to the Levels, so that its next
// Report can take that back.
type Receipt struct {
	// Born is when the Ledger began, and At when it took the Report.
	Born, At time.Duration
	Levels
}

// A Proposal is the result of Next. The first to arrive for a Version is kept.
type Proposal struct {
	// Version is that of the Answer which it follows from. It is zero for no Proposal.
	Version int
	State   State
	// Used are the Counts that it has taken in, up to the time Until.
	Used  Counts
	Until time.Duration
}

// A Report is what an instance sends.
type Report struct {
	Counts
	// The Ledger raises Held to the slots that it grants.
	Levels
	// Want is the slots that it asks for, and Ceiling its FleetMaxLoads or zero.
	Want, Ceiling int
	Previous      Receipt
	Proposal      Proposal
}

// An Answer is what the Ledger says to a Report.
type Answer struct {
	Receipt Receipt
	Granted int
	Version int
	// State is the zero State if no Proposal has been kept.
	State State
	// Sample has the Counts since State, and the present Levels.
	Sample Sample
}

// A Ledger is the fleet's record, for a fleet without Redis. The script
// limit.lua of package store does the same, and a test there compares the two.
type Ledger struct {
	born, now, since time.Duration
	version          int
	state            State
	slots            int
	counts           Counts
	levels           [liveSeconds]Levels // the present second first
	members          [2]int              // the present window first
}

// Exchange takes a Report at a time on the fleet's clock.
func (l *Ledger) Exchange(r Report, now time.Duration) Answer {
	l.advance(now)
	known := r.Previous.Born == l.born
	if age := l.now/time.Second - r.Previous.At/time.Second; known && age >= 0 && age < liveSeconds {
		l.levels[age].add(r.Previous.Levels, -1)
	}
	if !known || r.Previous.At/memberWindow != l.now/memberWindow {
		l.members[0]++
	}
	if p := r.Proposal; known && p.Version == l.version {
		l.version, l.state, l.slots, l.since = l.version+1, p.State, p.State.Slots(), p.Until
		l.counts.add(p.Used, -1)
	}
	l.counts.add(r.Counts, 1)

	var all Levels
	for _, second := range l.levels {
		all.add(second, 1)
	}
	granted := max(0, min(r.Want, lower(l.slots, r.Ceiling)-all.Held))
	r.Held = max(r.Held, granted)
	l.levels[0].add(r.Levels, 1)
	all.add(r.Levels, 1)
	return Answer{
		Receipt: Receipt{l.born, l.now, r.Levels}, Granted: granted,
		Version: l.version, State: l.state, Sample: Sample{l.now - l.since, l.counts, all, max(l.members[0], l.members[1])},
	}
}

// advance moves the Ledger's time on. Instances differ a little on what that is,
// but a clock that is seconds behind is another node's, and starts it anew.
func (l *Ledger) advance(now time.Duration) {
	if l.version == 0 || now < l.now-liveSeconds*time.Second {
		*l = Ledger{born: now, now: now, since: now, version: 1}
	}
	now = max(now, l.now)
	for range min(now/time.Second-l.now/time.Second, liveSeconds) {
		copy(l.levels[1:], l.levels[:])
		l.levels[0] = Levels{}
	}
	for range min(now/memberWindow-l.now/memberWindow, 2) {
		l.members = [2]int{0, l.members[0]}
	}
	l.now = now
}

// lower returns the lower of two limits, of which zero means none.
func lower(a, b int) int {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
