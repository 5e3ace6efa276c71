package crash

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

// networkJobs run side by side in each round. No two receive at the same stop.
var networkJobs = []func(worker){
	worker.publish,
	func(w worker) { w.process(desk, desk, entry) },
	func(w worker) { w.process(urgent, news, relay) },
	func(w worker) { w.deleteOldest(w.network.stop(pick(w, marked, marked, end))) },
	worker.administer,
}

// attempt makes the deed's call, and books it.
func (l *life) attempt(d *deed, f func() error) {
	d.call = l.do(d.what, f)
	l.did(d)
}

// newMessages makes messages for an entity, and adds their copies to the deed.
func (w worker) newMessages(d *deed, to string) (messages []broker.Message) {
	for range pick(w, 1, 1, 3) {
		id := fmt.Sprint("n", w.serial.Add(1))
		m := broker.Message{MessageID: id, Subject: pick(w, urgent, urgent, "calm"), Body: bytes.Repeat([]byte(id), 1+w.rng.IntN(50))}
		if w.oneIn(6) {
			m.Body = bytes.Repeat([]byte(id), endLimitKB<<10)
		}
		if w.oneIn(5) {
			m.ScheduledEnqueueTime = w.clock.Now().Add(w.ticks())
		}
		w.original(m)
		messages, d.adds = append(messages, m), append(d.adds, copiesOf(m, to, "")...)
	}
	return messages
}

func (w worker) publish() {
	for _, to := range []string{desk, entry, news} {
		d := &deed{what: "publish", route: to}
		messages := w.newMessages(d, to)
		var receipts []broker.Receipt
		w.attempt(d, func() (err error) {
			receipts, err = w.network.queues[to].SendBatch(w.ctx, messages)
			return err
		})
		if m := messages[0]; to == news && d.verdict == done && !m.ScheduledEnqueueTime.IsZero() && w.oneIn(2) {
			w.attempt(&deed{what: "cancel on the topic", removes: copiesOf(m, to, "")}, func() error {
				return w.network.topic.CancelScheduled(w.ctx, receipts[0].SequenceNumber)
			})
		}
	}
}

// process receives at a stop of the home entity, whose dead letters go to deadTo.
// It dead-letters a message, or settles several in a transaction that also sends.
func (w worker) process(name, home, deadTo string) {
	s := w.network.stop(name)
	messages, c := ask(w.life, string(locked), func() ([]*broker.ReceivedMessage, error) {
		return s.ReceiveBatch(w.ctx, actors.ReceiveOptions{Max: 3, NoWait: true})
	})
	w.sawCopies(c, s, messages)
	reject := broker.Settlement{Outcome: broker.DeadLetter, Reason: "rejected by " + s.Name()}

	// A message that has been a dead letter before would leave two copies of one name.
	if len(messages) > 0 && messages[0].DeadLetterSource == "" && w.oneIn(3) {
		d := &deed{what: "reject", route: name, removes: s.copies(messages[:1]), adds: copiesOf(messages[0].Message, deadTo, s.Name())}
		w.attempt(d, func() error { return s.Settle(w.ctx, reject, messages[0]) })
		messages = messages[1:]
	}
	if len(messages) == 0 {
		return
	}

	var tx actors.Transaction
	to := pick(w, home, entry, end) // a large message for end spoils the transaction
	d := &deed{what: "transaction", route: name + " to " + to, removes: s.copies(messages)}
	for _, m := range messages {
		if m.DeadLetterSource == "" && w.oneIn(2) {
			tx.Settle(s.Queue, reject, m)
			d.adds = append(d.adds, copiesOf(m.Message, deadTo, s.Name())...)
		} else {
			tx.Complete(s.Queue, m)
		}
	}
	tx.Send(w.network.queues[to], w.newMessages(d, to)...)
	w.attempt(d, func() error { return tx.Commit(w.ctx) })
}

// deleteOldest knows what a batch delete takes, since others only add to the end of the line.
func (w worker) deleteOldest(s stop) {
	messages, c := ask(w.life, "peek", func() ([]*broker.ReceivedMessage, error) { return s.Peek(w.ctx, 0, 1+w.rng.IntN(8)) })
	ready := slices.DeleteFunc(messages, func(m *broker.ReceivedMessage) bool { return m.State != broker.StateActive })
	if w.sawCopies(c, s, ready); len(ready) == 0 {
		return
	}
	w.attempt(&deed{what: "batch delete", removes: s.copies(ready)}, func() error {
		n, err := s.DeleteMessages(w.ctx, len(ready), time.Time{})
		if err == nil && n != len(ready) {
			w.problem("%s had %d messages ready, and deleted %d", s.Name(), len(ready), n)
		}
		return err
	})
}

// administer updates an entity, and changes the passing subscription.
func (w worker) administer() {
	name, stamp := pick(w, end, end, relay, news), w.stamp()
	w.register(settingsOf(name), written(w.do("update", func() error {
		if name == news {
			return w.ns.UpdateTopic(w.ctx, news, broker.TopicConfig{MaxSizeInMegabytes: stamp})
		}
		return w.ns.UpdateQueue(w.ctx, name, networkConfig(name, stamp))
	}), fmt.Sprint(stamp)))
	for range 2 {
		w.changePassing()
	}
}

func (w worker) changePassing() {
	topic, stamp, i := w.network.topic, w.stamp(), w.rng.IntN(len(ruleNames))
	config := broker.SubscriptionConfig{MaxDeliveryCount: stamp}
	filter := fmt.Sprint(stamp, " > 0")
	rule := broker.Rule{Name: ruleNames[i], Filter: &broker.SQL{Expression: filter}}
	s, err := topic.Subscription(passing)
	change := func(what string, f func() error, effect func(*subscriptionState)) {
		w.notePassing(altered(w.do(what, f), what, s != nil, effect))
	}

	switch n := w.rng.IntN(6); {
	case err != nil:
		change("create subscription", func() error {
			_, err := topic.CreateSubscription(w.ctx, passing, config, rule)
			return err
		}, func(s *subscriptionState) { s.stamp, s.rules[i] = stamp, filter })
	case n < 2:
		change("add rule", func() error { return s.AddRule(w.ctx, rule) }, func(s *subscriptionState) { s.rules[i] = filter })
	case n < 4:
		change("remove rule", func() error { return s.RemoveRule(w.ctx, rule.Name) }, func(s *subscriptionState) { s.rules[i] = "" })
	case n < 5:
		change("update subscription", func() error { return topic.UpdateSubscription(w.ctx, passing, config) }, func(s *subscriptionState) { s.stamp = stamp })
	default:
		change("delete subscription", func() error { return topic.DeleteSubscription(w.ctx, passing) }, func(s *subscriptionState) { *s = subscriptionState{} })
	}
}
