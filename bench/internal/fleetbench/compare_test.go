package fleetbench

import (
	"strings"
	"testing"
)

func TestTargetsCompareTheLargeIdleFleetWithTheReleaseAndWithTheSmallOne(t *testing.T) {
	idle := func(cpu float64) Run { return Run{Idle: Phase{CPU: cpu}} }
	for _, c := range []struct {
		small, large, released float64
		want                   [2]string
	}{
		{0.01, 0.05, 0.6, [2]string{"met", "met"}},
		{0.01, 0.07, 0.6, [2]string{"NOT MET", "met"}},
		{0.004, 0.05, 0.6, [2]string{"met", "NOT MET"}},
		{0, 0.05, 0.6, [2]string{"met", "UNKNOWN"}},
	} {
		for i, target := range targets(idle(c.small), idle(c.large), idle(c.released)) {
			if !strings.HasPrefix(target.String(), c.want[i]) {
				t.Errorf("%+v: got %v", c, target)
			}
		}
	}
}
