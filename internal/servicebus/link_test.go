package servicebus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func TestEverySpellingOfAnAddressIsTheSameQueueAndIsEchoed(t *testing.T) {
	inWorld(t, func(w *world) {
		q, c := w.create("Sales/EU", broker.QueueConfig{}), w.login()
		spellings := []string{"sales/eu", "/Sales/EU", "SALES/EU/", "amqps://localhost:5671/Sales/EU", "sb://host/Sales%2FEU"}
		for _, address := range spellings {
			handle := c.ask(to(address))
			reply := c.accepted()
			w.equal(reply.Target.Address, address)
			w.equal(reply.MaxMessageSize, uint64(256<<10))
			w.equal(get(reply.Properties, "com.microsoft:max-message-batch-size"), uint64(256<<10))
			w.equal(c.send(handle, data("a")), accepted)
			w.check(q.DeadLetter(w.ctx, w.take(q, "a", 1), "why", ""))
		}
		for _, address := range []string{"sales/eu/$DeadLetterQueue", "/sales/eu/$deadletterqueue", "amqps://host/sales/eu/%24DeadLetterQueue"} {
			c.Credit(c.attach(from(address)), 0, 1, false)
			w.equal(get(c.receive("a", 0).properties, "DeadLetterReason"), "why")
		}
	})
}

func TestWhatIsNotServedIsRefusedByName(t *testing.T) {
	with := func(a *amqp.Attach, change func(*amqp.Attach)) *amqp.Attach {
		change(a)
		return a
	}
	inWorld(t, func(w *world) {
		c := w.login()
		for _, refused := range []struct {
			attach    *amqp.Attach
			condition codec.Symbol
			text      string
		}{
			{to("Missing"), amqp.NotFound, "The messaging entity 'Missing' could not be found"},
			{to("missing/$management"), amqp.NotFound, "could not be found"},
			{from("q/Subscriptions/s"), amqp.NotFound, "The messaging entity 'q/Subscriptions/s' could not be found"},
			{to("q/$DeadLetterQueue"), amqp.NotAllowed, "sender on a dead-letter queue"},
			{to("$management"), amqp.NotImplemented, "$management"},
			{to(strings.Repeat("q", 3000)), amqp.InvalidField, "over the limit"},
			{with(from(""), func(a *amqp.Attach) { a.Source = nil }), amqp.NotImplemented, "without an entity's address"},
			{with(from(""), func(a *amqp.Attach) { a.Source.Dynamic = true }), amqp.NotImplemented, "dynamic"},
			{with(from("q"), func(a *amqp.Attach) { a.Source.DistributionMode = "copy" }), amqp.NotImplemented, "Browsing"},
			{with(from("q"), func(a *amqp.Attach) { a.Source.Filter = pairs(codec.Symbol("selector"), "x > 1") }), amqp.NotImplemented, "selector"},
			{fromSession(codec.Described{Descriptor: uint64(0x137000000E), Value: codec.List{"A"}}), amqp.NotImplemented, "non-exclusive"},
			{fromSession(int32(1)), argumentError, "session filter"},
			{fromSession(strings.Repeat("A", 129)), amqp.NotAllowed, "at most 128"},
			{from("s"), amqp.NotAllowed, "It is not possible for an entity that requires sessions to create a non-sessionful message receiver."},
			{with(fromSession("A"), func(a *amqp.Attach) { a.Source.Address = "q" }), amqp.NotAllowed, "does not require sessions"},
			{with(fromSession("A"), func(a *amqp.Attach) { a.Source.Address = "s/$DeadLetterQueue" }), amqp.NotAllowed, "does not require sessions"},
		} {
			w.wantError(c.refusal(refused.attach), refused.condition, refused.text)
		}
	})
}

