package actors_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func runTopic(t *testing.T, config broker.TopicConfig, test func(r *rig, topic *actors.Topic)) {
	run(t, broker.QueueConfig{}, func(r *rig) { test(r, must(r.ns.CreateTopic(ctx, "events", config))) })
}

func subscribe(topic *actors.Topic, name string, rules ...broker.Rule) *actors.Subscription {
	return must(topic.CreateSubscription(ctx, name, broker.SubscriptionConfig{}, rules...))
}

func where(name, filter, action string) broker.Rule {
	rule := broker.Rule{Name: name, Filter: &broker.SQL{Expression: filter}}
	if action != "" {
		rule.Action = &broker.SQL{Expression: action}
	}
	return rule
}

func with(body string, properties map[string]any) broker.Message {
	return broker.Message{Body: []byte(body), ApplicationProperties: properties}
}

func TestABodyIsStoredOnceAndLastsAsLongAsItsLastCopy(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		must(topic.Send(ctx, text("before anyone listens")))
		subscribe(topic, "a")
		subscribe(topic, "b")
		subscribe(topic, "c", where("tag", broker.TrueFilter, "SET tagged = TRUE"))
		commits := r.disk.Commits()
		receipt := must(topic.Send(ctx, text("the one body")))
		if stored := strings.Count(fmt.Sprint(must(storagetest.Dump(r.disk))), "the one body"); stored != 1 || r.disk.Commits() != commits+1 {
			r.Fatalf("stored %d times, in %d commits", stored, r.disk.Commits()-commits)
		}
		for _, name := range []string{"a", "b", "c"} {
			r.restart(r.clock)
			s := r.subscription(name)
			size := must(s.Stats(ctx)).SizeInBytes
			if m := r.wantIn(s.Queue, "the one body")[0]; m.SequenceNumber != 1 || m.EnqueuedSequenceNumber != receipt.SequenceNumber || int64(m.Size) != size {
				r.Fatalf("%s got %+v; the topic's size was %d", name, m.DeliveryInfo, size)
			}
		}
		r.wantNoContent()
	})
}

func TestEachActionGivesACopyOfItsOwn(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		s := subscribe(topic, "s", where("plain1", "n = 1", ""), where("plain2", "n < 2", ""), where("miss", "n = 2", "SET x = 1"),
			where("edit", "n = 1", "SET n = n + 1; REMOVE secret; SET sys.Label = 'edited'"))
		must(topic.Send(ctx, with("m", map[string]any{"n": 1, "secret": "s"})))
		copies := must(s.ReceiveBatch(ctx, actors.ReceiveOptions{Max: 9}))
		check(s.Settle(ctx, broker.Settlement{Outcome: broker.Abandon, Properties: map[string]any{"tried": true}}, copies...))

		r.restart(r.clock)
		copies = r.wantIn(r.subscription("s").Queue, "m m")
		got := fmt.Sprintf("%q %v %q %v", copies[0].Subject, copies[0].ApplicationProperties, copies[1].Subject, copies[1].ApplicationProperties)
		if want := `"" map[n:1 secret:s tried:true] "edited" map[RuleName:edit n:2 tried:true]`; got != want {
			r.Fatalf("got  %s\nwant %s", got, want)
		}
	})
}

func TestRulesAreCheckedAndKept(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		s := subscribe(topic, "s")
		rules := []broker.Rule{
			{Name: "c", Correlation: &broker.CorrelationFilter{Subject: "x", Properties: map[string]any{"n": int32(1)}}},
			{Name: "Q", Filter: &broker.SQL{Expression: "t > @t", Parameters: map[string]any{"@t": time.Minute}}, Action: &broker.SQL{Expression: "SET a = 1"}},
		}
		for i := range rules {
			check(s.AddRule(ctx, rules[i]))
			rules[i].CreatedAt = r.clock.Now()
		}
		check(s.RemoveRule(ctx, broker.DefaultRuleName))
		r.wantError(s.RemoveRule(ctx, broker.DefaultRuleName), broker.ErrRuleNotFound)
		r.wantError(s.AddRule(ctx, where("q", "1=1", "")), broker.ErrEntityAlreadyExists)
		_, err := topic.CreateSubscription(ctx, "bad", broker.SubscriptionConfig{}, where("ok", "1=1", ""), where("r", "a = = 1", ""))
		if e, ok := errors.AsType[*broker.FieldError](err); !ok || e.Field != "Filter" || !strings.Contains(e.Problem, "position 5") {
			r.Fatalf("got %v", err)
		}

		r.restart(r.clock)
		if got := must(r.subscription("S").Rules(ctx)); !reflect.DeepEqual(got, rules) || len(must(r.ns.Topic("events")).Subscriptions()) != 1 {
			r.Fatalf("got %+v", got)
		}
	})
}

