package servicebus

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// control is a coordinator link.
type control struct {
	*client
	handle uint32
}

// coordinator attaches one on the client's own session, which asks for cross-entity transactions.
func (c *client) coordinator() *control {
	c.Helper()
	a := to("")
	a.Target.Coordinator = true
	c.ask(a)
	reply := c.accepted()
	c.equal(reply.Target.Coordinator, true)
	return &control{c, reply.Handle}
}

// beside begins another session on the client's connection.
func (c *client) beside() *client {
	return &client{world: c.world, Session: c.Client.Begin(c.Channel+1, 1<<20)}
}

func (c *control) declare() []byte {
	c.Helper()
	state := c.send(c.handle, section(codec.SectionValue, described(declareCode)))
	c.equal(state.Kind, amqp.Declared)
	return state.TxnID
}

func discharge(id []byte, fail bool) []byte {
	return section(codec.SectionValue, described(dischargeCode, id, fail))
}

// commit also requires that it settles that many deliveries.
func (c *control) commit(id []byte, deliveries int) amqp.State {
	c.Helper()
	c.Deliver(c.handle, discharge(id, false))
	for range deliveries {
		c.equal(c.outcome().TxnID, id)
	}
	return c.outcome()
}

func (c *control) rollBack(id []byte) {
	c.Helper()
	c.equal(c.send(c.handle, discharge(id, true)), accepted)
}

func within(id []byte, state amqp.State) amqp.State {
	state.TxnID = id
	return state
}

func (c *client) sendIn(id []byte, handle uint32, message []byte) amqp.State {
	c.Helper()
	c.DeliverAs(amqp.Transfer{Handle: handle, State: amqp.State{TxnID: id}}, message)
	return c.outcome()
}

// settleIn requires the outcome to be answered in kind, and the delivery to stay unsettled.
func (c *client) settleIn(id []byte, m *message, state amqp.State) {
	c.Helper()
	c.Dispose(m.id, m.id, within(id, state))
	answer := amqptest.Expect[*amqp.Disposition](c.Client)
	c.equal([]any{answer.State, answer.Settled}, []any{amqp.State{Kind: state.Kind, UndeliverableHere: state.UndeliverableHere, TxnID: id}, false})
}

func (r *rpc) manageIn(id []byte, operation string, body ...any) *message {
	r.Helper()
	request := encodeRequest("id", r.replyTo, pairs("operation", "com.microsoft:"+operation), pairs(body...))
	r.equal(r.sendIn(id, r.requests, request), within(id, accepted))
	return r.next()
}

func viaQ(destination string) *amqp.Attach {
	a := to("q")
	a.Properties = pairs(symbol("com.microsoft:transfer-destination-address"), destination)
	return a
}

func scheduled(body string) codec.List {
	due := section(codec.SectionMessageAnnotations, pairs(symbol("x-opt-scheduled-enqueue-time"), now().Add(time.Hour)))
	return codec.List{pairs("message", slices.Concat(due, data(body)))}
}

func TestEveryKindOfPartTakesEffectAtTheCommitAndNotBefore(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "complete", "abandon", "defer", "dead-letter", "by token")
		c := w.login()
		co, management, sender := c.beside().coordinator(), c.rpc("q/$management"), c.attach(to("q"))
		management.ok("schedule-message", "messages", scheduled("cancel"))
		c.Credit(c.attach(from("q")), 0, 5, false)
		m := []*message{c.next(), c.next(), c.next(), c.next(), c.next()}
		before, id := w.stats(w.q), co.declare()

		for i, state := range []amqp.State{accepted, modified, {Kind: amqp.Modified, UndeliverableHere: true}, {Kind: amqp.Rejected}} {
			c.settleIn(id, m[i], state)
		}
		management.manageIn(id, "update-disposition", "lock-tokens", tokenOf(m[4]), "disposition-status", "completed")
		management.manageIn(id, "cancel-scheduled-message", "sequence-numbers", codec.ArrayOf[int64](6))
		w.equal(management.manageIn(id, "schedule-message", "messages", scheduled("later")).value, pairs("sequence-numbers", codec.ArrayOf[int64](7)))
		c.DeliverAs(amqp.Transfer{Handle: sender, MessageFormat: batchFormat, State: amqp.State{TxnID: id}}, slices.Concat(data(string(data("x"))), data(string(data("y")))))
		w.equal(c.outcome(), within(id, accepted))
		w.equal(w.stats(w.q), before)

		w.equal(co.commit(id, 4), accepted)
		w.take(w.q, "abandon", 2)
		w.take(w.q, "x", 1)
		w.take(w.q, "y", 1)
		w.take(w.q.DeadLetters(), "dead-letter", 1)
		management.ok("cancel-scheduled-message", "sequence-numbers", codec.ArrayOf[int64](7))
		w.equal(w.stats(w.q).Counts, broker.Counts{Locked: 3, Deferred: 1})
		w.wantError(co.commit(id, 0).Error, amqp.UnknownTransaction, "already over")
	})
}

