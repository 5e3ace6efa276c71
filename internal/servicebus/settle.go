package servicebus

import (
	"errors"
	"slices"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
)

const (
	deadLetterCondition codec.Symbol = "com.microsoft:dead-letter"

	maxSettlementBatch = 256
)

// settlementBatch is the dispositions of one link that came in one read. They
// go to the queue as one command, and before any frame that could depend on them.
type settlementBatch struct {
	settlements []command.Settlement
	answers     []settlementAnswer // one for each
	usual       int                // the length of the last batch
}

type settlementAnswer struct {
	id       amqp.DeliveryID
	wanted   bool
	kind     amqp.StateKind // Java needs to hear the kind that it sent
	deferred bool
}

// settle runs on the reader.
func (r *receiver) settle(s amqp.Settlement) {
	r.used.Store(true)
	if s.State.TxnID != nil {
		r.settleInTransaction(s)
		return
	}
	settlement, err := settlementOf(&s.State)
	if err != nil {
		r.refuse(s.ID, s.Settled, err)
		return
	}
	if r.conn.faults.Armed() && r.strikeSettlement(s, settlement) {
		return
	}
	if settlement.Outcome == broker.Release {
		r.startRest()
	}
	b := &r.batch
	if len(b.settlements) == 0 {
		r.conn.settling = append(r.conn.settling, r)
		b.settlements, b.answers = make([]command.Settlement, 0, b.usual), make([]settlementAnswer, 0, b.usual)
	}
	b.settlements = append(b.settlements, command.Settlement{Token: guidOrder(s.Tag), Settlement: settlement})
	b.answers = append(b.answers, settlementAnswer{s.ID, !s.Settled, s.State.Kind, s.State.UndeliverableHere})
	if len(b.settlements) == maxSettlementBatch {
		r.conn.postBatches()
	}
}

func (r *receiver) refuse(id amqp.DeliveryID, settled bool, err error) {
	if settled {
		dismiss(r.link, detachment(err, r.queue)) // the only way left to say so
	} else {
		r.link.Settle(id, rejection(err, r.queue))
	}
}

// settleInTransaction leaves the delivery unsettled until the commit, so that it
// can have another outcome after a rollback. A failure is a bare rejection: Java
// takes any transactional state for success.
func (r *receiver) settleInTransaction(s amqp.Settlement) {
	answer := amqp.State{Kind: s.State.Kind, UndeliverableHere: s.State.UndeliverableHere, TxnID: s.State.TxnID}
	id, settled := s.ID, s.Settled
	t, err := r.conn.transactions.enlist(answer.TxnID)
	if err != nil {
		r.refuse(id, settled, err)
		return
	}
	part := command.PlacedSettlement{Place: r.port.Place(), Settlement: command.Settlement{Token: guidOrder(s.Tag)}}
	var onCommit func()
	if !settled {
		onCommit = func() { r.link.Settle(id, answer) }
	}
	if part.Settlement.Settlement, err = settlementOf(&s.State); err == nil {
		err = t.settle(r.root, part, onCommit)
	}
	if t.done(err, r.queue); err != nil {
		r.refuse(id, settled, err)
		return
	}
	r.conn.postBatches()
	r.conn.post(r.port, &command.Transact{Settlements: []command.PlacedSettlement{part}, DryRun: true}, func(reply *command.Reply) {
		if reply.Err != nil {
			t.fail(rolledBack(reply.Err, r.queue))
		}
		switch {
		case settled:
		case reply.Err != nil:
			r.link.Settle(id, rejection(reply.Err, r.queue))
		default:
			r.link.Acknowledge(id, answer)
		}
	})
}

func (r *receiver) postBatch() {
	cmd, answers := &command.Settle{Settlements: r.batch.settlements}, r.batch.answers
	r.batch = settlementBatch{usual: len(answers)}
	if slices.ContainsFunc(answers, settlementAnswer.needsReply) {
		r.conn.post(r.port, cmd, func(reply *command.Reply) { r.answer(answers, reply) })
		return
	}
	// These do not count toward maxPosted. They are small, and the engine reports
	// each delivery's outcome once, so they hold less than their locks do.
	r.port.Post(cmd, nil)
	r.held.Add(-int64(len(answers)))
}

