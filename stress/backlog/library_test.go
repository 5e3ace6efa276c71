package backlog

import (
	"context"
	"runtime"
	"testing"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/store/pebblestore"
)

// BenchmarkLibrary drives a backlog through the Go API. That shows the live heap
// exactly, and compares drain rates with no client to slow both sides down.
func BenchmarkLibrary(b *testing.B) {
	forEachShape(b, func(b *testing.B, s shape) {
		ctx, dir, n := b.Context(), b.TempDir(), *messages
		store := must(pebblestore.Open(dir))
		defer store.Close()
		clock := clockx.NewShiftable(system)
		ns := must(actors.Open(ctx, actors.Options{Store: store, Clock: clock}))
		defer ns.Close(context.Background())
		q := must(ns.CreateQueue(ctx, "backlog", s.config()))

		fill := func(s shape, from, count int) {
			for end := from + count; from < end; from += batchSize {
				batch := make([]broker.Message, min(batchSize, end-from))
				for i := range batch {
					batch[i] = s.message(from + i)
				}
				must(q.SendBatch(ctx, batch))
			}
		}
		drain := func(from, count int) float64 {
			return timed(func() {
				for roll := newRoll(b, from, count); roll.missing > 0; {
					batch := must(q.ReceiveBatch(ctx, actors.ReceiveOptions{Max: batchSize, NoWait: true}))
					for _, m := range batch {
						roll.tick(m.Body)
					}
					check(q.Settle(ctx, broker.Settlement{Outcome: broker.Complete}, batch...))
				}
			})
		}

		const rounds = 100
		shallow := 0.0
		for range rounds {
			fill(shape{sessions: s.sessions}, 0, shallowDepth)
			shallow += drain(0, shallowDepth) / (rounds * shallowDepth)
		}

		// The first fifth fills the caches and starts every session.
		fill(s, 0, n/5)
		before := liveHeap()
		fill(s, n/5, n-n/5)
		b.ReportMetric((liveHeap()-before)/float64(n-n/5), "heap-B/msg")

		if s.scheduled {
			b.ReportMetric(timed(func() { clock.Advance(dueIn); must(q.Stats(ctx)) }), "activate-s")
		}
		deep := drain(0, n) / float64(n)
		b.ReportMetric(1/deep, "drain-msgs/s")
		b.ReportMetric(shallow/deep, "drain/shallow")
		reportSpaceReturned(b, dir)
	})
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // the first only moves pooled buffers aside
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