func TestEachWayOfRollingBackDropsTheSendsAndKeepsTheLocks(t *testing.T) {
	for name, end := range map[string]func(co *control, id []byte){
		"discharge": (*control).rollBack,
		"lost coordinator": func(co *control, id []byte) {
			co.detach(co.handle)
			co.wantError(co.coordinator().commit(id, 0).Error, amqp.UnknownTransaction, "")
		},
		"time-out": func(co *control, id []byte) {
			co.clock.Advance(2 * time.Minute)
			co.wantError(co.commit(id, 0).Error, amqp.TransactionTimeout, "2m")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				q, c := w.create("long", broker.QueueConfig{LockDuration: 5 * time.Minute}), w.login()
				w.fill(q, "a", "b")
				co, sender := c.beside().coordinator(), c.attach(to("long"))
				c.Credit(c.attach(from("long")), 0, 2, false)
				a, b, id := c.next(), c.next(), co.declare()
				c.settleIn(id, a, accepted)
				c.settleIn(id, b, accepted)
				c.sendIn(id, sender, data("never"))
				end(co, id)
				w.equal(w.stats(q).Counts, broker.Counts{Locked: 2})
				w.equal(c.settle(a, accepted), accepted)
				c.rpc("long/$management").ok("update-disposition", "lock-tokens", tokenOf(b), "disposition-status", "completed")
				w.equal(w.stats(q), broker.Stats{})
			})
		})
	}
}

// Java does not look at the answer to a transactional send.
func TestPartThatFailsIsRejectedAndDoomsTheCommit(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create("other", broker.QueueConfig{})
		c := w.login()
		co, sender, management := c.beside().coordinator(), c.attach(to("q")), c.rpc("q/$management")
		doomed := func(text string, part func(id []byte)) {
			w.Helper()
			id := co.declare()
			w.equal(c.sendIn(id, sender, data("good")), within(id, accepted))
			part(id)
			w.wantError(c.sendIn(id, sender, data("late")).Error, amqp.TransactionRollback, text)
			w.wantError(co.commit(id, 0).Error, amqp.TransactionRollback, text)
		}
		doomed("multiple top-level entities", func(id []byte) {
			w.wantError(c.sendIn(id, c.attach(to("other")), data("a")).Error, amqp.NotAllowed,
				"Local transactions cannot span multiple top-level entities such as queue or topic")
		})
		doomed("SessionID", func(id []byte) {
			w.wantError(c.sendIn(id, c.attach(viaQ("s")), data("a")).Error, amqp.NotAllowed, "SessionID")
		})
		doomed("more than 100 messages", func(id []byte) {
			for range 99 {
				w.equal(c.sendIn(id, sender, data("a")), within(id, accepted))
			}
			w.wantError(c.sendIn(id, sender, data("a")).Error, amqp.ResourceLimitExceeded, "100")
		})
		doomed("sequence number 99", func(id []byte) {
			w.wantFailure(management.manageIn(id, "cancel-scheduled-message", "sequence-numbers", codec.List{99}), 404, messageNotFound, "")
		})
		doomed("batch-delete-messages", func(id []byte) {
			w.wantFailure(management.manageIn(id, "batch-delete-messages"), 501, amqp.NotImplemented, "within a transaction")
		})
		doomed("The lock supplied is invalid", func(id []byte) {
			w.fill(w.q, "a")
			c.Credit(c.attach(from("q")), 0, 1, false)
			m := c.next()
			w.clock.Advance(time.Minute)
			answer := c.settle(m, within(id, accepted))
			w.wantError(answer.Error, messageLockLost, "")
			w.equal(answer.TxnID, []byte(nil)) // or Java would take it for success
		})
		w.equal(w.stats(w.q).Counts, broker.Counts{Active: 1})
	})
}

