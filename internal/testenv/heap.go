package testenv

import "runtime"

// LiveHeap returns the bytes of this process's heap that are still reachable.
func LiveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
