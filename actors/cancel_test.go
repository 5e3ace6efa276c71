package actors_test

import (
	"context"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
)

// A lock that expires while its reply waits for the store has counted a
// delivery. A receive canceled after that must not claim that it took nothing.
func TestACanceledReceiveStillGetsADeliveryThatWasCounted(t *testing.T) {
	run(t, broker.QueueConfig{LockDuration: time.Second}, func(r *rig) {
		short, cancel := context.WithCancel(ctx)
		waiter := begin(func() (*broker.ReceivedMessage, error) { return r.q.Receive(short) })
		hold := r.disk.HoldCommits()
		defer hold.Release()
		r.beginSend(text("a"))
		r.clock.Advance(time.Second)
		if cancel(); !waiter.waiting() {
			r.Fatalf("got %v, which hides a delivery that was counted", waiter.failure())
		}
		hold.Release()

		m := must(waiter.result())
		r.wantError(r.q.Complete(ctx, m), broker.ErrMessageLockLost)
		if again := must(r.q.TryReceive(ctx)); m.DeliveryCount != 1 || again.DeliveryCount != 2 {
			r.Fatalf("the deliveries were counted as %d and %d, want 1 and 2", m.DeliveryCount, again.DeliveryCount)
		}
	})
}
