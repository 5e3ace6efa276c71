package servicebus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/payload"
)

const (
	// senderCredit is how many transfers a link may have unconfirmed. It bounds no
	// memory: when a queue has no room, the connection stops reading.
	senderCredit = 4096

	// batchFormat marks a transfer whose data sections are each a whole message.
	batchFormat  = 0x80013700
	maxBatchSize = 1 << 20

	// largestMessage is the most that any entity can be set to allow.
	largestMessage = 100 << 20
)

// sender is a link on which the client sends to a queue. Transfers are
// submitted as they arrive, and each is confirmed by the queue's reply.
type sender struct {
	conn    *connection
	link    *amqp.Link
	port    command.Port
	maxSize uint64

	// A link that outlives its entity, or the size limit that the client was told,
	// is detached so that the client attaches again. That waits for the transfers
	// under way, which would otherwise be sent twice.
	unwatch     func() bool
	outdated    atomic.Bool
	unconfirmed atomic.Int64
}

func maxMessageSize(queue *actors.Queue) uint64 {
	return uint64(queue.Config().MaxMessageSizeInKilobytes) << 10
}

func (c *connection) attachSender(l *amqp.Link, target entity) error {
	if err := target.checkSendable(); err != nil {
		return err
	}
	terms := actors.TermsOf(target.Queue) // before the limit is read
	s := &sender{conn: c, link: l, port: actors.PortOf(target.Queue), maxSize: maxMessageSize(target.Queue)}
	l.Value, s.unwatch = s, context.AfterFunc(terms, s.outdate)
	if l.Accept(amqp.Reply{
		MaxMessageSize: s.maxSize,
		Properties:     codec.Map{{Key: codec.Symbol("com.microsoft:max-message-batch-size"), Value: min(s.maxSize, maxBatchSize)}},
	}) == nil {
		l.Grant(senderCredit)
	}
	return nil
}

func (s *sender) outdate() {
	if s.outdated.Store(true); s.unconfirmed.Load() == 0 {
		s.link.Detach(amqp.Errorf(amqp.DetachForced, "The entity was updated or deleted. Attach the link again."))
	}
}

func (s *sender) send(m amqp.Message) {
	id, settled := m.ID, m.Settled
	if s.outdated.Load() && !settled {
		return // the client sends it again on its next link
	}
	s.unconfirmed.Add(1)
	envelopes, err := s.open(m)
	if err == nil {
		_, err = s.port.Submit(s.conn.engine.Context(), &command.Send{Envelopes: envelopes}, func(r *command.Reply) {
			s.confirm(id, settled, r.Err)
		})
	}
	if err != nil {
		s.confirm(id, settled, err)
	}
}

func (s *sender) confirm(id amqp.DeliveryID, settled bool, err error) {
	answerTransfer(s.link, id, settled, err)
	if s.unconfirmed.Add(-1); s.outdated.Load() || errors.Is(err, broker.ErrEntityNotFound) {
		s.outdate()
	}
	s.link.Grant(1)
}

// answerTransfer accepts or rejects a transfer. One that came settled can be
// refused only by ending its link, which is better than dropping it in silence.
func answerTransfer(l *amqp.Link, id amqp.DeliveryID, settled bool, err error) {
	switch {
	case err != nil && settled:
		l.Detach(detachment(err, l.Address()))
	case err != nil:
		l.Settle(id, rejection(err, l.Address()))
	case !settled:
		l.Settle(id, amqp.State{Kind: amqp.Accepted})
	}
}

func checkTransfer(m amqp.Message, maxSize uint64) error {
	switch {
	case m.TxnID != nil:
		return errTransactions
	case m.Oversized:
		return amqp.Errorf(amqp.MessageSizeExceeded,
			"The received message (delivery-id:%d, size:%d bytes) exceeds the limit (%d bytes) currently allowed on the link.", m.ID, m.Size, maxSize)
	}
	return nil
}

// open returns the messages in a transfer.
func (s *sender) open(m amqp.Message) ([]payload.Envelope, error) {
	if err := checkTransfer(m, s.maxSize); err != nil {
		return nil, err
	}
	switch m.Format {
	case 0:
		envelope, err := s.conn.envelope(m.Payload)
		if err != nil {
			return nil, errUndecodable("The message", err)
		}
		return []payload.Envelope{envelope}, nil
	case batchFormat:
		return s.openBatch(m.Payload)
	}
	return nil, errNotImplemented("The message format %#x", m.Format)
}

func (s *sender) openBatch(batch []byte) ([]payload.Envelope, error) {
	sections, err := codec.SplitMessage(batch)
	if err != nil {
		return nil, errUndecodable("The batch", err)
	}
	var envelopes []payload.Envelope
	for kind, data := range sections.BodySections() {
		if kind != codec.SectionData {
			return nil, errUndecodable("The batch", errors.New("its body must be data sections, one for each message"))
		}
		// A copy, or one message that lingers would keep its whole batch in memory.
		envelope, err := s.conn.envelope(bytes.Clone(data))
		if err != nil {
			return nil, errUndecodable(fmt.Sprintf("Message %d of the batch", len(envelopes)+1), err)
		}
		envelopes = append(envelopes, envelope)
	}
	return envelopes, nil
}

// envelope takes ownership of an encoded message.
func (f *Front) envelope(data []byte) (payload.Envelope, error) {
	if len(data) == 0 {
		return payload.Envelope{}, errors.New("it has no sections")
	}
	e, err := payload.Parse(data)
	if !e.ScheduledAt.IsZero() {
		e.ScheduledAt = f.lead().fromWire(e.ScheduledAt)
	}
	return e, err
}
