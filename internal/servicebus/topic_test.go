package servicebus

import (
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// topic creates "t" with subscriptions that match everything.
func (w *world) topic(subscriptions ...string) *actors.Topic {
	w.Helper()
	t, err := w.ns.CreateTopic(w.ctx, "t", broker.TopicConfig{})
	w.check(err)
	for _, name := range subscriptions {
		_, err := t.CreateSubscription(w.ctx, name, broker.SubscriptionConfig{})
		w.check(err)
	}
	return t
}

func TestEverySpellingOfASubscriptionAndOfItsDeadLetters(t *testing.T) {
	inWorld(t, func(w *world) {
		w.topic("Audit", "subscriptions")
		c := w.login()
		sender := c.attach(to("/T"))
		for i, address := range []string{"t/Subscriptions/Audit", "/t/subscriptions/audit", "amqps://host/T/Subscriptions/AUDIT"} {
			w.equal(c.send(sender, data(address)), accepted)
			c.Credit(c.attach(from(address)), 0, 1, false)
			m := c.receive(address, 0)
			w.equal(get(m.annotations, "x-opt-enqueue-sequence-number"), int64(i+1))
			c.settle(m, amqp.State{Kind: amqp.Rejected})
			c.Credit(c.attach(from(address+"/$DeadLetterQueue")), 0, 1, false)
			c.receive(address, 0)
			c.attach(from(address + "/$Transfer/$deadletterqueue"))
		}
		peeked := c.rpc("t/subscriptions/subscriptions/$management").ok("peek-message", "from-sequence-number", int64(1), "message-count", int32(9))
		w.equal(len(w.messagesIn(peeked)), 3)
	})
}

func TestLinkThatAnEntityDoesNotAllowIsRefusedAtAttach(t *testing.T) {
	inWorld(t, func(w *world) {
		w.topic("a")
		w.create("off", broker.QueueConfig{SendDisabled: true, ReceiveDisabled: true})
		w.create("relay", broker.QueueConfig{ForwardTo: "q"})
		c := w.login()
		c.Credit(c.attach(from("t")), 0, 1, false)
		w.wantError(c.detached(), amqp.NotAllowed, "receiver on a topic")
		w.wantError(c.refusal(to("t/Subscriptions/a")), amqp.NotAllowed, "sender on a subscription")
		w.wantError(c.refusal(from("t/Subscriptions/b")), amqp.NotFound, "The messaging entity 't/Subscriptions/b' could not be found")
		w.wantError(c.refusal(from("t/$DeadLetterQueue")), amqp.NotFound, "A topic has no dead-letter queue")
		w.wantError(c.refusal(to("off")), entityDisabled, "'off' is currently disabled")
		w.wantError(c.refusal(from("off")), entityDisabled, "'off' is currently disabled")
		w.wantError(c.refusal(from("relay")), amqp.NotAllowed, "auto-forwarding enabled")
		c.attach(from("relay/$DeadLetterQueue"))
	})
}

func TestLinksThatAreAttachedHearOfAChangedEntity(t *testing.T) {
	inWorld(t, func(w *world) {
		topic, c := w.topic("a"), w.login()
		c.attach(from("t/Subscriptions/a"))
		w.check(topic.DeleteSubscription(w.ctx, "a"))
		w.wantError(c.detached(), amqp.DetachForced, "could not be found")

		sender := c.attach(to("q"))
		c.attach(from("q"))
		w.check(w.ns.UpdateQueue(w.ctx, "q", broker.QueueConfig{SendDisabled: true, ReceiveDisabled: true}))
		w.wantError(c.detached(), entityDisabled, "disabled")
		w.wantError(c.send(sender, data("a")).Error, entityDisabled, "disabled")

		w.check(w.ns.UpdateQueue(w.ctx, "q", broker.QueueConfig{MaxMessageSizeInKilobytes: 1024}))
		w.wantError(c.detached(), amqp.DetachForced, "updated")
		c.ask(to("q"))
		w.equal(c.accepted().MaxMessageSize, uint64(1<<20))
	})
}

func TestPartitionKeyThatContradictsTheSessionIsFinal(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create("p", broker.QueueConfig{EnablePartitioning: true})
		c := w.login()
		w.wantError(c.send(c.attach(to("p")), slices.Concat(
			section(codec.SectionMessageAnnotations, pairs(symbol("x-opt-partition-key"), "B")),
			section(codec.SectionProperties, append(make(codec.List, codec.PropGroupID), "A")), data("a"))).Error, amqp.NotAllowed, "PartitionKey")
	})
}

