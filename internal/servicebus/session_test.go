package servicebus

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func TestSessionIDComesBackInTheFormItWasAskedIn(t *testing.T) {
	described := func(v any) any { return codec.Described{Descriptor: uint64(0x137000000C), Value: v} }
	inWorld(t, func(w *world) {
		w.fill(w.s, "a")
		c := w.login()
		for _, form := range [][2]any{{"A", "A"}, {nil, "A"}, {"", ""}, {described("A"), described("A")}, {described(nil), described("A")}} {
			handle := c.ask(fromSession(form[0]))
			w.equal(c.accepted().Source.Filter, pairs(symbol("com.microsoft:session-filter"), form[1]))
			c.detach(handle)
		}
	})
}

func TestHolderIsNamedByItsIdentifierOrElseItsLink(t *testing.T) {
	c := &connection{client: "10.0.0.7:4000"}
	for identifier, want := range map[any]string{"billing-1": "billing-1", "": "link l", nil: "link l", int32(1): "link l"} {
		link := &amqp.Attach{Name: "l", Properties: pairs(symbol("com.microsoft:receiver-name"), identifier)}
		if got := c.who(link); got != "10.0.0.7:4000, "+want {
			t.Errorf("the identifier %#v gave %q", identifier, got)
		}
	}
}

func TestHeldSessionCannotBeLocked(t *testing.T) {
	inWorld(t, func(w *world) {
		w.login().attach(fromSession("A"))
		w.wantError(w.login().refusal(fromSession("A")), sessionCannotBeLocked, "locked by another receiver")
	})
}

func TestWaitForTheNextSessionHoldsUpNothingAndKeepsEarlyCredit(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		c.Credit(c.ask(fromSession(nil)), 0, 1, false)
		w.equal(c.send(c.attach(to("q")), data("meanwhile")), accepted)
		c.quiet()
		w.fill(w.s, "a")
		c.accepted()
		c.receive("a", 0)
	})
}

func TestWaitForTheNextSessionTimesOut(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		for timeout, want := range map[any]time.Duration{nil: 65 * time.Second, uint32(1500): 1500 * time.Millisecond, int64(0): 0} {
			start, a := now(), fromSession(nil)
			a.Properties = pairs(symbol("com.microsoft:timeout"), timeout)
			w.wantError(c.refusal(a), timedOut, "no session")
			w.equal(now().Sub(start), want)
		}
	})
}

// An attach that comes after its session's end kills a .NET connection.
func TestAbandonedWaitIsNeverAnsweredAndTakesNoSession(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		c.Send(&amqp.Detach{Handle: c.ask(fromSession(nil)), Closed: true})
		c.ask(fromSession(nil))
		c.Send(&amqp.End{})
		amqptest.Expect[*amqp.End](c.Client)
		w.fill(w.s, "a")
		pass(2 * time.Minute)
		c.Session = c.Client.Begin(0, 10)
		c.quiet()
		w.take(w.s, "a", 1)
	})
}

func TestHowAHolderLeavesDecidesWhetherItsDeliveriesFailed(t *testing.T) {
	for name, way := range map[string]struct {
		leave    func(c *client, handle uint32)
		failures uint32
	}{
		"detach": {func(c *client, handle uint32) { c.detach(handle) }, 0},
		"end":    {func(c *client, _ uint32) { c.Send(&amqp.End{}); amqptest.Expect[*amqp.End](c.Client) }, 0},
		"close":  {func(c *client, _ uint32) { c.Send(&amqp.Close{}); c.Client.ExpectClose("") }, 0},
		"vanish": {func(c *client, _ uint32) { c.check(c.Client.Conn.Close()); synctest.Wait() }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.fill(w.s, "seen", "never sent")
				holder, next := w.login(), w.login()
				handle := holder.attach(fromSession("A"))
				holder.Window = 1
				holder.Credit(handle, 0, 2, false)
				holder.receive("seen", 0)
				way.leave(holder, handle)

				next.Credit(next.attach(fromSession("A")), 0, 2, false)
				next.receive("seen", way.failures)
				next.receive("never sent", 0)
			})
		})
	}
}

func TestCompleteInTheSameWriteAsTheDetachCounts(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.s, "a", "b")
		c := w.login()
		handle := c.attach(fromSession("A"))
		c.Credit(handle, 0, 1, false)
		c.Client.Send(
			amqp.Frame{Body: &amqp.Disposition{Role: amqp.Receiver, First: c.next().id, Settled: true, State: accepted}},
			amqp.Frame{Body: &amqp.Detach{Handle: handle, Closed: true}})
		w.equal(c.detached(), (*amqp.Error)(nil))
		w.take(w.s, "b", 1)
	})
}

func TestExpiredSessionDetachesItsLink(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.s, "a")
		start, c := now(), w.login()
		management := c.rpc("s/$management")
		c.Credit(c.attach(fromSession("A")), 0, 1, false)
		m := c.next()
		pass(30 * time.Second)
		management.ok("renew-session-lock", "session-id", "A")
		w.wantError(c.detached(), sessionLockLost, "session lock has expired")
		w.equal(now().Sub(start), 90*time.Second)
		w.wantFailure(management.manage("renew-session-lock", "session-id", "A"), 410, sessionLockLost, "")
		w.wantFailure(management.manage("update-disposition", "session-id", "A", "lock-tokens", tokenOf(m), "disposition-status", "completed"),
			410, sessionLockLost, "")
		w.take(w.s, "a", 2)
	})
}

func TestSessionOperationsComeOnlyFromItsHolder(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.s, "a")
		holder := w.login()
		holder.Credit(holder.attach(fromSession("A")), 0, 1, false)
		m := holder.next()
		mine, theirs := holder.rpc("s/$management"), w.login().rpc("s/$management")
		body := []any{
			"session-id", "A", "session-state", []byte("theirs"), "lock-tokens", tokenOf(m), "disposition-status", "completed",
			"sequence-numbers", codec.ArrayOf[int64](1), "receiver-settle-mode", uint32(1),
		}
		for _, name := range []string{"renew-session-lock", "get-session-state", "set-session-state", "update-disposition", "receive-by-sequence-number"} {
			w.wantFailure(theirs.manage(name, body...), 410, sessionLockLost, "")
		}

		w.equal(mine.ok("get-session-state", "session-id", "A"), pairs("session-state", nil))
		for _, cleared := range []any{nil, []byte{}} {
			mine.ok("set-session-state", "session-id", "A", "session-state", []byte("mine"))
			w.equal(mine.ok("get-session-state", "session-id", "A"), pairs("session-state", []byte("mine")))
			mine.ok("set-session-state", "session-id", "A", "session-state", cleared)
			w.equal(mine.ok("get-session-state", "session-id", "A"), pairs("session-state", nil))
		}
		w.wantFailure(holder.rpc("q/$management").manage("get-session-state", "session-id", "A"), 400, amqp.NotAllowed, "does not require sessions")
	})
}

func TestPeekFindsItsSessionByIDOrByLink(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.s, "in A")
		c, empty := w.login(), fromSession("B")
		c.attach(empty)
		management := c.rpc("s/$management")
		peek := func(link string, session any) any {
			return get(management.request(
				pairs("operation", "com.microsoft:peek-message", "associated-link-name", link),
				pairs("from-sequence-number", int64(1), "message-count", int32(10), "session-id", session)).properties, "statusCode")
		}
		w.equal([]any{peek("", nil), peek("", "A"), peek("", "B"), peek(empty.Name, nil)}, []any{int32(200), int32(200), int32(204), int32(204)})
	})
}
