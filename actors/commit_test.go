package actors_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

var errDisk = errors.New("the disk is on fire")

func TestNothingIsToldBeforeItIsStored(t *testing.T) {
	run(t, broker.QueueConfig{RequiresDuplicateDetection: true}, func(r *rig) {
		hold := r.disk.HoldCommits()
		calls := map[string]interface {
			waiting() bool
			failure() error
		}{
			"send":      r.beginSend(broker.Message{MessageID: "7"}),
			"duplicate": r.beginSend(broker.Message{MessageID: "7"}),
			"peek":      begin(func() ([]*broker.ReceivedMessage, error) { return r.q.Peek(ctx, 1, 1) }),
			"receive":   r.beginReceive(),
			"create":    begin(func() (*actors.Queue, error) { return r.ns.CreateQueue(ctx, "other", broker.QueueConfig{}) }),
		}
		for name, call := range calls {
			if !call.waiting() {
				r.Errorf("%s was answered before the commit", name)
			}
		}
		hold.Release()
		for _, call := range calls {
			check(call.failure())
		}
	})
}

func TestAPeekLockReceiveWritesNothing(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("a")
		before := r.disk.Commits()
		m := must(r.q.Receive(ctx))
		must(r.q.RenewLock(ctx, m, 0))
		if r.disk.Commits() != before {
			r.Fatal("a lock was stored")
		}
		r.restart(r.clock)
		r.wantError(r.q.Complete(ctx, m), broker.ErrMessageLockLost)
		r.wantBodies("a")
	})
}

func TestAWriteWhoseContextEndsIsUnknown(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		hold := r.disk.HoldCommits()
		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err := r.q.Send(short, text("on its way"))
		r.wantError(err, context.DeadlineExceeded, broker.ErrOutcomeUnknown)
		if _, err = r.q.Send(short, text("never taken")); errors.Is(err, broker.ErrOutcomeUnknown) {
			r.Fatalf("a call that was over before it began gave %v", err)
		}
		hold.Release()
		r.wantBodies("on its way")
	})
}

func TestAFailedCommitReloadsTheQueue(t *testing.T) {
	for want, fail := range map[string]func(*storagetest.Faulty, error){
		"old new":        (*storagetest.Faulty).RefuseCommit,
		"old unsure new": (*storagetest.Faulty).FailAfterCommit,
	} {
		run(t, broker.QueueConfig{}, func(r *rig) {
			r.send("old")
			hold := r.disk.HoldCommits()
			inFlight, behindIt := r.beginSend(text("unsure")), r.beginSend(text("dropped"))
			waiter := begin(func() (*broker.ReceivedMessage, error) { return r.q.DeadLetters().Receive(ctx) })
			fail(r.disk, errDisk)
			hold.Release()

			r.wantError(inFlight.failure(), broker.ErrOutcomeUnknown, errDisk)
			r.wantError(behindIt.failure(), broker.ErrUnavailable)
			r.wantError(waiter.failure(), broker.ErrUnavailable)
			r.send("new")
			r.wantBodies(want)
			check(r.ns.Health())
		})
	}
}

func TestAQueueThatCannotReloadRefusesAndKeepsTrying(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("on disk only")
		r.restart(r.clock)
		r.disk.FailReads(errDisk)
		for range 3 {
			_, err := r.q.ReceiveBatch(ctx, actors.ReceiveOptions{Mode: broker.ReceiveAndDelete})
			r.wantError(err, broker.ErrUnavailable, errDisk)
		}
		r.wantError(r.ns.Health(), errDisk)

		r.disk.FailReads(nil)
		check(clockx.SleepUntil(ctx, clockx.Real(), clockx.Real().Now().Add(time.Second))) // the bubble's time
		check(r.ns.Health())
		r.wantBodies("on disk only")
	})
}

func TestAFailedStoreConfirmsNothingMore(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		waiter := r.beginReceive()
		r.disk.Fail(errDisk)
		<-r.ns.Failed()
		r.wantError(waiter.failure(), broker.ErrUnavailable, errDisk)
		r.wantError(r.ns.Health(), errDisk)
		r.wantError(r.beginSend(text("a")).failure(), errDisk)
		r.wantError(r.beginSend(text("b")).failure(), broker.ErrUnavailable)
		r.wantError(r.ns.DeleteQueue(ctx, "orders"), broker.ErrUnavailable)
	})
}

// trap is a clock that panics once, in the actor's turn that next sets a timer.
type trap struct {
	clockx.Clock
	armed atomic.Bool
}

func (c *trap) At(t time.Time, f func()) clockx.Timer {
	if c.armed.Swap(false) {
		panic("a bug")
	}
	return c.Clock.At(t, f)
}

