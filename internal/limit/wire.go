package limit

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"
)

// A Report and an Answer each travel as two strings: whole numbers between spaces,
// with times in microseconds, and a State in JSON, which the script does not read.

var errBadAnswer = errors.New("the answer of the load limit's script is malformed")

// numbers is what a Report or an Answer has yet to write or read.
type numbers []int64

func (n *numbers) put(values ...int) {
	for _, v := range values {
		*n = append(*n, int64(v))
	}
}

func (n *numbers) putTimes(times ...time.Duration) {
	for _, t := range times {
		*n = append(*n, t.Microseconds())
	}
}

func (n *numbers) putCounts(c Counts) {
	n.put(c.Calls, c.Prompt, c.Failures, c.Lost)
	n.putTimes(c.Busy, c.Took)
	n.put(c.Troubled, c.Magnitude)
}

func (n *numbers) putLevels(l Levels) { n.put(l.Running, l.Late, l.Queued, l.Held) }

func (n *numbers) next() int {
	v := (*n)[0]
	*n = (*n)[1:]
	return int(v)
}

func (n *numbers) nextTime() time.Duration {
	t := time.Duration((*n)[0]) * time.Microsecond
	*n = (*n)[1:]
	return t
}

func (n *numbers) nextLevels() Levels { return Levels{n.next(), n.next(), n.next(), n.next()} }

// Encode returns the script's arguments for a Report at a time on the fleet's clock.
func (r Report) Encode(now time.Duration) []string {
	var n numbers
	p := r.Proposal
	n.putTimes(now, r.Previous.Born, r.Previous.At, p.Until)
	n.put(r.Want, r.Ceiling, p.Version, p.State.Slots())
	n.putCounts(r.Counts)
	n.putCounts(p.Used)
	n.putLevels(r.Levels)
	n.putLevels(r.Previous.Levels)
	var text, state []byte
	for _, v := range n {
		text = append(strconv.AppendInt(text, v, 10), ' ')
	}
	if p.Version != 0 {
		state, _ = json.Marshal(p.State) // without it, the State counts as lost
	}
	return []string{string(text), string(state)}
}

// DecodeAnswer reads the script's reply. A State that is damaged counts as lost.
func DecodeAnswer(reply []string) (a Answer, err error) {
	const answerNumbers = 22
	if len(reply) != 2 {
		return a, errBadAnswer
	}
	n := make(numbers, 0, answerNumbers)
	for field := range strings.FieldsSeq(reply[0]) {
		v, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return a, errBadAnswer
		}
		n = append(n, v)
	}
	if len(n) != answerNumbers {
		return a, errBadAnswer
	}
	a.Receipt = Receipt{n.nextTime(), n.nextTime(), n.nextLevels()}
	a.Granted, a.Version = n.next(), n.next()
	a.Sample = Sample{n.nextTime(), Counts{n.next(), n.next(), n.next(), n.next(), n.nextTime(), n.nextTime(), n.next(), n.next()}, n.nextLevels(), n.next()}
	if json.Unmarshal([]byte(reply[1]), &a.State) != nil || !a.State.valid() {
		a.State = State{}
	}
	return a, nil
}

func (s State) valid() bool {
	return s.Phase <= Holding && (s.Phase == Open) == (s.Limit == 0) && s.Baseline > 0 &&
		min(s.Limit, s.Rate, s.Seen, s.Best) >= 0 && min(s.Age, s.Trust, s.Trial) >= 0
}
