package actors_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func (r *rig) create(name string, config broker.QueueConfig) *actors.Queue {
	return must(r.ns.CreateQueue(ctx, name, config))
}

// letRetriesRun passes the bubble's time, which is what pauses before retries are in.
func letRetriesRun() {
	check(clockx.SleepUntil(ctx, clockx.Real(), clockx.Real().Now().Add(5*time.Second)))
}

func TestMessagesAreForwardedInOrderWithTheirChanges(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		s := must(topic.CreateSubscription(ctx, "s", broker.SubscriptionConfig{ForwardTo: "Orders"}, where("r", "1=1", "SET via = 's'")))
		front := r.create("front", broker.QueueConfig{})
		must(front.Schedule(ctx, text("scheduled"), r.clock.Now().Add(time.Hour)))
		var want []string
		for i := range 600 { // a backlog, from before it forwards
			want = append(want, fmt.Sprint(i))
			must(front.Send(ctx, text(want[i])))
		}
		check(r.ns.UpdateQueue(ctx, "front", broker.QueueConfig{ForwardTo: "events"}))
		r.clock.Advance(time.Hour)

		if m := r.wantIn(r.q, strings.Join(want, " ")+" scheduled")[0]; m.ApplicationProperties["via"] != "s" || m.EnqueuedSequenceNumber != 2 {
			r.Fatalf("got %+v", m)
		}
		r.wantError(second(front.TryReceive(ctx)), broker.ErrNotAllowed)
		r.wantError(second(s.TryReceive(ctx)), broker.ErrNotAllowed)
		r.wantNoContent()
	})
}

// A forward takes three commits: the source's, the target's, and the source's again.
func TestAForwardIsExactlyOnceWhicheverCommitFails(t *testing.T) {
	for failing := range 3 {
		for applied, fail := range map[bool]func(*storagetest.Faulty, error){false: (*storagetest.Faulty).RefuseCommit, true: (*storagetest.Faulty).FailAfterCommit} {
			run(t, broker.QueueConfig{}, func(r *rig) {
				front := r.create("front", broker.QueueConfig{ForwardTo: "orders"})
				hold := r.disk.HoldCommits()
				begin(func() (broker.Receipt, error) { return front.Send(ctx, text("a")) })
				for range failing {
					next := r.disk.HoldCommits()
					hold.Release()
					hold = next
					<-hold.Entered()
				}
				fail(r.disk, errDisk)
				hold.Release()
				letRetriesRun()
				must(front.Send(ctx, text("b")))
				if failing == 0 && !applied {
					r.wantBodies("b")
				} else {
					r.wantBodies("a b")
				}
				r.wantNoContent()
			})
		}
	}
}

func TestWhatTheTargetRefusesIsDeadLetteredAtTheSource(t *testing.T) {
	run(t, broker.QueueConfig{RequiresSession: true, MaxMessageSizeInKilobytes: 1}, func(r *rig) {
		front := r.create("front", broker.QueueConfig{ForwardTo: "orders"})
		send := func(body string, session broker.SessionID, subject int) {
			must(front.Send(ctx, broker.Message{Body: []byte(body), SessionID: session, Subject: strings.Repeat("x", subject)}))
		}
		hold := r.disk.HoldCommits() // so that good and bad travel together
		begin(func() (struct{}, error) { send("1", "A", 0); return struct{}{}, nil })
		begin(func() (struct{}, error) { send("sessionless", "", 0); return struct{}{}, nil })
		begin(func() (struct{}, error) { send("2", "A", 0); return struct{}{}, nil })
		begin(func() (struct{}, error) { send("large", "A", 2000); return struct{}{}, nil })
		hold.Release()
		r.wantBodies("1 2")

		check(r.ns.UpdateQueue(ctx, "orders", broker.QueueConfig{RequiresSession: true, SendDisabled: true}))
		send("disabled", "A", 0)
		synctest.Wait()
		check(r.ns.DeleteQueue(ctx, "orders"))
		send("missing", "A", 0)

		var reasons []string
		for _, m := range r.wantIn(front.DeadLetters(), "sessionless large disabled missing") {
			reasons = append(reasons, m.DeadLetterReason)
		}
		if got, want := fmt.Sprint(reasons), fmt.Sprint([]string{broker.ReasonNoSession, broker.ReasonTargetRefused, broker.ReasonTargetDisabled, broker.ReasonTargetNotFound}); got != want {
			r.Fatalf("got %s, want %s", got, want)
		}
	})
}