func TestLockLostBeforeTheCommitRollsBackAll(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a")
		c := w.login()
		co, sender := c.beside().coordinator(), c.attach(to("q"))
		c.Credit(c.attach(from("q")), 0, 1, false)
		m, id := c.next(), co.declare()
		c.settleIn(id, m, accepted)
		c.sendIn(id, sender, data("b"))
		w.clock.Advance(time.Minute)
		w.wantError(co.commit(id, 0).Error, amqp.TransactionRollback, "The lock supplied is invalid")
		w.equal(w.stats(w.q).Counts, broker.Counts{Active: 1})
	})
}

func TestCommitCannotOvertakeARequest(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		co, management := c.beside().coordinator(), c.rpc("q/$management")
		id, hold := co.declare(), w.store.HoldCommits()
		c.sendIn(id, c.attach(to("q")), data("a"))
		c.sendIn(id, management.requests, encodeRequest("id", management.replyTo,
			pairs("operation", "com.microsoft:schedule-message"), pairs("messages", scheduled("b"))))
		w.wantError(co.commit(id, 0).Error, amqp.TransactionRollback, "had not been answered")
		hold.Release()
		w.wantFailure(c.next(), 400, amqp.TransactionRollback, "")
		w.equal(w.stats(w.q), broker.Stats{})
	})
}

func TestCommitThatTheStoreDidNotConfirmIsNotCalledARollback(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		co := c.beside().coordinator()
		id := co.declare()
		c.sendIn(id, c.attach(to("q")), data("a"))
		w.store.RefuseCommit(errors.New("disk"))
		w.wantError(co.commit(id, 0).Error, timedOut, "may or may not")
	})
}

func TestClientMaySettleADeliveryItselfWithinATransaction(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a", "b")
		c := w.login()
		co := c.beside().coordinator()
		c.Credit(c.attach(from("q")), 0, 2, false)
		a, b, id := c.next(), c.next(), co.declare()
		c.settleIn(id, a, accepted)
		c.Send(&amqp.Disposition{Role: amqp.Receiver, First: a.id, Last: amqp.Some(b.id), Settled: true, State: within(id, accepted)})
		c.quiet()
		w.equal(co.commit(id, 1), accepted)
		w.equal(w.stats(w.q), broker.Stats{})
	})
}

func TestTopicAndItsSubscriptionsAreOneEntity(t *testing.T) {
	inWorld(t, func(w *world) {
		topic, c := w.topic("a", "b"), w.login()
		co, sender := c.beside().coordinator(), c.attach(to("t"))
		c.send(sender, data("first"))
		id := co.declare()
		for _, name := range []string{"a", "b"} {
			c.Credit(c.attach(from("t/Subscriptions/"+name)), 0, 1, false)
			c.settleIn(id, c.next(), accepted)
		}
		c.sendIn(id, sender, data("second"))
		w.equal(co.commit(id, 2), accepted)
		for _, s := range topic.Subscriptions() {
			w.equal(w.stats(s.Queue).Counts, broker.Counts{Active: 1})
		}
	})
}

