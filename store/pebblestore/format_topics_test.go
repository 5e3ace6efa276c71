package pebblestore_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/store"
)

// v1TopicsContents is what describeRouting says of the fixture v1-topics, once
// the broker has finished the transfers and the deletion that were under way.
const v1TopicsContents = `
queue=archive bytes=203
  number=1 id=taken first-number=5
  number=2 id=via first-number=6 scheduled=true
  number=3 id=late first-number=7 expires=2025-01-03T12:00:00Z body=in two transfers subject=late [RuleName: string late] [via: string onward]
  number=4 id=late first-number=7 body=in two transfers subject=late source=Events/Subscriptions/failing [DeadLetterReason: string TooLate]
queue=desk bytes=68
  number=2 id=at-home
  number=1 id=refused-via transfer-dead=true [DeadLetterReason: string MessagingEntityDisabled]
queue=front bytes=4236 forward=Target
  number=1 id=full dead=true [DeadLetterReason: string QuotaExceeded]
  number=2 id=too-large dead=true [DeadLetterReason: string MessageRefused]
  number=3 id=disabled dead=true [DeadLetterReason: string MessagingEntityDisabled]
  number=4 id=missing dead=true [DeadLetterReason: string MessagingEntityNotFound]
queue=idle receive-disabled=true idle=3h0m0s partitioned=true
queue=ping bytes=30 forward=pong
  number=3 id=dizzy dead=true first-number=1 [DeadLetterReason: string MaxTransferHopCountExceeded]
queue=pong forward=ping
topic=Events bytes=288 window=10m0s ttl=48h0m0s max-mb=3072
  number=4 id=scheduled scheduled=true expires=2025-01-03T13:00:00Z body=later
subscription=Events/Subscriptions/All lock=20s deliveries=3 ttl=24h0m0s dead-letter-expired=true
  rule=$Default created=2025-01-01T12:00:00Z filter={1=1}
  number=2 id=shared first-number=2 expires=2025-01-02T12:00:00Z body=one body subject=order [count: int64 5] [due: time.Time 2025-02-01 00:00:00 +0000 UTC]
  number=3 id=no-session first-number=3 expires=2025-01-02T12:00:00Z subject=order [count: int64 0]
  number=4 id=late first-number=7 expires=2025-01-02T12:00:00Z body=in two transfers subject=late
subscription=Events/Subscriptions/carts lock=1m0s deliveries=10 sessions=true
  rule=order created=2025-01-01T12:00:00Z subject=order
  number=1 id=shared first-number=2 expires=2025-01-03T12:00:00Z body=one body subject=order [count: int64 5] [due: time.Time 2025-02-01 00:00:00 +0000 UTC]
  number=2 id=no-session dead=true first-number=3 expires=2025-01-03T12:00:00Z subject=order [DeadLetterReason: string Session id is null.] [count: int64 0]
subscription=Events/Subscriptions/failing lock=1m0s deliveries=10 forward-dead=archive
  rule=late created=2025-01-01T12:00:00Z subject=late
subscription=Events/Subscriptions/lenient lock=1m0s deliveries=10 ignore-errors=true idle=2h0m0s
  rule=divide created=2025-01-01T12:00:00Z filter={10 / count = 99}
subscription=Events/Subscriptions/onward lock=1m0s deliveries=10 forward=archive
  rule=late created=2025-01-01T12:00:00Z filter={sys.Label = 'late'} action={SET via = 'onward'}
subscription=Events/Subscriptions/strict lock=1m0s deliveries=10
  rule=divide created=2025-01-01T12:00:00Z filter={10 / count = 99}
  number=1 id=no-session dead=true first-number=3 expires=2025-01-03T12:00:00Z subject=order [DeadLetterReason: string FilterException] [count: int64 0]
subscription=Events/Subscriptions/typed lock=1m0s deliveries=10
  rule=exact created=2025-01-01T12:00:00Z correlation=c id=m to=t reply-to=r subject=s session=i reply-session=ri type=ct [level: uint8 3]
  rule=Large created=2025-01-01T12:00:00Z filter={count > @least AND due < @until} [@least: int32 4] [@until: time.Time 2025-06-01 00:00:00 +0000 UTC] action={SET grace = @grace; SET sys.Label = 'large'; REMOVE due} [@grace: time.Duration 1m30s]
  number=1 id=shared first-number=2 expires=2025-01-03T12:00:00Z body=one body subject=large [RuleName: string Large] [count: int64 5] [grace: time.Duration 1m30s]
`

