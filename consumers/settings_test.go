package consumers_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/consumers"
)

// runFor runs a pool for a while of the bubble's time, which a spin would never let pass.
func runFor(d time.Duration, pool *consumers.Pool) {
	ctx, stop := context.WithTimeout(context.Background(), d)
	defer stop()
	check(pool.Run(ctx))
}

func TestRenewalFollowsAnUpdatedLockDuration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ns := must(actors.Open(t.Context(), actors.Options{}))
		defer ns.Close(context.Background())
		q := must(ns.CreateQueue(t.Context(), "q", broker.QueueConfig{}))
		must(q.Send(t.Context(), broker.Message{}))
		pool := must(consumers.NewPool(q, func(ctx context.Context, _ *broker.ReceivedMessage) error {
			return clockx.SleepUntil(ctx, q.Clock(), q.Clock().Now().Add(2*time.Minute))
		}, consumers.Config{OnError: func(err error) { t.Error(err) }}))
		check(ns.UpdateQueue(t.Context(), "q", broker.QueueConfig{LockDuration: 10 * time.Second}))
		if runFor(time.Second, pool); must(q.Stats(t.Context())).Total() != 0 {
			t.Fatal("the message was not completed")
		}
	})
}

func TestAPoolOnTransferDeadLettersBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ns := must(actors.Open(t.Context(), actors.Options{}))
		defer ns.Close(context.Background())
		q := must(ns.CreateQueue(t.Context(), "q", broker.QueueConfig{}))
		var tx actors.Transaction
		tx.Send(q, broker.Message{})
		tx.Send(must(ns.CreateQueue(t.Context(), "closed", broker.QueueConfig{SendDisabled: true})), broker.Message{})
		check(tx.Commit(t.Context()))

		var tries atomic.Int32
		runFor(90*time.Second, must(consumers.NewPool(q.TransferDeadLetters(), func(context.Context, *broker.ReceivedMessage) error {
			tries.Add(1)
			return errors.New("not yet")
		}, consumers.Config{OnError: func(error) {}})))
		if tries.Load() != 2 {
			t.Fatalf("%d tries in 90 s, want one a minute", tries.Load())
		}
	})
}
