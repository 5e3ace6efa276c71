package servicebus

import (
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
		w.wantFailure(peek("from s"), 410, sessionLockLost, "")
		for _, none := range []any{nil, ""} {
			w.equal(len(get(peek(none).value, "messages").(codec.List)), 2)
		}
	})
}