func TestSendsArePipelinedAndConfirmedOnlyOnceStored(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		sender := c.attach(to("q"))
		hold := w.store.HoldCommits()
		for i := range 10 {
			c.Deliver(sender, data(fmt.Sprint(i)))
		}
		c.quiet()
		hold.Release()
		for next := uint32(0); next < 10; {
			d := amqptest.Expect[*amqp.Disposition](c.Client)
			w.equal([]any{d.First, d.State}, []any{next, accepted})
			next = d.Last.Value + 1
		}
		for i := range 10 {
			w.take(w.q, fmt.Sprint(i), 1)
		}
	})
}

func TestSenderNeverRunsOutOfCredit(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		sender := c.attach(to("q"))
		for range senderCredit + 1 {
			w.equal(c.send(sender, data("a")), accepted)
		}
	})
}

func TestTransfersThatCannotBeTaken(t *testing.T) {
	inWorld(t, func(w *world) {
		q, c := w.create("small", broker.QueueConfig{MaxMessageSizeInKilobytes: 1, RequiresSession: true}), w.login()
		sender := c.attach(to("small"))
		good := slices.Concat(section(codec.SectionProperties, append(make(codec.List, codec.PropGroupID), "A")), data("a"))
		batch := func(messages ...[]byte) (b []byte) {
			for _, m := range messages {
				b = append(b, data(string(m))...)
			}
			return b
		}
		id := uint32(0)
		send := func(t amqp.Transfer, message []byte) {
			t.Handle, t.DeliveryID, t.DeliveryTag = sender, amqp.Some(id), []byte{1}
			id++
			c.Transfer(t, message)
		}
		for _, bad := range []struct {
			transfer  amqp.Transfer
			message   []byte
			condition codec.Symbol
			text      string
		}{
			{amqp.Transfer{}, data(strings.Repeat("x", 2000)), amqp.MessageSizeExceeded, "exceeds the limit (1024 bytes)"},
			{amqp.Transfer{}, []byte("junk"), amqp.DecodeError, "cannot be decoded"},
			{amqp.Transfer{}, nil, amqp.DecodeError, "no sections"},
			{amqp.Transfer{}, data("no session"), amqp.NotAllowed, "SessionID"},
			{amqp.Transfer{MessageFormat: 7}, good, amqp.NotImplemented, "format 0x7"},
			{amqp.Transfer{State: amqp.State{TxnID: []byte{1}}}, good, amqp.UnknownTransaction, "not declared"},
			{amqp.Transfer{MessageFormat: batchFormat}, batch(good, []byte("junk")), amqp.DecodeError, "Message 2 of the batch"},
			{amqp.Transfer{MessageFormat: batchFormat}, batch(good, data("no session")), amqp.NotAllowed, "message 2 of 2"},
			{amqp.Transfer{MessageFormat: batchFormat}, section(codec.SectionValue, "a"), amqp.DecodeError, "data sections"},
		} {
			send(bad.transfer, bad.message)
			w.wantError(c.outcome().Error, bad.condition, bad.text)
		}
		send(amqp.Transfer{MessageFormat: batchFormat}, batch(good, good))
		w.equal(c.outcome(), accepted)
		send(amqp.Transfer{Settled: true}, good)
		c.quiet()
		w.equal(w.stats(q).Active, 3)

		send(amqp.Transfer{Settled: true}, data("no session"))
		w.wantError(c.detached(), amqp.NotAllowed, "SessionID")
	})
}

func TestFailedCommitIsRetryableAndKeepsItsCauseFromTheClient(t *testing.T) {
	inWorld(t, func(w *world) {
		c, other := w.login(), w.login()
		sender := c.attach(to("q"))
		other.attach(from("q"))
		w.store.RefuseCommit(errors.New("/secret/path"))
		e := c.send(sender, data("a")).Error
		w.wantError(e, timedOut, "may or may not")
		ended := other.detached()
		w.wantError(ended, amqp.DetachForced, "unavailable")
		if strings.Contains(e.Description+ended.Description, "secret") {
			w.Fatal(e, ended)
		}
		pass(time.Minute)
		w.equal(c.send(sender, data("a")), accepted)
	})
}

