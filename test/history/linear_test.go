package history

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

// noRow is the state of a register whose row has been deleted.
const noRow int64 = -1

// register is one key. A write's input, a read's output and the state are each
// a version.
var register = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, output any) (bool, any) {
		if input != nil {
			return true, input
		}
		return output == state, state
	},
}

// nonlinear returns the keys whose reads and writes fit no single order.
func nonlinear(t *testing.T, h *history) (found []int64) {
	operations := map[int64][]porcupine.Operation{}
	for key, writes := range h.writes {
		for _, w := range writes[1:] {
			operations[key] = append(operations[key], porcupine.Operation{
				Call: int64(w.commit), Return: int64(w.ret), Input: stateOf(w.version, w.deletes),
			})
		}
	}
	for _, r := range h.reads {
		operations[r.key] = append(operations[r.key], porcupine.Operation{
			Call: int64(r.call), Return: int64(r.ret), Output: stateOf(r.row.Version, r.absent),
		})
	}
	for _, key := range slices.Sorted(maps.Keys(operations)) {
		switch porcupine.CheckOperationsTimeout(register, operations[key], time.Minute) {
		case porcupine.Illegal:
			found = append(found, key)
		case porcupine.Unknown:
			t.Fatalf("porcupine reached no verdict on key %d", key)
		}
	}
	return found
}

func stateOf(version int64, absent bool) int64 {
	if absent {
		return noRow
	}
	return version
}

func TestHistoriesWithoutALocalTierAreLinearizable(t *testing.T) {
	onEachDeployment(t, func(t *testing.T, d deployment) {
		explore(t, d, plan{calls: 250, plain: true}, func(h *history, terms terms) {
			keepsGuarantees(t)(h, terms)
			if found := nonlinear(t, h); len(found) > 0 {
				t.Errorf("the histories of keys %v are not linearizable", found)
			}
		})
	})
}

// Random histories take some ten thousand operations to meet this order.
func TestAFencedLoadDoesNotRunAheadOfTheOneThatIsStored(t *testing.T) {
	t.Parallel()
	ctx, origin := t.Context(), fleettest.NewOrigin(1)
	fleet := fleettest.New(t, standalone(t).url, levee.ClientOptions{})
	open := func(load func(context.Context, int64) (fleettest.Row, error)) *levee.Cache[int64, fleettest.Row] {
		return fleettest.Caches(fleet, 1, levee.Options[int64, fleettest.Row]{Load: load, Local: levee.LocalOptions{MaxBytes: levee.Off}})[0]
	}
	version := func(c *levee.Cache[int64, fleettest.Row]) int64 {
		r, err := c.Get(ctx, 0)
		if err != nil {
			t.Error(err)
		}
		return r.Version
	}
	loading, query, store := make(chan struct{}, 4), make(chan struct{}), make(chan struct{})
	fenced := open(func(ctx context.Context, id int64) (fleettest.Row, error) {
		loading <- struct{}{}
		<-query
		return origin.Load(ctx, id)
	})
	stored := open(func(ctx context.Context, id int64) (fleettest.Row, error) {
		defer func() { loading <- struct{}{}; <-store }()
		return origin.Load(ctx, id)
	})

	first, second := make(chan int64), make(chan int64)
	go func() { first <- version(fenced) }()
	<-loading
	if err := stored.Invalidate(ctx, 0); err != nil {
		t.Fatal(err)
	}
	go func() { second <- version(stored) }()
	<-loading
	origin.Write(0) // whose Invalidate is yet to come
	close(query)
	fleettest.Eventually(t, "the first load has been fenced", func() bool { return fenced.Stats().FencedLoads == 1 })
	close(store)
	<-second
	if earlier, later := <-first, version(stored); later < earlier {
		t.Errorf("version %d was read after version %d", later, earlier)
	}
}
