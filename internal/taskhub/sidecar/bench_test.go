//go:build unix

package sidecar

import (
	"errors"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

var parked = flag.Int("parked", 100_000, "how many instances BenchmarkWaiting leaves waiting")

func onDisk(b *testing.B) storage.Store {
	store := must(pebbledb.Open(b.TempDir(), pebbledb.Options{}))
	b.Cleanup(func() { store.Close() })
	return store
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkWaiting parks 100,000 instances on disk, and then leaves them alone for ten seconds.
func BenchmarkWaiting(b *testing.B) {
	n := *parked
	for b.Loop() {
		f, system := serveOn(b, onDisk(b)), clockx.Real()
		began := system.Now()
		f.park(n)
		b.ReportMetric(float64(n)/system.Now().Sub(began).Seconds(), "parked/s")

		var memory runtime.MemStats
		debug.FreeOSMemory()                                                           // or the scavenger would be measured
		check(clockx.SleepUntil(b.Context(), system, system.Now().Add(5*time.Second))) // for the store's compactions
		runtime.ReadMemStats(&memory)
		allocated, commits, used := memory.Mallocs, f.disk.Commits(), cpuTime()
		check(clockx.SleepUntil(b.Context(), system, system.Now().Add(10*time.Second)))
		b.ReportMetric((cpuTime()-used).Seconds()*1000, "idle-cpu-ms")
		runtime.ReadMemStats(&memory)
		b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "heap-MiB")
		b.ReportMetric(float64(runtime.NumGoroutine()), "goroutines")
		b.ReportMetric(float64(memory.Mallocs-allocated), "idle-allocs")
		b.ReportMetric(float64(f.disk.Commits()-commits), "idle-commits")
	}
}

// BenchmarkTurn raises an event and answers its turn, on disk. The protocol sends a worker the
// whole history, so ns/op grows with that. What is stored, and the time to store it, must not.
// Each turn adds to the history, so give a count such as -benchtime 100x.
func BenchmarkTurn(b *testing.B) {
	for _, events := range []int{10, 1000, 10_000} {
		b.Run(fmt.Sprint("history=", events), func(b *testing.B) {
			store := &meter{Store: onDisk(b)}
			f, system := serveOn(b, store), clockx.Real()
			f.start("chat", "a")
			for range events / 2 { // the quick way to a long history, a record for each event
				check(errors.Join(f.hub.Suspend(b.Context(), "a", ""), f.hub.Resume(b.Context(), "a", "")))
			}
			w := f.worker(&pb.GetWorkItemsRequest{})
			for f.answer(w.next()); f.figures().Turns.Queued+f.figures().Turns.Running > 0; {
				f.answer(w.next())
			}
			stored, storing := store.bytes.Load(), time.Duration(0)
			for b.Loop() {
				f.raise("a", "say")
				turn := w.turn("say")
				began := system.Now()
				f.answer(turn)
				storing += system.Now().Sub(began)
			}
			b.ReportMetric(float64(store.bytes.Load()-stored)/float64(b.N), "stored-B/op")
			b.ReportMetric(float64(storing)/float64(b.N), "commit-ns/op")
		})
	}
}