func TestSendViaNeedsBothTokensAndKeepsWhatItsDestinationRefuses(t *testing.T) {
	inWorld(t, func(w *world) {
		far, c := w.create("far", broker.QueueConfig{}), w.stranger()
		cbs := c.rpc("$cbs")
		cbs.put("q", token(rootKey, "q", time.Hour))
		w.wantError(c.refusal(viaQ("far")), amqp.UnauthorizedAccess, "'far'")
		cbs.put("far", token(sendKey, "far", time.Minute))
		w.wantError(c.refusal(viaQ("far/gone")), amqp.NotFound, "'far/gone'")
		w.wantError(c.refusal(viaQ("far/$DeadLetterQueue")), amqp.NotAllowed, "dead-letter")
		w.wantError(c.refusal(viaQ("$cbs")), argumentError, "queue or a topic")

		sender := c.ask(viaQ("far"))
		w.equal(get(c.accepted().Properties, "com.microsoft:transfer-destination-address"), "far")
		w.equal(c.send(sender, data("a")), accepted)
		w.take(far, "a", 1)
		w.check(w.ns.UpdateQueue(w.ctx, "far", broker.QueueConfig{SendDisabled: true}))
		w.equal(c.send(sender, data("b")), accepted)
		c.Credit(c.attach(from("q/$Transfer/$DeadLetterQueue")), 0, 1, false)
		w.equal(c.next().body, "b")
		w.wantError(c.detached(), amqp.UnauthorizedAccess, "expired")
	})
}

func TestCoordinatorRefusesWhatItCannotDo(t *testing.T) {
	inWorld(t, func(w *world) {
		co := w.login().coordinator()
		say := func(body any) *amqp.Error { return co.send(co.handle, section(codec.SectionValue, body)).Error }
		w.wantError(say("hello"), amqp.DecodeError, "a declare or a discharge")
		w.wantError(say(described(declareCode, "global")), amqp.NotImplemented, "distributed")
		w.wantError(say(described(dischargeCode, co.declare(), "yes")), amqp.DecodeError, "boolean")
		w.wantError(say(described(dischargeCode, []byte("other"), true)), amqp.UnknownTransaction, "not declared")
		w.equal(say(codec.Described{Descriptor: symbol("amqp:discharge:list"), Value: codec.List{co.declare()}}), (*amqp.Error)(nil))
	})
}

func TestTransactionsAreBoundedInNumberAndBytes(t *testing.T) {
	inWorld(t, func(w *world) {
		all := &transactions{clock: w.clock, open: map[string]*transaction{}}
		co := &coordinator{session: &coordinatedSession{}}
		hold := func(bytes int) (*transaction, error) {
			t, err := all.declare(co)
			if err != nil {
				return nil, err
			}
			_, err = all.enlist(t.id)
			w.check(err)
			defer t.done(nil, "")
			return t, t.add(work{bytes: bytes})
		}
		first, err := hold(maxTransactionBytes)
		w.check(err)
		_, err = hold(1)
		w.wantError(translate(err, ""), amqp.ResourceLimitExceeded, "bytes")
		_, err = all.discharge(first.id)
		w.check(err)
		for len(all.open) < maxTransactions {
			_, err = hold(1)
			w.check(err)
		}
		_, err = hold(1)
		w.wantError(translate(err, ""), amqp.ResourceLimitExceeded, "open transactions")

		w.clock.Advance(transactionTime)
		synctest.Wait()
		_, err = hold(maxTransactionBytes)
		w.check(err)
		all.rollBack(co)
		w.equal([]int{len(all.open), all.bytes}, []int{0, 0})
	})
}

func TestSessionStateJoinsATransaction(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		c.attach(fromSession("A"))
		management, control := c.rpc("s/$management"), c.beside().coordinator()
		for _, commit := range []bool{false, true} {
			id := control.declare()
			management.manageIn(id, "set-session-state", "session-id", "A", "session-state", []byte("new"))
			w.equal(management.ok("get-session-state", "session-id", "A"), pairs("session-state", nil))
			if commit {
				w.equal(control.commit(id, 0), accepted)
			} else {
				control.rollBack(id)
			}
		}
		w.equal(management.ok("get-session-state", "session-id", "A"), pairs("session-state", []byte("new")))
	})
}
