package actors_test

import (
	"strings"
	"testing"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestNamesIgnoreCaseAndSettingsSurviveARestart(t *testing.T) {
	run(t, broker.QueueConfig{MaxDeliveryCount: 3, RequiresDuplicateDetection: true}, func(r *rig) {
		_, err := r.ns.CreateQueue(ctx, "ORDERS", broker.QueueConfig{})
		r.wantError(err, broker.ErrEntityAlreadyExists)
		_, err = r.ns.CreateQueue(ctx, "bad name", broker.QueueConfig{})
		r.wantError(err, broker.ErrInvalidArgument)
		_, err = r.ns.CreateQueue(ctx, "bad-config", broker.QueueConfig{MaxDeliveryCount: -1})
		r.wantError(err, broker.ErrInvalidArgument)

		config := r.q.Config()
		r.restart(r.clock)
		if q := must(r.ns.Queue("Orders")); q.Config() != config || q.Name() != "orders" || len(r.ns.Queues()) != 1 {
			r.Fatalf("%s has %+v, want %+v", q.Name(), q.Config(), config)
		}
	})
}

func TestDeletingAQueueAnswersItsCallersAndLeavesNothing(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("old")
		must(r.q.Receive(ctx))
		waiter := r.beginReceive()
		check(r.ns.DeleteQueue(ctx, "orders"))
		r.wantError(waiter.failure(), broker.ErrEntityNotFound)
		r.wantError(r.ns.DeleteQueue(ctx, "orders"), broker.ErrEntityNotFound)
		for key := range must(storagetest.Dump(r.disk)) {
			if !strings.HasPrefix(key, "m") {
				r.Errorf("record %q is left", key)
			}
		}

		must(r.ns.CreateQueue(ctx, "orders", broker.QueueConfig{}))
		r.wantError(r.beginSend(text("through the old handle")).failure(), broker.ErrEntityNotFound)
		r.restart(r.clock)
		r.wantBodies("")
	})
}

func TestAChangeWithAnUnknownOutcomeIsSettledByTheNext(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("old")
		r.disk.RefuseCommit(errDisk)
		r.wantError(r.ns.DeleteQueue(ctx, "orders"), broker.ErrOutcomeUnknown)
		r.disk.FailAfterCommit(errDisk)
		_, err := r.ns.CreateQueue(ctx, "ghost", broker.QueueConfig{})
		r.wantError(err, broker.ErrOutcomeUnknown)

		must(r.ns.CreateQueue(ctx, "orders", broker.QueueConfig{}))
		r.restart(r.clock)
		r.wantBodies("")
		_, err = r.ns.Queue("ghost")
		r.wantError(err, broker.ErrEntityNotFound)
	})
}

func TestARepeatedDeleteSaysNotFoundOnlyOnceThatIsStored(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		for range 2 {
			r.disk.RefuseCommit(errDisk)
			r.wantError(r.ns.DeleteQueue(ctx, "orders"), broker.ErrOutcomeUnknown)
		}
		r.wantError(r.ns.DeleteQueue(ctx, "orders"), broker.ErrEntityNotFound)

		check(r.ns.Close(ctx))
		r.open(r.clock)
		_, err := r.ns.Queue("orders")
		r.wantError(err, broker.ErrEntityNotFound)
	})
}
