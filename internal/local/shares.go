package local

import (
	"cmp"
	"slices"
)

// evenShare is the part of a budget that is divided evenly, so that a small cache
// that is seldom read keeps its values beside a busy one.
const evenShare = 1.0 / 16

// A claim is what one tier asks of a budget.
type claim struct {
	bytes int64
	// activity is its recent reads and writes, and above zero.
	activity float64
}

// divide returns the bytes that each claim gets. If they do not all fit, each gets a
// share by its activity, and what one does not need of that goes to the others.
func divide(budget int64, claims []claim) []int64 {
	granted, order := make([]int64, len(claims)), make([]int, len(claims))
	even := int64(float64(budget) * evenShare / float64(max(len(claims), 1)))
	for i, c := range claims {
		granted[i], order[i] = min(c.bytes, even), i
		budget -= granted[i]
	}
	unmet := func(i int) float64 { return float64(claims[i].bytes - granted[i]) }
	slices.SortFunc(order, func(i, j int) int { return cmp.Compare(unmet(i)/claims[i].activity, unmet(j)/claims[j].activity) })

	// Summed from the end, since subtracting a large activity would lose the small ones.
	remaining := make([]float64, len(order)+1)
	for at, i := range slices.Backward(order) {
		remaining[at] = remaining[at+1] + claims[i].activity
	}
	for at, i := range order {
		more := int64(min(unmet(i), float64(budget)*(claims[i].activity/remaining[at])))
		granted[i] += more
		budget -= more
	}
	return granted
}
