package servicebus

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// No test runs the .NET SDK. These play its frames instead, and hold the answers
// to what its source reads. It casts most values, so every type is exact.

// dotnet connects as it does, and has a token for the namespace.
func (w *world) dotnet() *client {
	w.Helper()
	conn := w.dial()
	w.equal(conn.SASL("MSSBCBS", nil), uint8(amqp.SASLOK))
	if open := conn.Open(amqp.Open{IdleTimeout: 600_000}); open.IdleTimeout < 5000 {
		w.Fatalf(".NET refuses an idle-time-out of %d ms", open.IdleTimeout)
	}
	c := &client{world: w, Session: conn.Begin(0, 5000)}
	w.equal(c.rpc("$cbs").put("", token(rootKey, "", time.Hour)), int32(202))
	return c.beside()
}

func dotnetSender(path string) *amqp.Attach {
	a := to("/" + path)
	a.InitialDeliveryCount = amqp.Optional[uint32]{}
	a.Properties = pairs(symbol("com.microsoft:timeout"), uint32(59_000), symbol("com.microsoft:entity-type"), int32(0))
	return a
}

func TestDotnetTokenRepliesAreHyphenatedAndCorrelatedByString(t *testing.T) {
	inWorld(t, func(w *world) {
		cbs := w.stranger().rpc("$cbs")
		put := func(path, token string) *message {
			return cbs.request(append(putToken(path), codec.Entry{Key: "expiration", Value: now().Add(time.Hour)}), token)
		}
		for _, path := range []string{"q", "q/$management"} {
			reply := put(path, token(rootKey, path, time.Hour))
			w.equal(reply.properties, pairs("status-code", int32(202), "status-description", "Accepted"))
			w.equal([]any{reply.fields[codec.PropCorrelationID], reply.transfer.Settled}, []any{"id", true})
		}
		w.equal(get(put("gone", token(rootKey, "gone", time.Hour)).properties, "status-code"), int32(404))
		w.equal(get(put("q", "junk").properties, "status-code"), int32(401)) // 403 would be "transfer limit exceeded"
	})
}

func TestDotnetAttachesByURIPathAndGetsItsOwnValueTypesBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.topic("a")
		c := w.dotnet()
		properties := section(codec.SectionApplicationProperties, pairs(
			"uri", codec.Described{Descriptor: symbol("com.microsoft:uri"), Value: "https://example.com/"},
			"offset", codec.Described{Descriptor: symbol("com.microsoft:datetime-offset"), Value: int64(638e15)},
			"span", codec.Described{Descriptor: symbol("com.microsoft:timespan"), Value: int64(1e7)},
			"decimal", codec.Decimal128{1}, "char", codec.Char('c')))
		w.equal(c.send(c.attach(dotnetSender("t")), slices.Concat(properties, data("a"))), accepted)

		receiver := c.ask(from("/t/Subscriptions/a"))
		w.equal(c.accepted().InitialDeliveryCount, amqp.Some[uint32](0))
		c.Credit(receiver, 0, 1, false)
		m := c.receive("a", 0) // an explicit zero, to which it adds one
		w.equal(m.sections.ApplicationProperties, properties)
		w.equal(m.annotations, pairs(
			symbol("x-opt-sequence-number"), int64(1), symbol("x-opt-enqueued-time"), now().UTC(),
			symbol("x-opt-locked-until"), now().Add(time.Minute).UTC(), symbol("x-opt-enqueue-sequence-number"), int64(1)))
		w.equal(len(m.transfer.DeliveryTag), 16)
	})
}

func TestDotnetPeekShowsTheCountOfFailuresAndEndsWith204(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a")
		w.check(w.q.Abandon(w.ctx, w.take(w.q, "a", 1)))
		management := w.dotnet().rpc("q/$management")
		peek := func(from int64) *message {
			return management.request(
				pairs("operation", "com.microsoft:peek-message", "com.microsoft:server-timeout", uint32(60_000), "com.microsoft:tracking-id", "x"),
				pairs("from-sequence-number", from, "message-count", int32(1)))
		}
		reply := peek(1)
		w.equal(reply.properties, pairs("statusCode", int32(200), "statusDescription", "OK"))
		m := w.messagesIn(reply.value)[0]
		w.equal([]any{m.header[codec.HeaderDeliveryCount], m.delivery}, []any{uint32(1), codec.Map(nil)})
		w.equal(peek(2).properties, pairs("statusCode", int32(204), "statusDescription", "No Content"))
	})
}

