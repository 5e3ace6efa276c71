package actors

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// Transaction collects settlements and sends that happen together or not at all,
// across a crash too. The zero value is ready, and is for one goroutine.
//
// Nothing reaches the broker before Commit, so to roll back, do not commit: the
// messages stay locked. A mistake in any part is reported by Commit.
//
// Its settlements, states and cancellations must be of one queue, or of one topic
// with its subscriptions. Sends may go anywhere. Those to another entity commit here,
// and arrive there a moment later, in order and exactly once. One that is
// refused there goes to this entity's [Queue.TransferDeadLetters].
// [broker.MaxTransactionSize] bounds the whole.
type Transaction struct {
	cmd   command.Transact
	home  *entity
	sends []plannedSend
	err   error
}

type plannedSend struct {
	to        *entity
	envelopes []payload.Envelope
}

// Source is a [Queue], a [Subscription] or a [Session].
type Source interface{ source() port }

// Target is a [Queue] or a [Topic].
type Target interface{ target() port }

func (r *Receiver) source() port { return r.port }
func (s *Sender) target() port   { return s.port }

// Complete adds the completion of a message that was received from the source.
func (t *Transaction) Complete(from Source, message *broker.ReceivedMessage) {
	t.Settle(from, broker.Settlement{Outcome: broker.Complete}, message)
}

// Settle adds any settlement of a message that was received from the source.
func (t *Transaction) Settle(from Source, settlement broker.Settlement, message *broker.ReceivedMessage) {
	t.join(from.source())
	settlement.Properties = payload.CloneProperties(settlement.Properties)
	t.cmd.Settlements = append(t.cmd.Settlements, command.PlacedSettlement{
		Place: from.source().Place(), Settlement: command.Settlement{Token: tokenOf(message), Settlement: settlement},
	})
}

// SetState adds a change to the state of an accepted session, so that a consumer
// can record its progress together with the completion of a message.
func (t *Transaction) SetState(session *Session, state []byte) {
	t.join(session.port)
	t.cmd.States = append(t.cmd.States, command.PlacedState{
		Place: session.port.Place(), SetSessionState: command.SetSessionState{Token: session.session.Token, State: bytes.Clone(state)},
	})
}

// Send adds messages, which may be scheduled. It copies them.
func (t *Transaction) Send(to Target, messages ...broker.Message) {
	p := t.checkTarget(to)
	envelopes, err := broker.Envelopes(messages)
	if err == nil {
		err = broker.CheckEnvelopes(newQueue(p).Config(), envelopes)
	}
	if err != nil {
		t.err = cmp.Or(t.err, p.fault("send", err))
	}
	t.sends = append(t.sends, plannedSend{p.entity, envelopes})
}

// CancelScheduled adds the deletion of scheduled messages.
func (t *Transaction) CancelScheduled(on Target, numbers ...broker.SequenceNumber) {
	t.join(t.checkTarget(on))
	t.cmd.Cancels = append(t.cmd.Cancels, numbers...)
}

func (t *Transaction) checkTarget(to Target) port {
	p := to.target()
	if p.Place() != (journal.Place{}) {
		t.err = cmp.Or(t.err, p.fault("send", fmt.Errorf("%w: only a queue or a topic takes sends", broker.ErrNotAllowed)))
	}
	return p
}

func (t *Transaction) join(p port) {
	if t.home = cmp.Or(t.home, p.entity); t.home != p.entity {
		t.err = cmp.Or(t.err, p.fault("settle", command.ErrSpansEntities))
	}
}

// Commit carries out all that was added, and returns once it is stored. If any
// part fails, such as by a lost lock, none happens. Either way the transaction
// is empty afterwards.
func (t *Transaction) Commit(ctx context.Context) error {
	tx := *t
	if *t = (Transaction{}); tx.err != nil || tx.home == nil && len(tx.sends) == 0 {
		return tx.err
	}
	if tx.home == nil {
		tx.home = tx.sends[0].to
	}
	for _, send := range tx.sends {
		switch {
		case send.to == tx.home:
			tx.cmd.Sends = append(tx.cmd.Sends, command.Send{Envelopes: send.envelopes})
		case send.to.ns != tx.home.ns:
			return send.to.rootPort().fault("send", fmt.Errorf("%w: a transaction cannot span namespaces", broker.ErrNotAllowed))
		case send.to.isClosed() && send.to.ns.life.Err() == nil:
			return send.to.rootPort().fault("send", broker.ErrEntityNotFound)
		default:
			tx.cmd.Sends = append(tx.cmd.Sends, command.Send{Envelopes: send.envelopes, To: send.to.name})
		}
	}
	_, err := tx.home.rootPort().call(ctx, "commit", writes, &tx.cmd)
	return err
}
