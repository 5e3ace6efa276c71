package interop

import (
	"cmp"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/server/servertest"
)

const events = "events"

// topicFixture is an in-process server with one topic, and a client that sends to it.
type topicFixture struct {
	*app
	server *servertest.Server
	api    *actors.Topic
}

// setUpTopic also makes the test parallel.
func setUpTopic(t *testing.T, config broker.TopicConfig) *topicFixture {
	t.Helper()
	t.Parallel()
	server := servertest.Start(t)
	api, err := server.Namespace.CreateTopic(t.Context(), events, config)
	check(t, err)
	return &topicFixture{app: connect(t, server.ConnectionString, events), server: server, api: api}
}

// subscribe creates a subscription, and returns a receiver that attaches on first use.
func (f *topicFixture) subscribe(name string, config broker.SubscriptionConfig, rules ...broker.Rule) *sb.Receiver {
	f.t.Helper()
	config.LockDuration = cmp.Or(config.LockDuration, lockDuration)
	_, err := f.api.CreateSubscription(f.ctx, name, config, rules...)
	check(f.t, err)
	return f.receiverOf(name, sb.ReceiverOptions{})
}

func (f *topicFixture) receiverOf(subscription string, options sb.ReceiverOptions) *sb.Receiver {
	f.t.Helper()
	r, err := f.client.NewReceiverForSubscription(events, subscription, &options)
	check(f.t, err)
	return r
}

func (f *topicFixture) deadLettersOf(subscription string) *sb.Receiver {
	return f.receiverOf(subscription, sb.ReceiverOptions{SubQueue: sb.SubQueueDeadLetter})
}

func sqlRule(name, filter string) broker.Rule {
	return broker.Rule{Name: name, Filter: &broker.SQL{Expression: filter}}
}

func withTotal(id string, total any) *sb.Message {
	m := message(id)
	m.ApplicationProperties = map[string]any{"total": total}
	return m
}

func TestEachSubscriptionSettlesItsOwnCopy(t *testing.T) {
	f := setUpTopic(t, broker.TopicConfig{})
	f.send("unheard")
	audit, billing := f.subscribe("audit", broker.SubscriptionConfig{}), f.subscribe("billing", broker.SubscriptionConfig{})
	check(t, sendBatch(f.ctx, f.sender, message("completed"), message("deferred"), message("dead"), message("abandoned")))

	got := f.receive(audit, "completed", "deferred", "dead", "abandoned")
	check(t, audit.RenewMessageLock(f.ctx, got[0], nil))
	check(t, audit.CompleteMessage(f.ctx, got[0], nil))
	check(t, audit.DeferMessage(f.ctx, got[1], nil))
	check(t, audit.DeadLetterMessage(f.ctx, got[2], nil))
	check(t, audit.AbandonMessage(f.ctx, got[3], &sb.AbandonMessageOptions{PropertiesToModify: changes}))
	check(t, audit.CompleteMessage(f.ctx, f.fetch(audit, got[1]), nil))
	equal(t, "properties", f.next(audit, "abandoned", 2).ApplicationProperties, changes)
	f.peek(audit, "abandoned")
	f.peek(f.deadLettersOf("audit"), "dead")

	f.receive(f.receiverOf("billing", sb.ReceiverOptions{ReceiveMode: sb.ReceiveModeReceiveAndDelete}), "completed", "deferred", "dead")
	equal(t, "properties of the other copy", len(f.next(billing, "abandoned", 1).ApplicationProperties), 0)
	f.peek(f.deadLettersOf("billing"))
}

func TestSubscriptionWithSessions(t *testing.T) {
	f := setUpTopic(t, broker.TopicConfig{})
	f.subscribe(carts, broker.SubscriptionConfig{RequiresSession: true})
	plain := f.subscribe("plain", broker.SubscriptionConfig{})
	f.sendToSession("A", "a1", "a2")
	f.sendToSession("B", "b1")
	f.send("alone")
	equal(t, "sessions", f.sessionsOf(f.client.NewListSessionsForSubscriptionPager(events, carts, nil)), []string{"A", "B"})

	a, err := f.client.AcceptSessionForSubscription(f.ctx, events, carts, "A", nil)
	check(t, err)
	check(t, a.SetSessionState(f.ctx, []byte("step 1"), nil))
	check(t, a.RenewSessionLock(f.ctx, nil))
	f.wantState(a, "step 1")
	f.receive(a, "a1", "a2")
	b, err := f.client.AcceptNextSessionForSubscription(f.ctx, events, carts, nil)
	check(t, err)
	f.receive(b, "b1")

	equal(t, "reason", f.receive(f.deadLettersOf(carts), "alone")[0].DeadLetterReason, new(broker.ReasonNoSession))
	f.peek(plain, "a1", "a2", "b1", "alone")
}

