package api

import (
	"context"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb"
)

// BenchmarkALargeNamespace has 10,000 queues on disk, one with a million dead
// letters. The replays use those up, so give it -benchtime 20x.
func BenchmarkALargeNamespace(b *testing.B) {
	ctx, clock, log := b.Context(), clockx.NewMock(), slog.New(slog.DiscardHandler)
	disk := must(pebbledb.Open(b.TempDir(), pebbledb.Options{}))
	defer disk.Close()
	ns := must(actors.Open(ctx, actors.Options{Store: storage.NewHandle(disk), Clock: clock, Logger: log}))
	defer ns.Close(context.Background())
	var creators sync.WaitGroup
	for i := range 9999 {
		creators.Go(func() { must(ns.CreateQueue(ctx, fmt.Sprint("q", i), broker.QueueConfig{})) })
	}
	creators.Wait()
	q := must(ns.CreateQueue(ctx, "big", broker.QueueConfig{DefaultTimeToLive: time.Hour, DeadLetterOnExpiration: true}))
	batch := make([]broker.Message, 10_000)
	for i := range batch {
		batch[i].Body = make([]byte, 256)
	}
	for range 100 {
		must(q.SendBatch(ctx, batch))
	}
	clock.Advance(time.Hour)
	must(q.Stats(ctx))

	a := New(Options{Namespace: ns, Keys: auth.NewKeyring(manager), Logger: log}).(*api)
	for _, c := range [][3]string{
		{"fresh list", "GET /entities?sort=dead"},
		{"shared list", "GET /entities?sort=dead"},
		{"page", "GET /messages?path=big/$DeadLetterQueue&from=500000"},
		{"search", "GET /messages?path=big/$DeadLetterQueue&messageId=none"},
		{"reasons", "GET /dead-letters?path=big"},
		{"replay", "POST /dead-letters/replay?path=big", `{"all":true}`},
	} {
		b.Run(c[0], func(b *testing.B) {
			for b.Loop() {
				if c[0] == "fresh list" {
					a.readings.outdate()
				}
				w := httptest.NewRecorder()
				if a.ServeHTTP(w, request(ctx, c[1], c[2])); w.Code != 200 {
					b.Fatal(w.Body)
				}
			}
		})
	}
}