func TestForwardedDeadLetterNamesItsOrigin(t *testing.T) {
	inWorld(t, func(w *world) {
		source := w.create("source", broker.QueueConfig{ForwardDeadLetteredMessagesTo: "q"})
		w.fill(source, "first", "second")
		w.take(source, "first", 1)
		w.check(source.DeadLetter(w.ctx, w.take(source, "second", 1), "why", ""))
		c := w.login()
		c.Credit(c.attach(from("q")), 0, 1, false)
		a := c.receive("second", 0).annotations
		w.equal([]any{get(a, "x-opt-sequence-number"), get(a, "x-opt-enqueue-sequence-number"), get(a, "x-opt-deadletter-source"), get(a, "peeklock:origin")},
			[]any{int64(1), int64(2), "source", nil})
	})
}

func TestRulesSelectMessagesAndTheirFaultsAreNamed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.topic("a")
		c := w.login()
		rules := c.rpc("t/Subscriptions/a/$management")
		add := func(name string, description ...any) *message {
			return rules.manage("add-rule", "rule-name", name, "rule-description", pairs(description...))
		}
		rules.ok("remove-rule", "rule-name", "$Default")
		add("big", "sql-filter", pairs("expression", "n > 1"), "sql-rule-action", pairs("expression", "SET n = n * 2"))
		sender := c.attach(to("t"))
		for n := range int64(3) {
			c.send(sender, slices.Concat(section(codec.SectionApplicationProperties, pairs("n", n)), data("a")))
		}
		c.Credit(c.attach(from("t/Subscriptions/a")), 0, 9, false)
		w.equal(get(c.next().properties, "n"), int64(4))

		w.wantFailure(add("BIG", "sql-filter", pairs("expression", "1=1")), 409, entityAlreadyExists, "BIG")
		w.wantFailure(add("bad", "sql-filter", pairs("expression", "n >")), 400, argumentError, "position")
		w.wantFailure(add("bad", "sql-filter", pairs()), 400, argumentError, "'expression'")
		w.wantFailure(add("bad", "correlation-filter", pairs("label", 1)), 400, argumentError, "'label'")
		w.wantFailure(add("bad"), 400, argumentError, "bad")
		w.wantFailure(rules.manage("remove-rule", "rule-name", "gone"), 404, amqp.NotFound, "could not be found")
		w.wantFailure(rules.manage("enumerate-rules", "skip", -1, "top", 1), 400, argumentError, "negative")
		w.wantFailure(c.rpc("q/$management").manage("enumerate-rules", "skip", 0, "top", 1), 400, amqp.NotAllowed, "only a subscription")
	})
}

func TestTooManyRulesForOneReplyMustBePaged(t *testing.T) {
	inWorld(t, func(w *world) {
		many := make([]broker.Rule, maxListedRules+1)
		for i := range many {
			many[i] = broker.Rule{Name: strconv.Itoa(i), Filter: &broker.SQL{Expression: broker.FalseFilter}}
		}
		_, err := w.topic().CreateSubscription(w.ctx, "a", broker.SubscriptionConfig{}, many...)
		w.check(err)
		rules := w.login().rpc("t/Subscriptions/a/$management")
		w.wantFailure(rules.manage("enumerate-rules", "skip", 0, "top", math.MaxInt32), 400, argumentError, "Ask for a page")
		w.equal(len(get(rules.ok("enumerate-rules", "skip", 1, "top", math.MaxInt32), "rules").(codec.List)), maxListedRules)
	})
}

// Or the client would send them again, on its next link.
func TestOutdatedSenderIsDetachedOnlyOnceItsTransfersAreAnswered(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		sender, hold := c.attach(to("q")), w.store.HoldCommits()
		updated := make(chan error)
		go func() { updated <- w.ns.UpdateQueue(w.ctx, "q", broker.QueueConfig{MaxMessageSizeInKilobytes: 1024}) }()
		c.quiet()
		c.Deliver(sender, data("a"))
		c.quiet()
		hold.Release()
		w.check(<-updated)
		w.equal(c.outcome(), accepted)
		w.wantError(c.detached(), amqp.DetachForced, "updated")
	})
}