func TestFiltersSelectMessages(t *testing.T) {
	f := setUpTopic(t, broker.TopicConfig{})
	var plain broker.SubscriptionConfig
	large := f.subscribe("large", plain, sqlRule("large", "total > 100"))
	small := f.subscribe("small", plain, sqlRule("small", "NOT (total > 100)"))
	none := f.subscribe("none", plain, sqlRule("none", broker.FalseFilter))
	exact := f.subscribe("exact", plain, broker.Rule{Name: "exact", Correlation: &broker.CorrelationFilter{
		Subject: "order", Properties: map[string]any{"total": 200},
	}})
	order := withTotal("order", uint8(200))
	order.Subject = new("order")
	check(t, sendBatch(f.ctx, f.sender, withTotal("int", 200), withTotal("double", 99.5), message("unknown"), order))

	f.peek(large, "int", "order")
	f.peek(small, "double")
	f.peek(none)
	f.peek(exact, "order")
}

func TestActionChangesACopyOfItsOwn(t *testing.T) {
	f := setUpTopic(t, broker.TopicConfig{})
	doubling := sqlRule("doubling", broker.TrueFilter)
	doubling.Action = &broker.SQL{Expression: "SET total = total * 2; SET sys.Label = 'doubled'"}
	changed, kept := f.subscribe("changed", broker.SubscriptionConfig{}, doubling), f.subscribe("kept", broker.SubscriptionConfig{})
	f.sendMessage(withTotal("a", int64(21)))

	m := f.next(changed, "a", 1)
	equal(t, "properties", m.ApplicationProperties, map[string]any{"total": int64(42), "RuleName": "doubling"})
	equal(t, "subject", m.Subject, new("doubled"))
	equal(t, "body", m.Body, message("a").Body)
	equal(t, "properties of the other copy", f.next(kept, "a", 1).ApplicationProperties, map[string]any{"total": int64(21)})
}

func TestFilterThatFailsDeadLettersTheMessage(t *testing.T) {
	f := setUpTopic(t, broker.TopicConfig{})
	f.subscribe("ratio", broker.SubscriptionConfig{}, sqlRule("ratio", "100 / total > 1"))
	f.sendMessage(withTotal("zero", 0))
	equal(t, "reason", f.receive(f.deadLettersOf("ratio"), "zero")[0].DeadLetterReason, new(broker.ReasonFilterError))
}

func TestScheduledMessageStaysWithItsTopicUntilItIsDue(t *testing.T) {
	f := setUpTopic(t, broker.TopicConfig{})
	early := f.subscribe("early", broker.SubscriptionConfig{})
	numbers := f.schedule(time.Hour, message("cancelled"), message("a"))
	check(t, f.sender.CancelScheduledMessages(f.ctx, numbers[:1], nil))
	f.peek(early)
	stats, err := f.api.Stats(f.ctx)
	check(t, err)
	equal(t, "counts of the topic", stats.Counts, broker.Counts{Scheduled: 1})

	late := f.subscribe("late", broker.SubscriptionConfig{})
	f.server.Clock.Advance(time.Hour)
	f.next(early, "a", 1)
	f.next(late, "a", 1)
}

func TestTopicDropsDuplicates(t *testing.T) {
	f := setUpTopic(t, broker.TopicConfig{RequiresDuplicateDetection: true})
	r := f.subscribe("all", broker.SubscriptionConfig{})
	f.send("a", "a", "b")
	f.peek(r, "a", "b")
}

func TestMissingSubscriptionIsRefused(t *testing.T) {
	f := setUpTopic(t, broker.TopicConfig{})
	_, err := f.receiverOf("missing", sb.ReceiverOptions{}).ReceiveMessages(f.ctx, 1, nil)
	wantCode(t, err, sb.CodeNotFound)
}
