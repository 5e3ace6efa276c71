package servicebus

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func (w *world) messagesIn(body codec.Map) (messages []*message) {
	w.Helper()
	for _, entry := range get(body, "messages").(codec.List) {
		m := w.decode(get(entry.(codec.Map), "message").([]byte))
		w.equal(get(entry.(codec.Map), "lock-token"), get(m.delivery, "x-opt-lock-token"))
		messages = append(messages, m)
	}
	return messages
}

func TestEachSDKsReplyLinkIsFoundAndItsIDKeepsItsType(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.stranger()
		second := &client{world: w, Session: first.Client.Begin(1, 100), lastHandle: 100}
		replyLink := func(c *client, name, target string, mode amqp.SenderSettleMode) uint32 {
			a := from("$cbs")
			a.Name, a.Target.Address, a.SenderSettleMode = name, target, mode
			handle := c.attach(a)
			c.Credit(handle, 0, 10, false)
			return handle
		}
		python := replyLink(second, "python", "$cbs", amqp.SendUnsettled)
		javascript := replyLink(first, "cbs-1234", "", amqp.SendMixed)
		java := replyLink(second, "java", "cbs-client-reply-to", amqp.SendSettled)
		replyLink(first, "java elsewhere", "cbs-client-reply-to", amqp.SendSettled)
		requests := second.attach(to("$cbs"))
		ask := func(id, replyTo any, want uint32, settled bool) {
			w.Helper()
			w.equal(second.send(requests, encodeRequest(id, replyTo, putToken("q"), token(rootKey, "q", time.Hour))), accepted)
			reply := second.next()
			w.equal([]any{reply.fields[codec.PropCorrelationID], reply.transfer.Handle, reply.transfer.Settled}, []any{id, want, settled})
		}
		ask(uint64(7), "cbs-client-reply-to", java, true)
		ask("id", "cbs-1234", javascript, true)
		second.detach(java)
		ask(codec.UUID{1}, nil, python, false)
		second.detach(python)
		w.wantError(second.send(requests, encodeRequest("id", nil, putToken("q"), "")).Error, amqp.NotAllowed, "no link to reply on")
	})
}

func TestScheduleCancelAndPeek(t *testing.T) {
	inWorld(t, func(w *world) {
		w.clock.Advance(24 * time.Hour)
		management := w.login().rpc("q/$management")
		entry := func(body string) codec.Map {
			due := section(codec.SectionMessageAnnotations, pairs(symbol("x-opt-scheduled-enqueue-time"), now().Add(time.Hour)))
			return pairs("message-id", body, "message", slices.Concat(due, data(body)), "session-id", nil)
		}
		w.equal(management.ok("schedule-message", "messages", codec.List{entry("a"), entry("b")}), pairs("sequence-numbers", codec.ArrayOf[int64](1, 2)))
		management.ok("cancel-scheduled-message", "sequence-numbers", codec.List{uint32(1)})
		w.wantFailure(management.manage("cancel-scheduled-message", "sequence-numbers", codec.ArrayOf[int64](1)), 404, messageNotFound, "sequence number 1")

		peeked := w.messagesIn(management.ok("peek-message", "from-sequence-number", int64(0), "message-count", uint8(5)))
		w.equal([]any{len(peeked), peeked[0].body, get(peeked[0].annotations, "x-opt-message-state")}, []any{1, "b", int32(2)})
		w.equal(peeked[0].delivery, codec.Map(nil))
		bare := w.messagesIn(management.ok("peek-message", "from-sequence-number", int64(2), "message-count", int32(1), "omit-message-body", true))
		w.equal(bare[0].sections.Body, []byte(nil))
		w.equal(get(management.manage("peek-message", "from-sequence-number", int64(3), "message-count", int32(1)).properties, "statusCode"), int32(204))
	})
}

func TestDeferredMessageIsFetchedAndSettledByToken(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a", "b")
		w.check(w.q.Defer(w.ctx, w.take(w.q, "a", 1)))
		w.check(w.q.Defer(w.ctx, w.take(w.q, "b", 1)))
		management := w.login().rpc("q/$management")
		fetch := func(number int64, mode any) *message {
			return w.messagesIn(management.ok("receive-by-sequence-number", "sequence-numbers", codec.ArrayOf(number), "receiver-settle-mode", mode))[0]
		}
		// JavaScript names a message's session even on a queue without sessions.
		settle := func(m *message, status string, more ...any) *message {
			return management.manage("update-disposition", append(more, "lock-tokens", tokenOf(m), "disposition-status", status, "session-id", "A")...)
		}
		m := fetch(1, uint32(1))
		w.equal(get(m.annotations, "x-opt-message-state"), int32(1))
		settle(m, "abandoned", "properties-to-modify", pairs("n", int64(1)))
		w.wantFailure(settle(m, "completed"), 410, messageLockLost, "The lock supplied is invalid")
		w.wantFailure(management.manage("renew-lock", "lock-tokens", tokenOf(m)), 410, messageLockLost, "")
		settle(fetch(1, uint8(1)), "defered") // Azure's spelling
		settle(fetch(1, uint8(1)), "suspended", "deadletter-reason", "bad", "deadletter-description", nil)
		w.equal(w.take(w.q.DeadLetters(), "a", 4).ApplicationProperties, map[string]any{"n": int64(1), "DeadLetterReason": "bad"})

		w.equal(fetch(2, uint32(0)).delivery, codec.Map(nil))
		w.equal(w.stats(w.q).Deferred, 0)
	})
}