// needsReply is false only for a completion that wants no answer. A release must resume
// the stream, and the other outcomes may carry content, of which a slow disk must not let much gather.
func (a settlementAnswer) needsReply() bool { return a.wanted || a.kind != amqp.Accepted }

func (r *receiver) answer(answers []settlementAnswer, reply *command.Reply) {
	released := 0
	for i, a := range answers {
		if a.kind == amqp.Released {
			released++
		}
		switch err := reply.ErrOf(i); {
		case !a.wanted:
		case errors.Is(err, broker.ErrUnavailable) || errors.Is(err, broker.ErrOutcomeUnknown):
			// The Go SDK would retry a rejection, and then report success without asking.
			// After a detach it asks $management, and hears the truth.
			r.link.Detach(detachment(err, r.queue))
			r.end(false)
		case err != nil:
			r.link.Settle(a.id, rejection(err, r.queue))
		default:
			// A dead-lettering is confirmed by a rejection with no error in it.
			r.link.Settle(a.id, amqp.State{Kind: a.kind, UndeliverableHere: a.deferred})
		}
	}
	r.held.Add(-int64(len(answers)))
	if released > 0 {
		r.returned(released)
	}
}

// release gives back locked messages that the client never got.
func (c *connection) release(port command.Port, tokens []broker.LockToken) {
	if len(tokens) > 0 {
		c.post(port, settleAll(tokens, broker.Settlement{Outcome: broker.Release}), nil)
	}
}

func settleAll(tokens []broker.LockToken, s broker.Settlement) *command.Settle {
	cmd := &command.Settle{Settlements: make([]command.Settlement, len(tokens))}
	for i, token := range tokens {
		cmd.Settlements[i] = command.Settlement{Token: token, Settlement: s}
	}
	return cmd
}

// settlementOf gives an AMQP outcome its Service Bus meaning. It pays no heed to
// delivery-failed, which SDKs set differently for the same abandon.
func settlementOf(state *amqp.State) (s broker.Settlement, err error) {
	switch {
	case state.Kind == amqp.Accepted:
		s.Outcome = broker.Complete
	case state.Kind == amqp.Released:
		s.Outcome = broker.Release
	case state.Kind == amqp.Rejected:
		return deadLetterOf(state.Error)
	case state.UndeliverableHere:
		s.Outcome = broker.Defer
		s.Properties, err = propertiesOf(state.Annotations)
	default: // modified, or settled with no outcome at all
		s.Outcome = broker.Abandon
		s.Properties, err = propertiesOf(state.Annotations)
	}
	return s, err
}

// deadLetterOf reads a rejection. The SDKs put the reason among the changed
// properties; for a plain AMQP client, the error itself is the reason.
func deadLetterOf(e *amqp.Error) (broker.Settlement, error) {
	s := broker.Settlement{Outcome: broker.DeadLetter}
	if e == nil {
		return s, nil
	}
	if e.Condition != deadLetterCondition {
		s.Reason, s.Description = string(e.Condition), e.Description
	}
	var err error
	s.Properties, err = propertiesOf(e.Info)
	return s, err
}

// propertiesOf reads changes to application properties, whose names may be
// strings or symbols. A dead letter's reason and description must be text or
// absent, since the Go SDK panics on anything else.
func propertiesOf(changes codec.Map) (map[string]any, error) {
	if len(changes) == 0 {
		return nil, nil
	}
	properties := make(map[string]any, len(changes))
	for _, entry := range changes {
		name, ok := codec.Text(entry.Key)
		if !ok {
			return nil, errArgument("A property's name is a %v. It must be a string.", codec.TypeOf(entry.Key))
		}
		if !isReason(name) {
			properties[name] = entry.Value
		} else if text, ok := codec.Text(entry.Value); ok {
			properties[name] = text
		} else if entry.Value != nil {
			return nil, errArgument("%s is a %v. It must be a string.", name, codec.TypeOf(entry.Value))
		}
	}
	return properties, nil
}
