package actors_test

import (
	"context"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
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

// $management cancels a settlement at its client's timeout, and then says that it changed nothing.
func TestASettlementThatHasNotStartedCanBeCanceled(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("a")
		m := must(r.q.Receive(ctx))
		hold := r.disk.HoldCommits()
		defer hold.Release()
		for range 24 { // they fill the open step, so what follows is not started
			r.beginSend(broker.Message{Body: make([]byte, 200<<10)})
		}

		port, replies := actors.PortOf(r.q), make(chan *command.Reply, 1)
		cmd := &command.Settle{Settlements: []command.Settlement{{Token: m.LockToken, Settlement: completion}}}
		id := must(port.Submit(ctx, cmd, func(reply *command.Reply) { replies <- reply }))
		settling := begin(func() (any, error) { return nil, (<-replies).Err })
		if port.Cancel(id); settling.waiting() {
			r.Fatal("it still waits for the store")
		}
		r.wantError(settling.failure(), command.ErrCanceled)
		hold.Release()
		check(r.q.Complete(ctx, m))
	})
}