func TestDotnetDeadLetterIsAnsweredWithoutAnErrorAndALostLockWithOne(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a", "b")
		c := w.dotnet()
		c.Credit(c.attach(from("/q")), 0, 2, false)
		a, b := c.next(), c.next()
		deadLetter := amqp.State{Kind: amqp.Rejected, Error: &amqp.Error{Condition: deadLetterCondition, Info: pairs(symbol("DeadLetterReason"), "why")}}
		w.equal(c.settle(a, deadLetter), amqp.State{Kind: amqp.Rejected})
		w.clock.Advance(time.Minute)
		w.wantError(c.settle(b, accepted).Error, messageLockLost, "")
	})
}

func TestDotnetDrainsAsItClosesAndThenSettlesByToken(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a")
		c := w.dotnet()
		receiver, management := c.attach(from("/q")), c.rpc("q/$management")
		c.Credit(receiver, 0, 5, true)
		m := c.next()
		drained := amqptest.Expect[*amqp.Flow](c.Client)
		w.equal([]any{drained.Drain, drained.DeliveryCount.Value, drained.LinkCredit}, []any{true, uint32(5), amqp.Some[uint32](0)})
		c.detach(receiver)

		// It makes the token from the tag, with new Guid(bytes).
		tokens := codec.ArrayOf(codec.UUID(guidOrder([16]byte(m.transfer.DeliveryTag))))
		pass(10 * time.Second)
		w.equal(management.ok("renew-lock", "lock-tokens", tokens), pairs("expirations", codec.ArrayOf(now().Add(time.Minute).UTC())))
		management.ok("update-disposition", "lock-tokens", tokens, "disposition-status", "defered") // Azure's spelling
		list := get(management.ok("receive-by-sequence-number", "sequence-numbers", codec.ArrayOf[int64](1), "receiver-settle-mode", uint32(1)), "messages")
		tokens = codec.ArrayOf(get(list.(codec.List)[0].(codec.Map), "lock-token").(codec.UUID))
		management.ok("update-disposition", "lock-tokens", tokens, "disposition-status", "completed")
		w.wantFailure(management.manage("renew-lock", "lock-tokens", tokens), 410, messageLockLost, "")
	})
}

func TestDotnetSessionsUseBareFiltersAndTicks(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.s, "a")
		c := w.dotnet()
		c.ask(fromSession(nil))
		reply := c.accepted()
		w.equal(reply.Source.Filter, pairs(symbol("com.microsoft:session-filter"), "A"))
		w.equal(reply.Properties, pairs(symbol("com.microsoft:locked-until-utc"), now().Add(time.Minute).UnixMilli()*10_000+621355968000000000))
		management := c.rpc("s/$management")
		w.equal(management.ok("get-session-state", "session-id", "A"), pairs("session-state", nil))
		w.equal(management.ok("renew-session-lock", "session-id", "A"), pairs("expiration", now().Add(time.Minute).UTC()))

		c.Credit(reply.Handle, 0, 1, false)
		m := c.next()
		c.settle(m, accepted)
		w.wantFailure(management.manage("update-disposition", "lock-tokens", tokenOf(m), "disposition-status", "completed", "session-id", "A"), 410, sessionLockLost, "")
		w.wantError(c.detached(), sessionLockLost, "")
		w.wantFailure(management.manage("get-session-state", "session-id", "A"), 410, sessionLockLost, "")

		nonExclusive := codec.Described{Descriptor: uint64(0x137000000E), Value: codec.List{"A", nil}}
		w.wantError(c.refusal(fromSession(nonExclusive)), amqp.NotImplemented, "non-exclusive")
	})
}