func checkV1Topics(t *testing.T, s *store.Store) {
	records := inside(t, s)
	clock := clockx.NewMock()
	ns := openNamespace(t, s, clock)
	awaitTransfers(t, ns)
	if got := describeRouting(t, ns); got != v1TopicsContents {
		t.Fatalf("the fixture holds:%s\nand should hold:%s", got, v1TopicsContents)
	}

	// The rest shows only in what the entities do next.
	topic, err := ns.Topic("events")
	noError(t, err)
	all, carts, typed := subscriptionNamed(t, topic, "all").Queue, subscriptionNamed(t, topic, "carts").Queue, subscriptionNamed(t, topic, "typed").Queue
	archive := queueNamed(t, ns, "archive")
	same(t, "a duplicate", send(t, topic, largeOrder("shared")), broker.Receipt{SequenceNumber: 2, Duplicate: true})
	same(t, "a subscription's session state", stateOf(t, carts, "ann"), "1 item")
	same(t, "two copies of a body", takeAll(t, all)+", "+takeAll(t, carts), "shared#2 no-session#3 late#4, shared#1")
	send(t, topic, largeOrder("new"))
	same(t, "its last copy, and what the typed rule selects", takeAll(t, typed), "shared#1 new#2")
	send(t, topic, broker.Message{MessageID: "later", Subject: "late"})
	awaitTransfers(t, ns)
	same(t, "transfers, the last numbered above the mark", takeAll(t, archive), "taken#1 late#3 late#4 later#5")

	clock.Advance(time.Hour)
	same(t, "scheduled on the topic", takeAll(t, all), "new#5 later#6 scheduled#7")
	same(t, "scheduled through the topic", takeAll(t, archive), "via#6")

	for _, sub := range topic.Subscriptions() {
		noError(t, topic.DeleteSubscription(t.Context(), sub.Name()[len("Events/Subscriptions/"):]))
	}
	same(t, "the size of a topic with no subscriptions", statsOf(t, actors.QueueOf(topic)).SizeInBytes, 0)
	bodies := 0
	noError(t, records.Scan([]byte{'e'}, []byte{'e' + 1}, func(key, _ []byte) error {
		if key[1+8] == 'b' {
			bodies++
		}
		return nil
	}))
	same(t, "bodies left, which are those of desk, front and ping", bodies, 7)
}

// describeRouting is describe for topics, subscriptions, rules and transfers.
func describeRouting(t *testing.T, ns *actors.Namespace) string {
	var text strings.Builder
	for _, q := range ns.Queues() {
		c := q.Config()
		text.WriteString("\n" + fields("queue", q.Name(), "bytes", statsOf(t, q).SizeInBytes, "forward", c.ForwardTo,
			"receive-disabled", c.ReceiveDisabled, "idle", c.AutoDeleteOnIdle, "partitioned", c.EnablePartitioning))
		text.WriteString(describeParts(t, q))
	}
	for _, topic := range ns.Topics() {
		c, own := topic.Config(), actors.QueueOf(topic)
		text.WriteString("\n" + fields("topic", topic.Name(), "bytes", statsOf(t, own).SizeInBytes,
			"window", c.DuplicateDetectionWindow, "ttl", c.DefaultTimeToLive, "max-mb", c.MaxSizeInMegabytes))
		text.WriteString(describeParts(t, own))
		for _, s := range topic.Subscriptions() {
			text.WriteString(describeSubscription(t, s) + describeParts(t, s.Queue))
		}
	}
	return text.String() + "\n"
}

func describeSubscription(t *testing.T, s *actors.Subscription) string {
	c := s.Config()
	text := "\n" + fields("subscription", s.Name(), "lock", c.LockDuration, "deliveries", c.MaxDeliveryCount, "sessions", c.RequiresSession,
		"ttl", c.DefaultTimeToLive, "dead-letter-expired", c.DeadLetterOnExpiration, "ignore-errors", c.IgnoreFilterErrors,
		"forward", c.ForwardTo, "forward-dead", c.ForwardDeadLetteredMessagesTo, "idle", c.AutoDeleteOnIdle)
	rules, err := s.Rules(t.Context())
	noError(t, err)
	for _, r := range rules {
		text += "\n  " + fields("rule", r.Name, "created", stamp(r.CreatedAt), "filter", describeSQL(r.Filter), "action", describeSQL(r.Action))
		if f := r.Correlation; f != nil {
			text += " " + fields("correlation", f.CorrelationID, "id", f.MessageID, "to", f.To, "reply-to", f.ReplyTo, "subject", f.Subject,
				"session", f.SessionID, "reply-session", f.ReplyToSessionID, "type", f.ContentType) + describeValues(f.Properties)
		}
	}
	return text
}

func describeSQL(s *broker.SQL) string {
	if s == nil {
		return ""
	}
	return "{" + s.Expression + "}" + describeValues(s.Parameters)
}

func describeValues(values map[string]any) (text string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text += fmt.Sprintf(" [%s: %T %[2]v]", name, values[name])
	}
	return text
}

func describeParts(t *testing.T, q *actors.Queue) (text string) {
	if q.Config().ReceiveDisabled { // it refuses a peek too
		return ""
	}
	for i, part := range []*actors.Queue{q, q.DeadLetters(), q.TransferDeadLetters()} {
		messages, err := part.Peek(t.Context(), 0, 250)
		noError(t, err)
		for _, m := range messages {
			text += "\n  " + fields("number", m.SequenceNumber, "id", m.MessageID, "dead", i == 1, "transfer-dead", i == 2,
				"first-number", m.EnqueuedSequenceNumber, "scheduled", m.State == broker.StateScheduled, "expires", stamp(m.ExpiresAt),
				"body", strings.Trim(string(m.Body), "\x00"), "subject", m.Subject, "source", m.DeadLetterSource)
			delete(m.ApplicationProperties, "DeadLetterErrorDescription") // its wording is no part of the format
			text += describeValues(m.ApplicationProperties)
		}
	}
	return text
}
