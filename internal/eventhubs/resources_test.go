package eventhubs

import (
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb"
)

func onDisk(dir string) func() (storage.Store, error) {
	return func() (storage.Store, error) { return pebbledb.Open(dir, pebbledb.Options{MemTableBytes: 1 << 20}) }
}

// fillWithNoise adds batches that do not compress.
func (w *world) fillWithNoise(batches, size int) {
	noise := make([]byte, batches*size)
	must(rand.NewChaCha8([32]byte{byte(w.partition().Next)}).Read(noise))
	w.fill(slices.Collect(slices.Chunk(noise, size))...)
}

func TestRetentionFreesTheDisk(t *testing.T) {
	dir := t.TempDir()
	megabytes := func() (n int64) {
		for _, entry := range must(os.ReadDir(dir)) {
			n += must(entry.Info()).Size()
		}
		return n >> 20
	}
	inWorld(t, onDisk(dir), func(w *world) {
		idle := must(w.NewReceiver(w.ctx, partition0, &goamqp.ReceiverOptions{Credit: -1})) // which holds on to nothing
		w.check(idle.IssueCredit(1))
		w.fillWithNoise(120, 100<<10)
		pass(30 * time.Minute)
		w.fillWithNoise(40, 100<<10)
		pass(29 * time.Minute)
		full := megabytes()
		pass(2 * time.Minute)
		part := megabytes()
		pass(30 * time.Minute)
		if left := megabytes(); full < 15 || part < 3 || part > 5 || left > 0 {
			w.Fatalf("the folder has %d MiB when full, %d with a quarter of the events, and %d with none", full, part, left)
		}
		w.fill([]byte("new"))
		w.check(idle.IssueCredit(2)) // one may be read ahead
		for m := must(idle.Receive(w.ctx, nil)); string(m.GetData()) != "new"; m = must(idle.Receive(w.ctx, nil)) {
			w.equal(m.Annotations["x-opt-sequence-number"], int64(0))
		}
	})
}

func TestMemoryDoesNotGrowWithTheLog(t *testing.T) {
	inWorld(t, onDisk(t.TempDir()), func(w *world) {
		idle := must(w.NewReceiver(w.ctx, partition0, &goamqp.ReceiverOptions{Credit: -1}))
		w.check(idle.IssueCredit(1))
		liveAfter := func(rounds int) int64 {
			for range rounds {
				w.fillWithNoise(2000, 100)
				pass(20 * time.Second)
			}
			runtime.GC()
			runtime.GC() // which empties the pools
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		const rounds, batches = 25, 25 * 2000
		before := liveAfter(10)
		growth := liveAfter(rounds) - before
		if w.Logf("the heap grew by %d bytes over %d batches", growth, batches); growth > 8*batches {
			w.Fatal("that is over 8 bytes for each")
		}
		w.equal(w.partition().Next-w.partition().First, int64(10*2000+batches))
	})
}