func TestASubscriptionDeadLettersWhatItCannotTake(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		sessions := must(topic.CreateSubscription(ctx, "sessions", broker.SubscriptionConfig{RequiresSession: true}))
		assigned := must(topic.CreateSubscription(ctx, "assigned", broker.SubscriptionConfig{RequiresSession: true}, where("r", "1=1", "SET sys.SessionId = 'A'")))
		strict := subscribe(topic, "strict", where("r", "1 / n = 1", ""))
		lenient := must(topic.CreateSubscription(ctx, "lenient", broker.SubscriptionConfig{IgnoreFilterErrors: true}, where("r", "1 / n = 1", "")))
		must(topic.Send(ctx, with("m", map[string]any{"n": 0})))

		if a, b := r.wantIn(sessions.DeadLetters(), "m")[0], r.wantIn(strict.DeadLetters(), "m")[0]; a.DeadLetterReason != broker.ReasonNoSession || b.DeadLetterReason != broker.ReasonFilterError {
			r.Fatalf("reasons %q and %q", a.DeadLetterReason, b.DeadLetterReason)
		}
		if m := must(must(assigned.AcceptSession(ctx, "A")).TryReceive(ctx)); m.SessionID != "A" {
			r.Fatalf("got session %q", m.SessionID)
		}
		r.wantIn(lenient.Queue, "")
		r.wantIn(lenient.DeadLetters(), "")
	})
}

func TestRulesSeeAScheduledMessageWhenItComesDue(t *testing.T) {
	runTopic(t, broker.TopicConfig{DefaultTimeToLive: time.Hour}, func(r *rig, topic *actors.Topic) {
		var want []string
		for i := range 600 { // more than are read back at a time
			want = append(want, fmt.Sprint(i))
			must(topic.Schedule(ctx, text(want[i]), r.clock.Now().Add(24*time.Hour)))
		}
		check(topic.CancelScheduled(ctx, must(topic.Peek(ctx, 1, 1))[0].SequenceNumber))
		subscribe(topic, "late")
		must(topic.CreateSubscription(ctx, "brief", broker.SubscriptionConfig{DefaultTimeToLive: time.Minute}))

		r.restart(r.clock) // so that the bodies are on disk only
		hold := r.disk.HoldReads()
		r.clock.Advance(24*time.Hour + time.Minute)
		sent := begin(func() (broker.Receipt, error) { return must(r.ns.Topic("events")).Send(ctx, text("new")) })
		hold.Release()
		must(sent.result())
		r.wantIn(r.subscription("late").Queue, strings.Join(want[1:], " ")+" new")
		r.wantIn(r.subscription("brief").Queue, "new")
		r.wantNoContent()
	})
}

func TestDeletingASubscriptionFreesWhatOnlyItHeld(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		doomed := must(topic.CreateSubscription(ctx, "doomed", broker.SubscriptionConfig{RequiresSession: true}))
		subscribe(topic, "other", where("r", "sys.Label = 'shared'", ""))
		messages := make([]broker.Message, 40_000) // more than one commit deletes
		for i := range messages {
			messages[i].SessionID = "A"
		}
		must(topic.SendBatch(ctx, append(messages, broker.Message{Subject: "shared", Body: []byte("shared")})))
		session := must(doomed.AcceptSession(ctx, "B"))
		check(session.SetState(ctx, []byte("state")))
		waiter := begin(func() (*broker.ReceivedMessage, error) { return session.Receive(ctx) })

		// The first commit lands, and the second fails: the purge goes on after the reload.
		first := r.disk.HoldCommits()
		deleted := begin(func() (struct{}, error) { return struct{}{}, topic.DeleteSubscription(ctx, "doomed") })
		second := r.disk.HoldCommits()
		first.Release()
		<-second.Entered()
		r.disk.RefuseCommit(errDisk)
		second.Release()
		must(deleted.result())
		r.wantError(waiter.failure(), broker.ErrUnavailable)

		r.wantIn(subscribe(topic, "doomed").Queue, "")
		_, err := doomed.TryReceive(ctx)
		r.wantError(err, broker.ErrEntityNotFound)
		r.wantIn(r.subscription("other").Queue, "shared")
		if r.wantNoContent(); must(topic.Stats(ctx)).SizeInBytes != 0 {
			r.Fatalf("%+v", must(topic.Stats(ctx)))
		}
		r.restart(r.clock)
	})
}

func TestASubscriptionsWaitersHearOfMessagesAndOfItsDeletion(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		s := subscribe(topic, "s")
		receive := func() (*broker.ReceivedMessage, error) { return s.Receive(ctx) }
		served, left := begin(receive), begin(receive)
		must(topic.Send(ctx, text("a")))
		check(topic.DeleteSubscription(ctx, "s"))
		r.wantError(s.Complete(ctx, must(served.result())), broker.ErrEntityNotFound)
		r.wantError(left.failure(), broker.ErrEntityNotFound)
	})
}