func TestDotnetWaitForASessionIsAnsweredInTimeOrNever(t *testing.T) {
	inWorld(t, func(w *world) {
		c, start := w.dotnet(), now()
		c.attach(dotnetSender("q"))
		w.wantError(c.refusal(fromSession(nil)), timedOut, "")
		w.equal(now().Sub(start), 65*time.Second)

		// An attach on a channel that it has ended would kill its connection.
		impatient := c.beside()
		impatient.Send(&amqp.Detach{Handle: impatient.ask(fromSession(nil)), Closed: true})
		impatient.Send(&amqp.End{})
		amqptest.Expect[*amqp.End](c.Client)
		w.fill(w.s, "a")
		pass(2 * time.Minute)
		c.quiet()
	})
}

func TestDotnetListsSessionsAndDeletesInBatches(t *testing.T) {
	inWorld(t, func(w *world) {
		w.clock.Advance(time.Hour)
		w.fill(w.s, "a")
		c := w.dotnet()
		sessions, never := c.rpc("s/$management"), time.UnixMilli(253402300800000) // DateTime.MaxValue, rounded up
		list := func(since time.Time, skip int32) *message {
			return sessions.manage("get-message-sessions", "last-updated-time", since, "skip", skip, "top", int32(100))
		}
		w.equal(list(never, 0).value, pairs("skip", int32(1), "sessions-ids", codec.ArrayOf("A")))
		w.equal(get(list(never, 1).properties, "statusCode"), int32(204))
		c.attach(fromSession("B"))
		sessions.ok("set-session-state", "session-id", "B", "session-state", []byte{1})
		w.equal(get(list(now().Add(-time.Second), 0).value, "sessions-ids"), codec.ArrayOf("B"))
		w.equal(get(list(time.Time{}, 0).value, "sessions-ids"), codec.ArrayOf("B"))
		w.equal(get(list(now().Add(time.Second), 0).properties, "statusCode"), int32(204))

		w.fill(w.q, "a", "b", "c")
		pass(time.Second)
		w.fill(w.q, "spared")
		queue := c.rpc("q/$management")
		purge := func(count int32) *message {
			return queue.manage("batch-delete-messages", "message-count", count, "enqueued-time-utc", now())
		}
		w.equal(purge(2).value, pairs("message-count", int32(2)))
		w.equal(purge(500).value, pairs("message-count", int32(1)))
		w.equal(get(purge(500).properties, "statusCode"), int32(204))
		w.wantFailure(purge(0), 400, argumentError, "at least 1")
		w.take(w.q, "spared", 1)
	})
}

func TestDotnetRulesAreListedByNumericDescriptor(t *testing.T) {
	is := func(code uint64, fields ...any) any {
		return codec.Described{Descriptor: code, Value: append(codec.List{}, fields...)}
	}
	inWorld(t, func(w *world) {
		w.topic("a")
		rules := w.dotnet().rpc("t/Subscriptions/a/$management")
		add := func(name, kind string, filter codec.Map, action any) {
			rules.ok("add-rule", "rule-name", name, "rule-description", pairs(kind, filter, "sql-rule-action", action, "rule-name", name))
		}
		add("a", "sql-filter", pairs("expression", "1=0"), nil)
		add("b", "sql-filter", pairs("expression", "n > 1"), pairs("expression", "SET n = 0"))
		add("c", "correlation-filter", pairs("correlation-id", "1", "message-id", "2", "to", "3", "reply-to", "4", "label", "5",
			"session-id", "6", "reply-to-session-id", "7", "content-type", "8", "properties", pairs("n", int32(1), "u", codec.UUID{1})), nil)
		add("d", "correlation-filter", pairs("correlation-id", nil, "label", "5", "properties", pairs()), nil)

		page := func(skip int, want ...any) {
			w.Helper()
			reply := rules.manage("enumerate-rules", "skip", int32(skip), "top", int32(1))
			w.equal(get(reply.properties, "statusCode"), int32(200)) // even for an empty one
			w.equal(reply.sections.Body, section(codec.SectionValue, pairs("rules", codec.List(want))))
		}
		none := is(0x13700000005)
		for i, want := range [][3]any{
			{is(0x1370000007), none, "$Default"},
			{is(0x1370000008), none, "a"},
			{is(0x1370000006, "n > 1", int32(20)), is(0x13700000006, "SET n = 0", int32(20)), "b"},
			{is(0x1370000009, "1", "2", "3", "4", "5", "6", "7", "8", pairs("n", int32(1), "u", codec.UUID{1})), none, "c"},
			{is(0x1370000009, nil, nil, nil, nil, "5", nil, nil, nil, codec.Map{}), none, "d"},
		} {
			page(i, pairs("rule-description", is(0x13700000004, want[0], want[1], want[2], now())))
		}
		page(5)
	})
}