func TestALoopEndsAtTheHopLimit(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		other := r.create("other", broker.QueueConfig{ForwardTo: "orders", ForwardDeadLetteredMessagesTo: "orders"})
		check(r.ns.UpdateQueue(ctx, "orders", broker.QueueConfig{ForwardTo: "other", ForwardDeadLetteredMessagesTo: "other"}))
		r.send("dizzy")
		if m := r.wantIn(r.q.DeadLetters(), "dizzy")[0]; m.DeadLetterReason != broker.ReasonHopLimit || m.SequenceNumber != 3 {
			r.Fatalf("got %+v, want it back for the third time after four hops", m)
		}
		r.wantIn(other.DeadLetters(), "")
		r.wantError(r.ns.UpdateQueue(ctx, "orders", broker.QueueConfig{ForwardTo: "ORDERS"}), broker.ErrInvalidArgument)
		r.wantError(r.ns.UpdateQueue(ctx, "orders", broker.QueueConfig{ForwardTo: "nowhere"}), broker.ErrInvalidArgument)
	})
}

func TestDeadLettersAreForwardedWithTheirReasonAndSource(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		work := r.create("work", broker.QueueConfig{ForwardDeadLetteredMessagesTo: "orders", MaxDeliveryCount: 1})
		must(work.SendBatch(ctx, []broker.Message{text("a"), text("b")}))
		a, b := must(work.Receive(ctx)), must(work.Receive(ctx))
		check(work.DeadLetter(ctx, b, "Mine", "")) // in the order of their deaths, not of their numbers
		check(work.Abandon(ctx, a))
		got := r.wantIn(r.q, "b a")
		if got[0].DeadLetterReason != "Mine" || got[1].DeadLetterReason != broker.ReasonMaxDeliveryCount || got[1].DeadLetterSource != "work" || got[1].DeliveryCount != 1 {
			r.Fatalf("got %+v and %+v", got[0], got[1])
		}
		r.wantNoContent()
	})
}

func TestATransactionHappensWholeOrNotAtAll(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		audit := subscribe(topic, "audit")
		reminder := must(r.q.Schedule(ctx, text("reminder"), r.clock.Now().Add(time.Hour)))
		r.send("a", "b")
		a, b := must(r.q.Receive(ctx)), must(r.q.Receive(ctx))
		commit := func(more func(*actors.Transaction)) error {
			var tx actors.Transaction
			tx.Send(topic, text("event"))
			tx.Complete(r.q, a)
			tx.Send(r.q, text("next"))
			tx.CancelScheduled(r.q, reminder.SequenceNumber)
			more(&tx)
			return tx.Commit(ctx)
		}
		r.wantError(commit(func(tx *actors.Transaction) { tx.Complete(r.q, &broker.ReceivedMessage{}) }), broker.ErrMessageLockLost)
		r.wantError(commit(func(tx *actors.Transaction) { tx.Complete(r.q, a) }), broker.ErrNotAllowed)
		r.wantError(commit(func(tx *actors.Transaction) { tx.Complete(audit, b) }), broker.ErrNotAllowed)
		r.wantError(commit(func(tx *actors.Transaction) { tx.Send(audit, text("x")) }), broker.ErrNotAllowed)
		r.wantError(commit(func(tx *actors.Transaction) { tx.CancelScheduled(r.q, 99) }), broker.ErrMessageNotFound)
		r.wantError(commit(func(tx *actors.Transaction) { tx.Send(topic, text(strings.Repeat("x", 300<<10))) }), broker.ErrMessageSizeExceeded)
		r.wantError(commit(func(tx *actors.Transaction) { tx.Send(r.q, make([]broker.Message, 97)...) }), broker.ErrQuotaExceeded)
		if r.wantIn(audit.Queue, ""); must(r.q.Stats(ctx)).Counts != (broker.Counts{Locked: 2, Scheduled: 1}) {
			r.Fatalf("a refused transaction left %+v", must(r.q.Stats(ctx)))
		}

		// Only its own commit lands before the restart.
		first := r.disk.HoldCommits()
		done := begin(func() (struct{}, error) {
			return struct{}{}, commit(func(tx *actors.Transaction) { tx.Settle(r.q, broker.Settlement{Outcome: broker.DeadLetter}, b) })
		})
		later := r.disk.HoldCommits()
		first.Release()
		must(done.result())
		<-later.Entered()
		r.disk.RefuseCommit(errDisk)
		later.Release()
		r.restart(r.clock)

		r.clock.Advance(time.Hour)
		r.wantBodies("next")
		r.wantIn(r.q.DeadLetters(), "b")
		r.wantIn(r.subscription("audit").Queue, "event")
		r.wantNoContent()
	})
}