func TestDeletedQueueEndsItsLinksSoThatTheyAttachAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		c.attach(to("q"))
		c.attach(from("s/$DeadLetterQueue"))
		w.check(w.ns.DeleteQueue(w.ctx, "s"))
		w.wantError(c.detached(), amqp.DetachForced, "could not be found")
		w.check(w.ns.DeleteQueue(w.ctx, "q"))
		w.wantError(c.detached(), amqp.DetachForced, "updated or deleted")
	})
}

func TestEveryBrokerErrorHasAConditionAndAStatus(t *testing.T) {
	for err, want := range map[error]string{
		broker.ErrMessageLockLost:       "410 com.microsoft:message-lock-lost",
		broker.ErrSessionLockLost:       "410 com.microsoft:session-lock-lost",
		broker.ErrSessionCannotBeLocked: "410 com.microsoft:session-cannot-be-locked",
		broker.ErrMessageNotFound:       "404 com.microsoft:message-not-found",
		broker.ErrMessageSizeExceeded:   "403 amqp:link:message-size-exceeded",
		broker.ErrQuotaExceeded:         "403 amqp:resource-limit-exceeded",
		broker.ErrEntityNotFound:        "404 amqp:not-found",
		broker.ErrEntityAlreadyExists:   "409 com.microsoft:entity-already-exists",
		broker.ErrRuleNotFound:          "404 amqp:not-found",
		broker.ErrEntityDisabled:        "400 com.microsoft:entity-disabled",
		broker.ErrNotAllowed:            "400 amqp:not-allowed",
		broker.ErrInvalidArgument:       "400 com.microsoft:argument-error",
		broker.ErrServerBusy:            "503 com.microsoft:server-busy",
		broker.ErrNoSession:             "408 com.microsoft:timeout",
		broker.ErrUnavailable:           "503 com.microsoft:server-busy",
		broker.ErrClosed:                "503 amqp:connection:forced",
		broker.ErrOutcomeUnknown:        "408 com.microsoft:timeout",
		errors.New("anything else"):     "500 amqp:internal-error",
	} {
		if f := explain(fmt.Errorf("wrapped: %w", err), "q"); fmt.Sprint(f.status, " ", f.Condition) != want || f.Description == "" {
			t.Errorf("%v: got %d %v, want %s", err, f.status, f.Error, want)
		}
	}
}

func TestShutdownIsPoliteBoundedAndBlamesNobody(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.s, "a")
		w.fill(w.q, "unread")
		holder, deaf := w.login(), w.login()
		holder.Credit(holder.attach(fromSession("A")), 0, 1, false)
		holder.receive("a", 0)
		deaf.ask(fromSession(nil))
		deaf.Credit(deaf.attach(from("q")), 0, 1, false)
		w.dial() // one that never says a word

		start := now()
		w.shutDown()
		holder.Client.ExpectClose(amqp.ConnectionForced)
		w.served.Wait()
		w.equal(now().Sub(start), 2*time.Second)
		w.take(w.s, "a", 1)
	})
}

func TestClosingConnectionIsHandedNoMoreMessages(t *testing.T) {
	for name, mode := range map[string]amqp.SenderSettleMode{"peek-lock": amqp.SendUnsettled, "receive-and-delete": amqp.SendSettled} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				c, a := w.login(), from("q")
				a.SenderSettleMode = mode
				c.Credit(c.attach(a), 0, 100, false)
				c.quiet()
				w.shutDown()
				synctest.Wait() // the client does not answer, so the connection lingers
				_, err := w.q.Send(context.Background(), broker.Message{Body: []byte("a")})
				w.check(err)
				w.take(w.q, "a", 1)
			})
		})
	}
}

func TestConnectionHasOneSenderToCBSAtATime(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.stranger()
		first := c.attach(to("$cbs"))
		w.wantError(c.refusal(to("$cbs")), amqp.NotAllowed, "already been opened")
		c.detach(first)
		w.equal(c.rpc("$cbs").put("q", token(rootKey, "q", time.Hour)), int32(202))
	})
}
