package pebblestore_test

import (
	"errors"
	"io"
	"runtime"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/backup"
)

// writeV1Topics stores what topics, forwarding and transactions add to the format.
func writeV1Topics(t *testing.T, clock *clockx.Mock, data string, copied io.Writer) {
	t.Run("first life", func(t *testing.T) {
		ns := openNamespace(t, openStore(t, data), clock)
		writeRefusals(t, ns)
		writeTopic(t, ns)
		create(t, ns, "idle", broker.QueueConfig{AutoDeleteOnIdle: 3 * time.Hour, EnablePartitioning: true, ReceiveDisabled: true})
	})
	t.Run("second life", func(t *testing.T) {
		records := inside(t, openStore(t, data))
		writeUnfinished(t, records, clock.Now())
		snapshot, err := records.Snapshot()
		noError(t, err)
		noError(t, errors.Join(backup.Write(copied, snapshot), snapshot.Close()))
	})
}

// writeRefusals has a forward fail in every way, and a send-via in one.
func writeRefusals(t *testing.T, ns *actors.Namespace) {
	ctx := t.Context()
	target := create(t, ns, "target", broker.QueueConfig{MaxSizeInMegabytes: 1, MaxMessageSizeInKilobytes: 1024})
	front := create(t, ns, "front", broker.QueueConfig{ForwardTo: "Target"})
	forward := func(id string) {
		send(t, front, broker.Message{MessageID: id, Body: make([]byte, 1<<10)})
		awaitTransfers(t, ns)
	}
	send(t, target, broker.Message{Body: make([]byte, 1023<<10)})
	forward("full")
	takeAll(t, target)
	noError(t, ns.UpdateQueue(ctx, "target", broker.QueueConfig{MaxMessageSizeInKilobytes: 1}))
	forward("too-large")
	noError(t, ns.UpdateQueue(ctx, "target", broker.QueueConfig{SendDisabled: true}))
	forward("disabled")
	var tx actors.Transaction
	tx.Send(create(t, ns, "desk", broker.QueueConfig{}), broker.Message{MessageID: "at-home"})
	tx.Send(target, broker.Message{MessageID: "refused-via"})
	noError(t, tx.Commit(ctx))
	awaitTransfers(t, ns)
	noError(t, ns.DeleteQueue(ctx, "target"))
	forward("missing")

	ping := create(t, ns, "ping", broker.QueueConfig{})
	create(t, ns, "pong", broker.QueueConfig{ForwardTo: "ping"})
	noError(t, ns.UpdateQueue(ctx, "ping", broker.QueueConfig{ForwardTo: "pong"}))
	send(t, ping, broker.Message{MessageID: "dizzy"})
	awaitTransfers(t, ns)
}

func writeTopic(t *testing.T, ns *actors.Namespace) {
	ctx := t.Context()
	create(t, ns, "archive", broker.QueueConfig{})
	topic, err := ns.CreateTopic(ctx, "Events", broker.TopicConfig{RequiresDuplicateDetection: true, DefaultTimeToLive: 48 * time.Hour, MaxSizeInMegabytes: 3072})
	noError(t, err)
	subscribe := func(name string, config broker.SubscriptionConfig, rules ...broker.Rule) {
		_, err := topic.CreateSubscription(ctx, name, config, rules...)
		noError(t, err)
	}
	about := func(subject string) broker.Rule {
		return broker.Rule{Name: subject, Correlation: &broker.CorrelationFilter{Subject: subject}}
	}
	dividing := broker.Rule{Name: "divide", Filter: &broker.SQL{Expression: "10 / count = 99"}}

	// These come first, so that writeUnfinished knows their numbers.
	subscribe("doomed", broker.SubscriptionConfig{}, about("order"), about("unwanted"))
	subscribe("failing", broker.SubscriptionConfig{ForwardDeadLetteredMessagesTo: "archive"}, about("late"))

	subscribe("onward", broker.SubscriptionConfig{ForwardTo: "archive"}, broker.Rule{
		Name: "late", Filter: &broker.SQL{Expression: "sys.Label = 'late'"}, Action: &broker.SQL{Expression: "SET via = 'onward'"},
	})
	subscribe("All", broker.SubscriptionConfig{LockDuration: 20 * time.Second, MaxDeliveryCount: 3, DefaultTimeToLive: 24 * time.Hour, DeadLetterOnExpiration: true})
	noError(t, subscriptionNamed(t, topic, "all").AddRule(ctx, broker.Rule{Name: "removed", Filter: &broker.SQL{Expression: broker.FalseFilter}}))
	noError(t, subscriptionNamed(t, topic, "all").RemoveRule(ctx, "removed"))
	subscribe("carts", broker.SubscriptionConfig{RequiresSession: true}, about("order"))
	subscribe("strict", broker.SubscriptionConfig{}, dividing)
	subscribe("lenient", broker.SubscriptionConfig{IgnoreFilterErrors: true, AutoDeleteOnIdle: 2 * time.Hour}, dividing)
	subscribe("typed", broker.SubscriptionConfig{}, broker.Rule{
		Name: "Large",
		Filter: &broker.SQL{Expression: "count > @least AND due < @until", Parameters: map[string]any{
			"@least": int32(4), "@until": time.Date(2025, 6, 1, 0, 0, 0, 0, time.UTC),
		}},
		Action: &broker.SQL{Expression: "SET grace = @grace; SET sys.Label = 'large'; REMOVE due", Parameters: map[string]any{"@grace": 90 * time.Second}},
	}, broker.Rule{Name: "exact", Correlation: &broker.CorrelationFilter{
		CorrelationID: "c", MessageID: "m", To: "t", ReplyTo: "r", Subject: "s", SessionID: "i", ReplyToSessionID: "ri", ContentType: "ct",
		Properties: map[string]any{"level": uint8(3)},
	}})
	subscribe("deleted", broker.SubscriptionConfig{})

	send(t, topic, broker.Message{MessageID: "unwanted", Subject: "unwanted"})
	send(t, topic, largeOrder("shared"))
	send(t, topic, broker.Message{MessageID: "no-session", Subject: "order", ApplicationProperties: map[string]any{"count": 0}})
	send(t, topic, broker.Message{MessageID: "scheduled", Body: []byte("later"), ScheduledEnqueueTime: ns.Clock().Now().Add(time.Hour)})
	_, err = subscriptionNamed(t, topic, "all").DeleteMessages(ctx, 1, time.Time{})
	noError(t, errors.Join(err, topic.DeleteSubscription(ctx, "deleted")))
	session, err := subscriptionNamed(t, topic, "carts").AcceptSession(ctx, "ann")
	noError(t, err)
	noError(t, session.SetState(ctx, []byte("1 item")))
}

