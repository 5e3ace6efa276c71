package servicebus

import (
	"context"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/faults"
)

// This file acts out a test's faults. A message's path comes here only while one
// is armed. Nothing waits on the reader or on an actor, so a delay holds up no
// other link. The parts of a transaction are never struck.

var errCutOff = amqp.Errorf(amqp.DetachForced, "A test fault ended the link before its answer. Attach it again.")

// drop cuts the connection with no goodbye, as a network would. It may wait for the socket.
func (c *connection) drop() { _ = c.socket.Close() }

// after waits out a fault's delay on a goroutine of its own. Unless the connection
// has ended, it then calls goOn, or cutOff if the fault says so.
func (c *connection) after(f *faults.Fault, goOn, cutOff func()) {
	go func() {
		if cut, err := f.Wait(c.engine.Context()); cut {
			cutOff()
		} else if err == nil {
			goOn()
		}
	}()
}

// loseLocks fails a session's deliveries, or else those of the tokens, as an expiry
// would. The queue then refuses the client's own command for itself.
func (c *connection) loseLocks(port command.Port, session *broker.SessionLock, tokens ...broker.LockToken) {
	if session != nil {
		c.post(port, &command.CloseSession{Token: session.Token, Vanished: true}, nil)
	} else {
		c.post(port, settleAll(tokens, broker.Settlement{Outcome: broker.Abandon}), nil)
	}
}

// strike runs on the reader, and reports whether it has dealt with the transfer.
func (s *sender) strike(r *receipt) bool {
	switch f := s.conn.faults.Strike(s.to.Name(), faults.Send); {
	case f == nil:
	case f.Kind == faults.ServerBusy:
		s.confirm(*r, f.Busy())
		return true
	case f.Kind == faults.DropConnection:
		s.conn.drop()
		return true
	default:
		r.struck = f
	}
	return false
}

func (s *sender) confirmLate(r receipt, err error) {
	f := r.struck
	r.struck = nil
	s.conn.after(f, func() { s.confirm(r, err) }, s.conn.drop)
}

// strikeSettlement runs on the reader, and reports whether it has dealt with the settlement.
func (r *receiver) strikeSettlement(s amqp.Settlement, settlement broker.Settlement) bool {
	f := r.conn.faults.Strike(r.queue, faults.Settling(settlement.Outcome))
	if f == nil {
		return false
	}
	r.conn.postBatches() // what came before goes first
	tokens := []broker.LockToken{guidOrder(s.Tag)}
	answer := []settlementAnswer{{s.ID, !s.Settled, s.State.Kind, s.State.UndeliverableHere}}
	switch f.Kind {
	case faults.ServerBusy:
		r.held.Add(-1)
		r.refuse(s.ID, s.Settled, f.Busy())
	case faults.DropConnection:
		r.conn.drop()
	case faults.LostCompletion:
		r.answer(answer, &command.Reply{})
	case faults.LostLock:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.conn.loseLocks(r.port, r.session, tokens...)
		return false
	default:
		r.conn.post(r.port, settleAll(tokens, settlement), func(reply *command.Reply) {
			// Only the link ends. After a lost connection the Go SDK retries on the old
			// link for most of a minute, and never asks what became of the message.
			r.conn.after(f, func() { r.answer(answer, reply) }, func() { dismiss(r.link, errCutOff) })
		})
	}
	return true
}

// strikeAttach refuses a plain receiver if the queue is to be busy.
func (c *connection) strikeAttach(queue entity, session *sessionRequest) error {
	if session != nil {
		return nil
	}
	if f := c.faults.Strike(queue.Name(), faults.Receive, faults.ServerBusy); f != nil {
		return f.Busy()
	}
	return nil
}

// strikeDelivery runs on the actor, under the receiver's lock. If it reports
// true the link is paused, and the message goes back with no delivery counted.
func (r *receiver) strikeDelivery() bool {
	delayedBy := r.delayedBy
	if r.delayedBy = 0; delayedBy != 0 && r.conn.faults.MayStrike(delayedBy) {
		return false // it has waited, and could otherwise wait for ever
	}
	f := r.conn.faults.Strike(r.queue, faults.Receive)
	if f == nil {
		return false
	}
	r.returning++
	switch f.Kind {
	case faults.ServerBusy:
		go dismiss(r.link, detachment(f.Busy(), r.queue))
	case faults.DropConnection:
		go r.conn.drop()
	default:
		r.delayedBy = f.ID
		r.conn.after(f, func() { r.returned(1) }, nil)
	}
	return true
}

// strikeAccept reports whether it has ended the link. A delay comes before the
// accept, so that it uses up none of the session's lock.
func (r *receiver) strikeAccept(ctx context.Context) bool {
	switch f := r.conn.faults.Strike(r.queue, faults.AcceptSession); {
	case f == nil:
		return false
	case f.Kind == faults.ServerBusy:
		r.link.Refuse(translate(f.Busy(), r.queue))
	case f.Kind == faults.DropConnection:
		r.conn.drop()
	default:
		if _, err := f.Wait(ctx); err == nil {
			return false
		}
	}
	r.end(false)
	return true
}

var faultOperations = map[string]faults.Operation{
	"com.microsoft:schedule-message":           faults.Schedule,
	"com.microsoft:cancel-scheduled-message":   faults.CancelScheduled,
	"com.microsoft:peek-message":               faults.Peek,
	"com.microsoft:receive-by-sequence-number": faults.ReceiveDeferred,
	"com.microsoft:renew-lock":                 faults.RenewLock,
	"com.microsoft:renew-session-lock":         faults.RenewSessionLock,
	"com.microsoft:get-session-state":          faults.GetSessionState,
	"com.microsoft:set-session-state":          faults.SetSessionState,
}

// runWithFaults carries out a management request, as far as a fault allows.
func runWithFaults(run func(*operation) (codec.Map, error), o *operation) (codec.Map, error) {
	if !o.conn.faults.Armed() || o.txn != nil {
		return run(o)
	}
	op := faultOperations[o.property("operation")]
	if o.property("operation") == "com.microsoft:update-disposition" {
		disposition, _ := optional(o.args, "disposition-status", aString)
		op = faults.Settling(dispositions[disposition])
	}
	f := o.conn.faults.Strike(o.queue.Name(), op)
	if f == nil {
		return run(o)
	}
	switch f.Kind {
	case faults.ServerBusy:
		return nil, f.Busy()
	case faults.DropConnection:
		o.conn.drop()
		return nil, errCutOff
	case faults.LostCompletion:
		return nil, nil
	case faults.LostLock:
		o.loseLocks()
		return run(o)
	}
	body, err := run(o)
	o.line.leave(o.turn)
	if cut, _ := f.Wait(o.conn.engine.Context()); cut {
		o.conn.drop()
		return nil, errCutOff
	}
	return body, err
}

func (o *operation) loseLocks() {
	port := actors.PortOf(o.queue.Queue)
	if session, err := o.session(); err == nil {
		o.conn.loseLocks(port, &session)
	} else if tokens, given := optional(o.args, "lock-tokens", lockTokens); given {
		o.conn.loseLocks(port, nil, tokens...)
	}
}
