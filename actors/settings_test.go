package actors_test

import (
	"slices"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

func TestADisabledSideRefusesAndKeepsItsMessages(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("locked", "kept")
		locked := must(r.q.Receive(ctx))
		waiter := begin(func() (*broker.ReceivedMessage, error) { return r.q.DeadLetters().Receive(ctx) })
		check(r.ns.UpdateQueue(ctx, "orders", broker.QueueConfig{ReceiveDisabled: true}))
		r.wantError(waiter.failure(), broker.ErrEntityDisabled)
		r.wantError(second(r.q.Peek(ctx, 1, 1)), broker.ErrEntityDisabled)
		check(r.q.Complete(ctx, locked))
		r.send("taken")

		check(r.ns.UpdateQueue(ctx, "orders", broker.QueueConfig{SendDisabled: true}))
		r.restart(r.clock)
		r.wantError(second(r.q.Send(ctx, text("refused"))), broker.ErrEntityDisabled)
		r.wantBodies("kept taken")
	})
}

func TestAnUpdateOfUnknownOutcomeIsReadBack(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.disk.FailAfterCommit(errDisk)
		r.wantError(r.ns.UpdateQueue(ctx, "orders", broker.QueueConfig{SendDisabled: true}), broker.ErrOutcomeUnknown)
		if r.wantError(second(r.q.Send(ctx, text("a"))), broker.ErrEntityDisabled); !r.q.Config().SendDisabled {
			r.Fatal("the handle has the old settings")
		}
	})
}

func TestAnIdleQueueIsDeleted(t *testing.T) {
	run(t, broker.QueueConfig{AutoDeleteOnIdle: time.Hour}, func(r *rig) {
		r.clock.Advance(59 * time.Minute)
		must(r.q.Peek(ctx, 1, 1))
		r.clock.Advance(59 * time.Minute)
		waiter := r.beginReceive()
		r.clock.Advance(5 * time.Hour)
		r.send("for the waiter")
		check(r.q.Complete(ctx, must(waiter.result())))
		r.send("nobody's")

		r.clock.Advance(time.Hour)
		r.wantError(second(r.q.Send(ctx, text("too late"))), broker.ErrEntityNotFound)
		r.create("orders", broker.QueueConfig{})
		r.wantNoContent()
		r.restart(r.clock)
		r.wantBodies("")
	})
}

func TestArrivalsDoNotKeepASubscriptionButUsingOneKeepsItsTopic(t *testing.T) {
	runTopic(t, broker.TopicConfig{AutoDeleteOnIdle: time.Hour}, func(r *rig, topic *actors.Topic) {
		config := broker.SubscriptionConfig{AutoDeleteOnIdle: time.Hour}
		used, unused := must(topic.CreateSubscription(ctx, "used", config)), must(topic.CreateSubscription(ctx, "unused", config))
		r.clock.Advance(50 * time.Minute)
		must(topic.Send(ctx, text("a")))
		for range 3 {
			must(used.Peek(ctx, 1, 1))
			r.clock.Advance(50 * time.Minute)
		}
		r.wantError(second(unused.Stats(ctx)), broker.ErrEntityNotFound)
		if all := topic.Subscriptions(); len(all) != 1 || all[0].Name() != "events/Subscriptions/used" {
			r.Fatalf("got %v", all)
		}
		r.clock.Advance(10 * time.Minute)
		r.wantNoContent()
		r.wantError(second(r.ns.Topic("events")), broker.ErrEntityNotFound)
	})
}

func TestDeleteMessagesSparesTheLockedAndTheNew(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("locked")
		locked := must(r.q.Receive(ctx))
		must(r.q.SendBatch(ctx, make([]broker.Message, 510)))
		r.clock.Advance(time.Second)
		r.send("new")
		for _, step := range []struct{ limit, want int }{{3, 3}, {9999, 500}, {0, 7}, {0, 0}} {
			if got := must(r.q.DeleteMessages(ctx, step.limit, r.clock.Now())); got != step.want {
				r.Fatalf("deleted %d, want %d", got, step.want)
			}
		}
		check(r.q.Abandon(ctx, locked))
		r.wantBodies("locked new")
	})
}

func TestListSessions(t *testing.T) {
	run(t, sessionQueue, func(r *rig) {
		must(r.q.SendBatch(ctx, []broker.Message{{SessionID: "waiting"}, {SessionID: "scheduled", ScheduledEnqueueTime: r.clock.Now().Add(time.Hour)}}))
		check(must(r.q.AcceptSession(ctx, "old")).SetState(ctx, []byte("s")))
		between := r.clock.Now().Add(time.Second)
		r.clock.Advance(2 * time.Second)
		check(must(r.q.AcceptSession(ctx, "new")).SetState(ctx, []byte("s")))

		r.restart(r.clock)
		must(r.q.AcceptSession(ctx, "only accepted"))
		paged := append(must(r.q.ListSessions(ctx, broker.SessionQuery{Max: 2})), must(r.q.ListSessions(ctx, broker.SessionQuery{Skip: 2}))...)
		recent := must(r.q.ListSessions(ctx, broker.SessionQuery{StateSetAfter: between}))
		if slices.Sort(paged); !slices.Equal(paged, []broker.SessionID{"new", "old", "waiting"}) || !slices.Equal(recent, []broker.SessionID{"new"}) {
			r.Fatalf("got %q and %q", paged, recent)
		}
	})
}

func TestPartitionKeyRules(t *testing.T) {
	run(t, broker.QueueConfig{EnablePartitioning: true, RequiresDuplicateDetection: true}, func(r *rig) {
		keyed := func(key string) broker.Message {
			return broker.Message{MessageID: "7", PartitionKey: key, Body: []byte(key)}
		}
		for _, key := range []string{"a", "b", "a"} {
			must(r.q.Send(ctx, keyed(key)))
		}
		r.wantError(second(r.q.Send(ctx, broker.Message{SessionID: "a", PartitionKey: "b"})), broker.ErrInvalidArgument)
		r.wantError(second(r.q.SendBatch(ctx, []broker.Message{keyed("c"), keyed("d")})), broker.ErrNotAllowed)
		r.wantError(second(r.q.DeleteMessages(ctx, 1, time.Time{})), broker.ErrNotAllowed)
		r.wantBodies("a b")

		plain := r.create("plain", broker.QueueConfig{EnablePartitioning: true})
		var tx actors.Transaction
		tx.Send(plain, keyed("a"))
		tx.Send(plain, keyed("b"))
		r.wantError(tx.Commit(ctx), broker.ErrNotAllowed)
	})
}

func TestWhatIsInUseIsNotIdle(t *testing.T) {
	runTopic(t, broker.TopicConfig{AutoDeleteOnIdle: 5 * time.Minute}, func(r *rig, topic *actors.Topic) {
		s := subscribe(topic, "s")
		must(topic.Send(ctx, text("long job")))
		m := must(s.Receive(ctx))
		q := r.create("q", broker.QueueConfig{AutoDeleteOnIdle: 5 * time.Minute})
		must(q.Schedule(ctx, text("just in"), r.clock.Now().Add(time.Hour)))
		for range 120 {
			r.clock.Advance(30 * time.Second)
			must(s.RenewLock(ctx, m, 0))
			must(q.Stats(ctx)) // which is no use of it
		}
		check(s.Complete(ctx, m))
		r.wantIn(q, "just in")
	})
}
