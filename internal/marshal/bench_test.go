package marshal

import (
	"slices"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// BenchmarkCross writes and reads the hot commands and replies, with bodies of 1 KB.
func BenchmarkCross(b *testing.B) {
	body, at := make([]byte, 1024), time.Unix(1_800_000_000, 1000)
	envelope := []payload.Envelope{{Data: body, Size: len(body), MessageID: "0123456789abcdef0123456789abcdef"}}
	settlement := []command.Settlement{{Token: broker.LockToken{1}, Settlement: broker.Settlement{Outcome: broker.Complete}}}
	delivery := []broker.Delivery{broker.DeliveryOf(broker.DeliveryInfo{
		SequenceNumber: 1 << 20, DeliveryCount: 1, EnqueuedTime: at, Size: len(body), LockToken: broker.LockToken{1}, LockedUntil: at,
	}, journal.Luggage{Body: body})}

	benchmark(b, "Send", AppendCommand, ReadCommand, command.Command(&command.Send{Envelopes: envelope}))
	benchmark(b, "SendEach100", AppendCommand, ReadCommand, command.Command(&command.SendEach{
		Send: command.Send{Envelopes: slices.Repeat(envelope, 100)}, Counts: slices.Repeat([]int{1}, 100),
	}))
	benchmark(b, "Settle100", AppendCommand, ReadCommand, command.Command(&command.Settle{Settlements: slices.Repeat(settlement, 100)}))
	benchmark(b, "Credit", AppendCommand, ReadCommand, command.Command(&command.Credit{Stream: 1, Messages: 1000, Bytes: 1 << 30}))
	benchmark(b, "Deliveries1", AppendReply, ReadReply, &command.Reply{Deliveries: delivery})
	benchmark(b, "Deliveries100", AppendReply, ReadReply, &command.Reply{Deliveries: slices.Repeat(delivery, 100)})
}

func benchmark[T any](b *testing.B, name string, write func([]byte, T) ([]byte, error), read func([]byte) (T, error), v T) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		var buf []byte
		for b.Loop() {
			buf = must(write(buf[:0], v))
			must(read(buf))
		}
		b.ReportMetric(float64(len(buf)), "wire-B")
	})
}
