package actors_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/journal"
)

func (r *rig) plumbing() actors.Plumbing { return actors.Plumbing{Namespace: r.ns} }

func (r *rig) operate(q *actors.Queue, cmd command.Command) (*command.Reply, error) {
	return r.plumbing().Change(ctx, q, "test", cmd)
}

func (r *rig) browse(q *actors.Queue, states insight.State) *command.Reply {
	return must(r.operate(q, &command.Browse{Query: insight.Query{Limit: 100, States: states}}))
}

func (r *rig) takeAs(who string) *broker.ReceivedMessage {
	return must(must(r.operate(r.q, &command.Receive{Max: 1, Who: who})).Deliveries[0].Decode())
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func story(d insight.Detail) string {
	var words []string
	for _, e := range d.Timeline {
		words = append(words, strings.TrimSpace(fmt.Sprint(e.Kind, " ", e.Who+e.Why)))
	}
	return strings.Join(words, ", ")
}

func replay(number broker.SequenceNumber, m broker.Message) *command.Replay {
	return &command.Replay{Who: "eve", Numbers: []broker.SequenceNumber{number}, Envelopes: must(broker.Envelopes([]broker.Message{m}))}
}

func TestTimelineFollowsAMessageToItsDeathAndBack(t *testing.T) {
	run(t, broker.QueueConfig{MaxDeliveryCount: 2, RequiresDuplicateDetection: true}, func(r *rig) {
		m := broker.Message{Body: []byte("a"), MessageID: "once"}
		must(r.q.Send(ctx, m))
		check(r.q.Abandon(ctx, r.takeAs("ann")))
		held := r.takeAs("bob")
		must(r.q.RenewLock(ctx, held, 0))
		until := must(r.q.RenewLock(ctx, held, 0))
		locked := r.browse(r.q, insight.Locked).Findings.Details[0]
		r.equal([]any{locked.Holder, locked.Until}, []any{"bob", until})

		r.clock.Advance(time.Minute)
		const life = "enqueued, locked ann, abandoned ann, locked bob, renewed bob, lock-expired bob, dead-lettered MaxDeliveryCountExceeded"
		r.equal(story(r.browse(r.q.DeadLetters(), 0).Findings.Details[0]), life)

		must(r.operate(r.q.DeadLetters(), replay(1, m)))
		r.equal(story(r.browse(r.q, 0).Findings.Details[0]), life+", replayed eve")
		v := must(r.plumbing().Examine(ctx))[0].Vitals
		r.equal([]uint64{v.Arrived, v.Delivered, v.Retried, v.LockExpiries, v.Replayed}, []uint64{1, 2, 2, 1, 1})
		r.equal(v.DeadLettered, map[string]uint64{broker.ReasonMaxDeliveryCount: 1})

		r.restart(r.clock)
		r.wantIn(r.q.DeadLetters(), "")
		r.equal(r.wantIn(r.q, "a")[0].DeliveryCount, 1) // though its id is within the duplicate window
		r.wantNoContent()
	})
}

func TestReplayReturnsToOneSubscriptionAndIsAllOrNone(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		failed := must(topic.CreateSubscription(ctx, "failed", broker.SubscriptionConfig{RequiresSession: true}))
		other := must(topic.CreateSubscription(ctx, "other", broker.SubscriptionConfig{}))
		must(topic.SendBatch(ctx, []broker.Message{text("a"), text("b")})) // they have no session

		both := &command.Replay{Numbers: []broker.SequenceNumber{1, 2}, Envelopes: must(broker.Envelopes([]broker.Message{{SessionID: "s"}, text("b")}))}
		_, err := r.operate(failed.DeadLetters(), both)
		r.wantError(err, broker.ErrInvalidArgument)
		_, err = r.operate(failed.DeadLetters(), replay(3, text("c")))
		r.wantError(err, broker.ErrMessageNotFound)
		must(r.operate(failed.DeadLetters(), replay(1, broker.Message{Body: []byte("edited"), SessionID: "s"})))

		r.wantIn(other.Queue, "a b")
		r.wantIn(failed.Queue, "edited")
		r.wantIn(failed.DeadLetters(), "b")
		r.wantNoContent()
	})
}

