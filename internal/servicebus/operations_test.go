package servicebus

import (
	"slices"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func TestPeekByALinkThatLostItsSessionShowsNoOtherSession(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.s, "a")
		_, err := w.s.Send(w.ctx, broker.Message{Body: []byte("b"), SessionID: "B"})
		w.check(err)
		c := w.login()
		management := c.rpc("s/$management")
		c.attach(fromSession("A"))
		peek := func(link any) *message {
			return management.request(pairs("operation", "com.microsoft:peek-message", "associated-link-name", link),
				pairs("from-sequence-number", int64(1), "message-count", int32(10)))
		}
		w.equal(len(get(peek("from s").value, "messages").(codec.List)), 1)
		w.clock.Advance(61 * time.Second)
		w.wantError(c.detached(), sessionLockLost, "")
		c.quiet() // until the link has let go of its session, a peek still shows that one
		w.wantFailure(peek("from s"), 410, sessionLockLost, "")
		for _, none := range []any{nil, ""} {
			w.equal(len(get(peek(none).value, "messages").(codec.List)), 2)
		}
	})
}

func TestUpdateDispositionSettlesAllOrNone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a", "b")
		c := w.login()
		management := c.rpc("q/$management")
		c.Credit(c.attach(from("q")), 0, 2, false)
		a, b, lost := get(c.next().delivery, "x-opt-lock-token"), get(c.next().delivery, "x-opt-lock-token"), codec.UUID{1}
		complete := func(tokens ...any) *message {
			return management.manage("update-disposition", "lock-tokens", codec.List(tokens), "disposition-status", "completed")
		}
		w.wantFailure(complete(lost, a), 410, messageLockLost, "")
		w.wantFailure(complete(a, lost), 410, messageLockLost, "")
		w.wantFailure(complete(slices.Repeat([]any{a}, 101)...), 400, argumentError, "101 'lock-tokens', and the limit is 100")
		w.equal(w.stats(w.q).Counts, broker.Counts{Locked: 2})
		w.equal(get(complete(a, b).properties, "statusCode"), int32(200))
		w.equal(w.stats(w.q), broker.Stats{})
	})
}

func TestSessionStateIsClearedByNullAndNotByOmission(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		management := c.rpc("s/$management")
		c.attach(fromSession("A"))
		management.ok("set-session-state", "session-id", "A", "session-state", []byte("kept"))
		w.wantFailure(management.manage("set-session-state", "session-id", "A"), 400, argumentError, "'session-state'")
		w.equal(management.ok("get-session-state", "session-id", "A"), pairs("session-state", []byte("kept")))
		management.ok("set-session-state", "session-id", "A", "session-state", nil)
		w.equal(management.ok("get-session-state", "session-id", "A"), pairs("session-state", nil))
	})
}
