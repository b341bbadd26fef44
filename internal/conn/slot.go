package conn

import "github.com/redis/rueidis"

// Slots is the number of slots in a Cluster.
const Slots = 16384

// Slot returns a key's Cluster slot.
func Slot(key string) int {
	keyed := rueidis.Completed{}.SetSlot(key)
	return int(keyed.Slot())
}