func TestBadRequestsNameTheirFault(t *testing.T) {
	inWorld(t, func(w *world) {
		management := w.login().rpc("q/$management")
		w.wantFailure(management.manage("defragment"), 501, amqp.NotImplemented, "defragment")
		for _, bad := range []struct {
			reply *message
			text  string
		}{
			{management.request(pairs("operation", "com.microsoft:renew-lock"), "text"), "must be a map"},
			{management.manage("renew-lock"), "needs 'lock-tokens'"},
			{management.manage("renew-lock", "lock-tokens", codec.List{"text"}), "must be an array of uuids"},
			{management.manage("peek-message", "from-sequence-number", int64(1), "message-count", int32(0)), "at least one"},
			{management.manage("schedule-message", "messages", codec.List{nil}), "binary 'message'"},
			{management.manage("update-disposition", "lock-tokens", codec.List{}, "disposition-status", "eaten"), "eaten"},
			{management.manage("receive-by-sequence-number", "sequence-numbers", codec.List{}, "receiver-settle-mode", uint8(2)), "is 2"},
		} {
			w.wantFailure(bad.reply, 400, argumentError, bad.text)
		}
		w.wantFailure(management.manage("schedule-message", "messages", codec.List{pairs("message", []byte("junk"))}), 400, amqp.DecodeError, "Message 1")
		w.wantError(management.send(management.requests, []byte("junk")).Error, amqp.DecodeError, "request")
	})
}

func TestRequestsNeverRunOutOfCreditOrRoom(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a")
		management := w.login().rpc("q/$management")
		peek := encodeRequest("id", nil, pairs("operation", "com.microsoft:peek-message"), pairs("from-sequence-number", int64(1), "message-count", int32(250)))
		for range requestRoom/requestWeight + 1 {
			w.equal(management.send(management.requests, peek), accepted)
			w.equal(get(management.next().properties, "statusCode"), int32(200))
		}
	})
}

func TestClientThatTakesNoRepliesHoldsFewAndItsLocksGoBack(t *testing.T) {
	inWorld(t, func(w *world) {
		const requests, each = 5, 16
		_, err := w.q.SendBatch(w.ctx, slices.Repeat([]broker.Message{{Body: []byte("a")}}, requests*each))
		w.check(err)
		for range requests * each {
			w.check(w.q.Defer(w.ctx, w.take(w.q, "a", 1)))
		}
		management := w.login().rpcWithoutCredit("q/$management")
		for i := range int64(requests) {
			var numbers codec.List
			for n := range int64(each) {
				numbers = append(numbers, i*each+n+1)
			}
			management.send(management.requests, encodeRequest("id", nil, pairs("operation", "com.microsoft:receive-by-sequence-number"),
				pairs("sequence-numbers", numbers, "receiver-settle-mode", uint32(1))))
		}
		w.equal(w.stats(w.q).Locked, 2*each) // each could have been 4 MiB
		management.detach(management.replies)
		w.equal(w.stats(w.q).Locked, 0)
	})
}

func TestRequestThatFindsNoRoomTimesOut(t *testing.T) {
	inWorld(t, func(w *world) {
		management := w.login().rpcWithoutCredit("q/$management")
		for range 3 {
			management.send(management.requests, encodeRequest("id", nil, pairs("operation", "com.microsoft:peek-message", "server-timeout", uint64(5000)),
				pairs("from-sequence-number", int64(1), "message-count", int32(250))))
			synctest.Wait()
		}
		pass(5 * time.Second)
		management.Credit(management.replies, 0, 3, false)
		management.next()
		management.next()
		w.wantFailure(management.next(), 408, timedOut, "changed nothing")
	})
}

func TestUnansweredRequestsAreBoundedInBytes(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		large := encodeRequest("id", nil, nil, strings.Repeat("x", 60<<10))
		for taken := 0; taken <= requestRoom; {
			management := c.rpcWithoutCredit("q/$management")
			for range requestCredit {
				if e := c.send(management.requests, large).Error; e != nil {
					w.wantError(e, serverBusy, "too many requests")
					return
				}
				taken += len(large)
			}
		}
		w.Fatal("every request was taken")
	})
}