func TestAWideFanOutIsCommittedInPartsAndCountsAgainstTheTopic(t *testing.T) {
	runTopic(t, broker.TopicConfig{MaxSizeInMegabytes: 1}, func(r *rig, topic *actors.Topic) {
		for i := range 100 {
			subscribe(topic, fmt.Sprint(i))
		}
		var batch []broker.Message
		var want []string
		for i := range 1000 {
			batch, want = append(batch, text(fmt.Sprint(i))), append(want, fmt.Sprint(i))
		}
		before := r.disk.Commits()
		must(topic.SendBatch(ctx, batch))
		r.wantError(second(topic.Send(ctx, text("one too many"))), broker.ErrQuotaExceeded)
		if commits := r.disk.Commits() - before; commits < 3 {
			r.Fatalf("100,000 copies took %d commits", commits)
		}
		r.wantIn(r.subscription("99").Queue, strings.Join(want, " "))
	})
}

func TestWhatATopicAndItsSubscriptionsRefuse(t *testing.T) {
	runTopic(t, broker.TopicConfig{RequiresDuplicateDetection: true}, func(r *rig, topic *actors.Topic) {
		s := subscribe(topic, "s")
		for want, errs := range map[error][]error{
			broker.ErrNotAllowed:          {second(s.Send(ctx, text("a"))), second(actors.QueueOf(topic).TryReceive(ctx))},
			broker.ErrEntityNotFound:      {second(r.ns.Queue("events")), second(r.ns.Topic("orders")), r.ns.DeleteQueue(ctx, "events"), second(topic.Subscription("x"))},
			broker.ErrEntityAlreadyExists: {second(r.ns.CreateTopic(ctx, "Orders", broker.TopicConfig{})), second(topic.CreateSubscription(ctx, "S", broker.SubscriptionConfig{}))},
			broker.ErrInvalidArgument: {
				second(topic.CreateSubscription(ctx, "a/b", broker.SubscriptionConfig{})),
				r.ns.UpdateTopic(ctx, "events", broker.TopicConfig{}),
				topic.UpdateSubscription(ctx, "s", broker.SubscriptionConfig{RequiresSession: true}),
				s.AddRule(ctx, broker.Rule{Name: "empty"}),
			},
		} {
			for _, err := range errs {
				r.wantError(err, want)
			}
		}
		must(topic.SendBatch(ctx, []broker.Message{{MessageID: "7", Body: []byte("once")}, {MessageID: "7"}}))
		r.wantIn(s.Queue, "once")
	})
}

func second[T any](_ T, err error) error { return err }

// BenchmarkTopicSend compares a send that matches one of 2,000 correlation
// filters with a send to a topic that has only that one.
func BenchmarkTopicSend(b *testing.B) {
	for _, subscriptions := range []int{1, 2000} {
		b.Run(fmt.Sprint("subscriptions=", subscriptions), func(b *testing.B) {
			ns := must(actors.Open(ctx, actors.Options{}))
			defer ns.Close(ctx)
			topic := must(ns.CreateTopic(ctx, "events", broker.TopicConfig{MaxSizeInMegabytes: 80 << 10}))
			for i := range subscriptions {
				subscribe(topic, fmt.Sprint(i), broker.Rule{Name: "r", Correlation: &broker.CorrelationFilter{
					Subject: "order", Properties: map[string]any{"tenant": fmt.Sprint(i)},
				}})
			}
			message := broker.Message{Subject: "order", Body: make([]byte, 64), ApplicationProperties: map[string]any{"tenant": "0"}}
			for b.Loop() {
				must(topic.Send(ctx, message))
			}
			if got := must(must(topic.Subscription("0")).Stats(ctx)).Active; got != b.N {
				b.Fatalf("%d of %d arrived", got, b.N)
			}
		})
	}
}

func TestAReceiveAndDeleteThatWasNeverSentIsPutBack(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		s := must(topic.CreateSubscription(ctx, "s", broker.SubscriptionConfig{RequiresSession: true}, where("r", "1=1", "SET sys.SessionId = 'A'")))
		subscribe(topic, "other")
		must(topic.SendBatch(ctx, []broker.Message{text("a"), text("b")}))
		port := actors.PortOf(s.Queue)
		port.Post(&command.Receive{Receiver: broker.Receiver{Mode: broker.ReceiveAndDelete}, Max: 1}, func(reply *command.Reply) {
			port.Post(&command.PutBack{Deliveries: reply.Deliveries}, nil)
		})
		r.wantIn(r.subscription("other").Queue, "a b")
		r.restart(r.clock)
		if m := r.wantIn(r.subscription("s").Queue, "a b")[0]; m.SequenceNumber != 1 || m.DeliveryCount != 1 || m.SessionID != "A" {
			r.Fatalf("got %+v", m)
		}
		r.wantNoContent()
	})
}