func TestDotnetFindsAStatusAndASymbolInEveryFailure(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create("off", broker.QueueConfig{SendDisabled: true})
		w.create("tiny", broker.QueueConfig{MaxMessageSizeInKilobytes: 1})
		c := w.dotnet()
		schedule := func(queue, body string) *message {
			return c.rpc(queue+"/$management").manage("schedule-message", "messages", scheduled(body))
		}
		w.wantFailure(schedule("off", "a"), 400, "com.microsoft:entity-disabled", "")
		w.wantFailure(schedule("tiny", strings.Repeat("a", 2000)), 403, "amqp:link:message-size-exceeded", "")
		w.wantFailure(schedule("s", "a"), 400, "amqp:not-allowed", "")
		w.equal(schedule("q", "a").value, pairs("sequence-numbers", codec.ArrayOf[int64](1)))
	})
}

// Within a TransactionScope it marks every request, and waits for each answer before it commits.
func TestDotnetTransactionScopeRollsBackAndCompletesOnTheSameLink(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.s, "a")
		c := w.dotnet()
		co, management := c.beside().coordinator(), c.rpc("s/$management")
		c.Credit(c.attach(fromSession("A")), 0, 1, false)
		m, id := c.next(), co.declare()
		w.equal(get(management.manageIn(id, "renew-session-lock", "session-id", "A").properties, "statusCode"), int32(200))
		c.settleIn(id, m, accepted)
		co.rollBack(id)
		w.equal(w.stats(w.s).Locked, 1)

		id = co.declare()
		c.settleIn(id, m, accepted)
		w.equal(co.commit(id, 1), accepted)
		w.equal(w.stats(w.s), broker.Stats{})
		c.Dispose(m.id, m.id, accepted)
		c.quiet()
		w.wantFailure(management.manageIn(id, "schedule-message", "messages", scheduled("a")), 400, amqp.UnknownTransaction, "")
	})
}

// It attaches a coordinator to mark the shared session, and a second one there
// to declare on. Its management links have sessions of their own.
func TestDotnetCrossEntityTransactionGoesThroughTheFirstEntity(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "in")
		far, topic, c := w.create("far", broker.QueueConfig{}), w.topic("a"), w.dotnet()
		w.fill(far, "earlier")
		c.coordinator()
		c.Credit(c.attach(from("/q")), 0, 1, false)
		m, co := c.next(), c.coordinator()
		toFar, toTopic, management := c.attach(dotnetSender("far")), c.attach(dotnetSender("t")), c.beside().rpc("far/$management")
		w.wantError(c.refusal(from("/far")), amqp.NotAllowed, "Local transactions cannot span multiple top-level entities such as queue or topic")

		id := co.declare()
		w.equal(c.sendIn(id, toFar, data("out")), within(id, accepted))
		w.equal(c.sendIn(id, toTopic, data("news")), within(id, accepted))
		numbers := get(management.manageIn(id, "schedule-message", "messages", scheduled("later")).value, "sequence-numbers")
		c.settleIn(id, m, accepted)
		w.equal(w.stats(far).Counts, broker.Counts{Active: 1})
		w.equal(co.commit(id, 1), accepted)
		w.equal(w.stats(w.q), broker.Stats{})
		w.equal(w.stats(far).Counts, broker.Counts{Active: 2, Scheduled: 1})
		w.take(topic.Subscriptions()[0].Queue, "news", 1)
		management.ok("cancel-scheduled-message", "sequence-numbers", numbers)

		// With sends alone, the first entity still keeps what another refuses.
		id = co.declare()
		c.sendIn(id, toFar, data("refused"))
		w.check(w.ns.UpdateQueue(w.ctx, "far", broker.QueueConfig{SendDisabled: true}))
		w.equal(co.commit(id, 0), accepted)
		w.equal(w.stats(w.q).TransferDeadLetters.Active, 1)
	})
}
