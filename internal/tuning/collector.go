package tuning

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets the heap double between collections. A backlog's index has no pointers
// and costs the collector little, so doubling it buys nothing, while a small heap
// is collected far more often than it needs. The server instead allows a fixed
// amount of garbage, or a share of a large heap. Links and sessions are mostly pointers,
// so the amount grows with what the collector must scan: in step with it, or three
// times as fast while the heap stays modest.
const (
	garbageBytes    = 40 << 20
	garbagePerScan  = 3
	modestHeap      = 128 << 20
	minGarbageShare = 25  // percent
	maxGarbageShare = 400 // so that an idle server stays small
)

func gcPercent(liveBytes, scannedBytes uint64) int {
	scanned := min(scannedBytes, liveBytes)
	garbage := max(garbageBytes, min(garbagePerScan*scanned, modestHeap-min(liveBytes, modestHeap)), scanned)
	return int(min(max(100*garbage/max(liveBytes, 1), minGarbageShare), maxGarbageShare))
}

// paceCollector adjusts the collector after each of its runs, unless the operator has set GOGC.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	var adjust func(current int)
	adjust = func(current int) {
		metrics.Read(heap)
		if want := gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64()); 10*max(want-current, current-want) > current {
			current = want
			debug.SetGCPercent(want)
		}
		runtime.AddCleanup(new([64]byte), adjust, current) // garbage at once, so this runs after the next collection
	}
	adjust(100)
}