func TestAPanicReloadsOneQueueAndAnswersItsCallers(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		clock := &trap{Clock: r.clock}
		r.restart(clock)
		other := must(r.ns.CreateQueue(ctx, "other", broker.QueueConfig{}))
		must(other.Send(ctx, text("elsewhere")))
		lockedElsewhere := must(other.Receive(ctx))

		waiter := begin(func() (*broker.ReceivedMessage, error) { return r.q.DeadLetters().Receive(ctx) })
		hold := r.disk.HoldCommits()
		inFlight := r.beginSend(text("stored"))
		clock.armed.Store(true)
		culprit := r.beginSend(broker.Message{Body: []byte("half done"), TimeToLive: time.Hour})
		afterwards := r.beginSend(text("later"))
		hold.Release()

		must(inFlight.result())
		r.wantError(culprit.failure(), broker.ErrUnavailable)
		r.wantError(waiter.failure(), broker.ErrUnavailable)
		must(afterwards.result())
		r.wantBodies("stored later")
		check(other.Complete(ctx, lockedElsewhere))
	})
}

func TestAPanicInOneReplyDoesNotCallAStoredSendRefused(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		hold := r.disk.HoldCommits()
		r.beginSend(text("a"))
		actors.PortOf(r.q).Post(&command.Stats{}, func(*command.Reply) { panic("a bug in a front") })
		sameStep := r.beginSend(text("b"))
		hold.Release()
		r.wantError(sameStep.failure(), broker.ErrOutcomeUnknown)
		r.wantBodies("a b")
	})
}

func TestASlowDiskHoldsBackAFloodAndNobodyElse(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		other := must(r.ns.CreateQueue(ctx, "other", broker.QueueConfig{}))
		must(other.Send(ctx, text("elsewhere")))
		hold := r.disk.HoldCommits()

		const size, total = 100 << 10, 300
		var taken atomic.Int32
		flood := begin(func() (struct{}, error) {
			envelopes := must(broker.Envelopes([]broker.Message{{Body: make([]byte, size)}}))
			for range total {
				must(actors.PortOf(r.q).Submit(ctx, &command.Send{Envelopes: envelopes}, nil))
				taken.Add(1)
			}
			return struct{}{}, nil
		})
		if !flood.waiting() || taken.Load()*size > 8<<20 {
			r.Fatalf("%d sends were taken while the disk stood still", taken.Load())
		}
		must(other.Receive(ctx))

		hold.Release()
		must(flood.result())
		if stats := must(r.q.Stats(ctx)); stats.Active != total {
			r.Fatalf("%d of the flood's %d sends arrived", stats.Active, total)
		}
	})
}

func TestABacklogIsReadBackFromTheStore(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		body := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 100<<10) }
		for i := range 100 {
			must(r.q.Send(ctx, broker.Message{Body: body(i)}))
		}
		hold := r.disk.HoldReads()
		first := r.beginReceive()
		if !first.waiting() {
			r.Fatal("10 MB of bodies stayed in memory")
		}
		hold.Release()
		check(r.q.Abandon(ctx, must(first.result())))
		for i := range 100 {
			if m := must(r.q.ReceiveBatch(ctx, actors.ReceiveOptions{Mode: broker.ReceiveAndDelete}))[0]; !bytes.Equal(m.Body, body(i)) {
				r.Fatalf("message %d has another's body", i)
			}
		}
	})
}

func TestManySmallBacklogsShareOneCache(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("first")
		for i := range 10 {
			q := must(r.ns.CreateQueue(ctx, fmt.Sprint("q", i), broker.QueueConfig{MaxMessageSizeInKilobytes: 4096}))
			must(q.Send(ctx, broker.Message{Body: make([]byte, 3<<20)}))
		}
		synctest.Wait()
		defer r.disk.HoldReads().Release()
		if !r.beginReceive().waiting() {
			r.Fatal("an idle queue kept its bodies while others piled up 30 MB")
		}
	})
}

func TestDeadlinesThatFallTogetherAreCommittedInParts(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		messages := make([]broker.Message, 60_000)
		for i := range messages {
			messages[i].ScheduledEnqueueTime = r.clock.Now().Add(time.Hour)
		}
		must(r.q.SendBatch(ctx, messages))
		before := r.disk.Commits()
		r.clock.Advance(time.Hour)
		if stats := must(r.q.Stats(ctx)); stats.Active != len(messages) || r.disk.Commits()-before < 3 {
			r.Fatalf("%+v after %d commits", stats, r.disk.Commits()-before)
		}
	})
}

func TestADamagedMessageDoesNotHoldUpItsNeighbours(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("damaged", "sound")
		r.damage("damaged")
		if got := must(r.q.ReceiveBatch(ctx, actors.ReceiveOptions{Max: 2})); len(got) != 1 || string(got[0].Body) != "sound" {
			r.Fatalf("got %v", got)
		}
	})
}

func TestOneNamespaceAtATimeUsesAStore(t *testing.T) {
	options := actors.Options{Store: storage.NewHandle(storage.NewMemory())}
	first := must(actors.Open(ctx, options))
	if _, err := actors.Open(ctx, options); err == nil {
		t.Fatal("two namespaces share a store")
	}
	check(first.Close(ctx))
	check(must(actors.Open(ctx, options)).Close(ctx))
}