func TestARefusedSendViaGoesToTheTransferDeadLetters(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		closed, open := r.create("closed", broker.QueueConfig{SendDisabled: true}), r.create("open", broker.QueueConfig{})
		var tx actors.Transaction
		tx.Send(r.q, text("home"))
		tx.Send(closed, text("refused"))
		tx.Send(open, broker.Message{Body: []byte("later"), ScheduledEnqueueTime: r.clock.Now().Add(time.Hour)})
		check(tx.Commit(ctx))
		r.wantIn(open, "")
		r.restart(r.clock)
		r.clock.Advance(time.Hour)
		r.wantIn(r.queue("open"), "later")
		if m := r.wantIn(r.q.TransferDeadLetters(), "refused")[0]; m.DeadLetterReason != broker.ReasonTargetDisabled {
			r.Fatalf("got %+v", m)
		}
	})
}

func TestDeletingASourceDeliversWhatItHasForwarded(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		must(r.create("front", broker.QueueConfig{ForwardTo: "orders"}).SendBatch(ctx, make([]broker.Message, 2000)))
		check(r.ns.DeleteQueue(ctx, "front"))
		if arrived := must(r.q.Stats(ctx)).Active; arrived != 2000 {
			r.Fatalf("%d arrived", arrived)
		}
	})
}

func TestAFullQueueDrainsByTransactions(t *testing.T) {
	run(t, broker.QueueConfig{MaxSizeInMegabytes: 1}, func(r *rig) {
		large := broker.Message{Body: make([]byte, 250<<10)}
		must(r.q.SendBatch(ctx, []broker.Message{large, large, large, large}))
		var tx actors.Transaction
		tx.Send(r.q, large)
		r.wantError(tx.Commit(ctx), broker.ErrQuotaExceeded)

		tx.Complete(r.q, must(r.q.Receive(ctx)))
		tx.Send(r.q, large)
		tx.Send(r.create("out", broker.QueueConfig{}), large, large)
		check(tx.Commit(ctx))
	})
}

func TestADamagedMessageBlocksNeitherAForwardNorATopic(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		subscribe(topic, "s")
		front := r.create("front", broker.QueueConfig{ForwardTo: "orders"})
		for _, body := range []string{"before", "damaged", "after"} {
			must(front.Schedule(ctx, text(body), r.clock.Now().Add(time.Hour)))
			must(topic.Schedule(ctx, text(body), r.clock.Now().Add(time.Hour)))
		}
		r.damage("damaged")
		r.clock.Advance(time.Hour)
		r.wantBodies("before after")
		r.wantIn(r.subscription("s").Queue, "before after")
		if a, b := must(r.queue("front").Stats(ctx)), must(must(r.ns.Topic("events")).Stats(ctx)); a.DeadLetters.Active != 1 || b.TransferDeadLetters.Active != 1 {
			r.Fatalf("%+v and %+v", a, b)
		}
	})
}

func TestSessionStateCommitsWithItsSettlement(t *testing.T) {
	run(t, sessionQueue, func(r *rig) {
		must(r.q.Send(ctx, broker.Message{SessionID: "A"}))
		session := must(r.q.AcceptNextSession(ctx))
		m := must(session.Receive(ctx))
		for _, state := range []string{"committed", "rolled back, since the message is gone"} {
			var tx actors.Transaction
			tx.SetState(session, []byte("overwritten"))
			tx.SetState(session, []byte(state))
			tx.Complete(session, m)
			if err := tx.Commit(ctx); (err == nil) != (state == "committed") {
				r.Fatalf("%s: %v", state, err)
			}
		}
		r.restart(r.clock)
		if state := must(must(r.q.AcceptSession(ctx, "A")).State(ctx)); string(state) != "committed" || must(r.q.Stats(ctx)).SizeInBytes != 9 {
			r.Fatalf("state %q, %+v", state, must(r.q.Stats(ctx)))
		}
	})
}