func TestBrowseFindsEachStateAndPages(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("deferred", "locked", "one", "two", "three")
		must(r.q.Schedule(ctx, text("scheduled"), r.clock.Now().Add(time.Hour)))
		check(r.q.Defer(ctx, must(r.q.Receive(ctx))))
		must(r.q.Receive(ctx))
		check(r.ns.UpdateQueue(ctx, "orders", broker.QueueConfig{ReceiveDisabled: true}))
		for state, want := range map[insight.State]string{insight.Deferred: "deferred", insight.Locked: "locked", insight.Scheduled: "scheduled"} {
			reply := r.browse(r.q, state)
			r.equal([]any{len(reply.Deliveries), string(must(reply.Deliveries[0].Decode()).Body)}, []any{1, want})
		}
		for from, next := range map[int64]broker.SequenceNumber{0: 5, 5: 0} {
			r.equal(must(r.operate(r.q, &command.Browse{Query: insight.Query{From: from, Limit: 2, States: insight.Active}})).Findings.Next, next)
		}
	})
}

func TestResetEmptiesAllAndKeepsReceiversAndSessions(t *testing.T) {
	run(t, broker.QueueConfig{RequiresSession: true, RequiresDuplicateDetection: true}, func(r *rig) {
		front := r.create("front", broker.QueueConfig{ForwardTo: "orders"})
		m := broker.Message{Body: []byte("a"), MessageID: "once", SessionID: "s"}
		must(r.q.Send(ctx, m))
		session := must(r.q.AcceptSession(ctx, "s"))
		held := must(session.Receive(ctx))
		check(session.SetState(ctx, []byte("state")))
		must(front.SendBatch(ctx, make([]broker.Message, 2000))) // on their way back, as dead letters

		r.equal(must(r.plumbing().Reset(ctx)), 2001)
		r.wantNoContent()
		r.wantError(session.Complete(ctx, held), broker.ErrSessionLockLost)
		r.equal(len(must(session.State(ctx))), 0)
		r.equal(must(r.q.Send(ctx, m)).Duplicate, false)
		r.equal(string(must(session.Receive(ctx)).Body), "a")
	})
}

func TestPurgeOfALargeQueueIsStoredWhenItReturns(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		must(r.q.SendBatch(ctx, make([]broker.Message, 30_000))) // more than one step can delete
		r.equal(must(r.plumbing().Purge(ctx, r.q)), 30_000)
		r.wantNoContent()
	})
}

func TestAPurgeThatAReloadCutsShortSaysSo(t *testing.T) {
	for _, empty := range []func(r *rig) (int, error){
		func(r *rig) (int, error) { return r.plumbing().Purge(ctx, r.q) },
		func(r *rig) (int, error) { return r.plumbing().Reset(ctx) },
	} {
		run(t, broker.QueueConfig{}, func(r *rig) {
			must(r.q.SendBatch(ctx, make([]broker.Message, 30_000)))
			first, result := r.disk.HoldCommits(), make(chan error)
			go func() {
				_, err := empty(r)
				result <- err
			}()
			<-first.Entered()
			second := r.disk.HoldCommits()
			first.Release()
			<-second.Entered()
			synctest.Wait()
			r.disk.RefuseCommit(errors.New("the disk is full"))
			second.Release()
			r.wantError(<-result, broker.ErrOutcomeUnknown)
			r.equal(must(r.q.Stats(ctx)).Active > 0, true)
		})
	}
}

func TestAdvanceLetsAForwardArriveOnTime(t *testing.T) {
	run(t, broker.QueueConfig{DefaultTimeToLive: time.Hour, DeadLetterOnExpiration: true}, func(r *rig) {
		front, due := r.create("front", broker.QueueConfig{ForwardTo: "orders"}), r.clock.Now().Add(time.Hour)
		must(front.Schedule(ctx, text("a"), due))
		check(r.plumbing().Advance(ctx, 73*time.Hour, r.clock.Advance))
		r.equal(must(r.q.Stats(ctx)).DeadLetters.Active, 1)
		r.equal(r.wantIn(r.q.DeadLetters(), "a")[0].EnqueuedTime.Sub(due), time.Duration(0))
		r.equal(r.clock.Now().Sub(due), 72*time.Hour)
	})
}

func TestNoteOutlivesAnUpdateAndARestart(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		note := journal.Note{Reason: "bad", Owner: "billing", At: 1}
		must(r.operate(r.q, &command.SetNote{Note: note}))
		check(r.plumbing().Update(ctx, r.q, &command.Update{Profile: &journal.Profile{UserMetadata: "x"}}))
		r.restart(r.clock)
		r.equal(r.plumbing().Record(r.q).Profile.Notes, []journal.Note{note})
	})
}
