package writes

import (
	"cmp"

	"github.com/leveecache/levee/internal/store"
)

// Unannounced is the event that rows may have been inserted whose keys nobody knows.
const Unannounced store.Event = "unannounced"

// Reset is a Clear that stands for such rows too, so the Bloom filter is built again.
func (n *Namespace) Reset() error {
	err := n.clear(true)
	n.tell(Unannounced, n.Names.Keys)
	for _, index := range *n.indexes.Load() {
		err = cmp.Or(err, index.Reset())
	}
	return err
}