func largeOrder(id string) broker.Message {
	return broker.Message{
		MessageID: id, Subject: "order", SessionID: "ann", Body: []byte("one body"),
		ApplicationProperties: map[string]any{"count": 5, "due": time.Date(2025, 2, 1, 0, 0, 0, 0, time.UTC)},
	}
}

// writeUnfinished leaves work half done, as only a crash does. An actor would
// finish it, so this drives the entities by hand.
func writeUnfinished(t *testing.T, records storage.Store, now time.Time) {
	const doomed, failing journal.Sub = 1, 2
	topic, archive := loadHost(t, records, now, "events"), loadHost(t, records, now, "archive")
	sendTo := func(target string, m broker.Message) {
		envelopes, err := broker.Envelopes([]broker.Message{m})
		noError(t, err)
		_, err = topic.Send(now, topic.queue(t, 0), target, envelopes)
		noError(t, err)
	}

	// The target has taken the first transfer, and the source has not heard so.
	sendTo("archive", broker.Message{MessageID: "taken"})
	load := topic.NextShipment()
	topic.commit(t)
	arrivals, err := load.Unpack()
	noError(t, err)
	same(t, "transfers taken", archive.Arrive(now, topic.Record().ID, arrivals).Taken, 1)
	archive.commit(t)

	sendTo("archive", broker.Message{MessageID: "via", ScheduledEnqueueTime: now.Add(time.Hour)})
	sendTo("", broker.Message{MessageID: "late", Subject: "late", Body: []byte("in two transfers")})
	delivery, err := topic.queue(t, failing).Receive(now, broker.Receiver{})
	noError(t, err)
	noError(t, topic.queue(t, failing).DeadLetter(now, delivery.LockToken, "TooLate", "by a day"))

	// Three messages are left to purge, and one is the last copy of its body.
	noError(t, topic.DeleteSubscription(topic.queue(t, doomed)))
	topic.commit(t)
}

// handHost is an entity with no actor.
type handHost struct {
	broker.Host
	journal *journal.Journal
	records storage.Store
}

func loadHost(t *testing.T, records storage.Store, now time.Time, name string) handHost {
	record, err := journal.ReadEntity(records, name)
	noError(t, err)
	j := journal.New(record.ID)
	host, err := broker.NewHost(now, record, j, func(to journal.Restorer) error { return journal.Replay(records, record.ID, to) })
	noError(t, err)
	return handHost{host, j, records}
}

func (h handHost) queue(t *testing.T, sub journal.Sub) *broker.Queue {
	q, err := h.Queue(journal.Place{Sub: sub})
	noError(t, err)
	return q
}

func (h handHost) commit(t *testing.T) {
	step := h.journal.Cut()
	noError(t, step.Read(h.records))
	noError(t, h.records.Commit(step.Ops))
	h.journal.Committed()
}

// awaitTransfers returns when no message is between two entities.
func awaitTransfers(t *testing.T, ns *actors.Namespace) {
	const moves = 5 // four hops and a refusal. Each pass outlasts one of them.
	for range moves {
		for _, q := range allQueues(ns) {
			for statsOf(t, q).Transfers > 0 {
				runtime.Gosched()
			}
		}
	}
}

// allQueues includes the subscriptions, and the topics' own queues.
func allQueues(ns *actors.Namespace) []*actors.Queue {
	all := ns.Queues()
	for _, topic := range ns.Topics() {
		all = append(all, actors.QueueOf(topic))
		for _, s := range topic.Subscriptions() {
			all = append(all, s.Queue)
		}
	}
	return all
}

func statsOf(t *testing.T, q *actors.Queue) broker.Stats {
	t.Helper()
	stats, err := q.Stats(t.Context())
	noError(t, err)
	return stats
}

func subscriptionNamed(t *testing.T, topic *actors.Topic, name string) *actors.Subscription {
	t.Helper()
	s, err := topic.Subscription(name)
	noError(t, err)
	return s
}
