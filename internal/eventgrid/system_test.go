package eventgrid_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/wire"
)

func withSystemTopic(t *testing.T, test func(*world)) {
	inWorld(t, wire.GridTopicSettings{Kind: "system"}, func(w *world) {
		w.subscribe(hook("", ""))
		test(w)
	})
}

func (w *world) wantNotices(want string) {
	w.Helper()
	var got []string
	for _, c := range w.taken() {
		var events []struct{ Subject, EventType string }
		check(json.Unmarshal([]byte(c.body), &events))
		kind, _, _ := strings.Cut(strings.TrimPrefix(events[0].EventType, "Microsoft.ServiceBus."), "MessagesAvailableWithNoListeners")
		got = append(got, fmt.Sprintf("%s:%s@%v", kind, events[0].Subject, c.at))
	}
	w.want(strings.Join(got, " "), want)
}

func TestMessagesThatNobodyHearsAreAnnouncedEveryTwoMinutes(t *testing.T) {
	withSystemTopic(t, func(w *world) {
		queue := must(w.ns.CreateQueue(w.ctx, "jobs", broker.QueueConfig{}))
		for range 3 {
			must(queue.Send(w.ctx, broker.Message{}))
			pass(time.Second)
		}
		w.restart()
		queue = must(w.ns.Queue("jobs"))
		must(queue.Peek(w.ctx, 0, 1))
		pass(4 * time.Minute)
		w.wantNotices("Active:queues/jobs@0s Active:queues/jobs@2m0s Active:queues/jobs@4m0s")

		for range 3 {
			check(queue.Complete(w.ctx, must(queue.Receive(w.ctx))))
			pass(time.Second)
		}
		w.wantNotices("")

		// It was emptied, so the next message does not wait for the reminder.
		must(queue.Send(w.ctx, broker.Message{}))
		pass(2 * time.Minute)
		check(queue.Complete(w.ctx, must(queue.Receive(w.ctx))))
		pass(time.Hour)
		w.wantNotices("Active:queues/jobs@4m6s Active:queues/jobs@6m6s")
		w.wantWords(w.orders().Publish(w.ctx, nil), "system topic")
	})
}

func TestDeadLettersAreAnnouncedUnlessSomeoneListens(t *testing.T) {
	withSystemTopic(t, func(w *world) {
		topic := must(w.ns.CreateTopic(w.ctx, "news", broker.TopicConfig{}))
		sub := must(topic.CreateSubscription(w.ctx, "audit", broker.SubscriptionConfig{}))
		ctx, stop := context.WithCancel(w.ctx)
		defer stop()
		go func() {
			for m, err := sub.Receive(ctx); err == nil; m, err = sub.Receive(ctx) {
				check(sub.DeadLetter(ctx, m, "bad", ""))
			}
		}()
		go func() { check(sub.DeadLetters().Complete(ctx, must(sub.DeadLetters().Receive(ctx)))) }()
		pass(time.Second)
		must(topic.Send(w.ctx, broker.Message{}))
		w.wantNotices("")

		must(topic.Send(w.ctx, broker.Message{}))
		w.wantWords(w.taken()[0].body, `"subject":"topics/news/subscriptions/audit"`, "DeadletterMessagesAvailableWithNoListeners", `"entityType":"subscriber"`, `"queueName":null`,
			`"requestUri":"http://localhost:5300/news/subscriptions/audit/$deadletterqueue/messages/head"`, `Microsoft.ServiceBus/namespaces/peeklock"`)
	})
}
