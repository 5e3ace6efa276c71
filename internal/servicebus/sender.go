package servicebus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/dialect"
	"github.com/peeklock/peeklock/internal/faults"
	"github.com/peeklock/peeklock/internal/payload"
)

const (
	// senderCredit is how many transfers a link may have unconfirmed. It bounds no
	// memory: when a queue has no room, the connection stops reading.
	senderCredit = 4096

	// batchFormat marks a transfer whose data sections are each a whole message.
	batchFormat  = 0x80013700
	maxBatchSize = 1 << 20

	// maxBatchCount is the broker's limit, applied here before any envelope is built.
	maxBatchCount = 100_000

	// largestMessage is the most that any entity can be set to allow.
	largestMessage = 100 << 20

	// destinationKey makes a link send through its target to another entity (send-via).
	destinationKey codec.Symbol = "com.microsoft:transfer-destination-address"
)

// sender is a link on which the client sends to a queue. Transfers are
// submitted as they arrive, and each is confirmed by the queue's reply.
type sender struct {
	conn    *connection
	link    *amqp.Link
	to      entity
	via     *actors.Queue // nil unless it sends through another entity
	port    command.Port  // of via if there is one
	sink    dialect.Sink  // nil unless the entity is a guest's
	maxSize uint64
	used    atomic.Bool // see idler
	batch   sendBatch   // the reader's alone

	// A link that outlives its entity, or the size limit that the client was told,
	// is detached so that the client attaches again.
	unwatch []func() bool

	// Every detach waits for the transfers under way, which would otherwise be
	// stored and yet seem refused. send and retire each write one of these before
	// reading the other, so at least one sees that it has company.
	ending      atomic.Pointer[amqp.Error]
	unconfirmed atomic.Int64
}

func maxMessageSize(queue *actors.Queue) uint64 {
	return uint64(queue.Config().MaxMessageSizeInKilobytes) << 10
}

// attachViaSender returns what the link needs on its destination.
func (c *connection) attachViaSender(l *amqp.Link, via entity, destination any) (claim, error) {
	address, _ := codec.Text(destination)
	n, err := parseAddress(address)
	if err != nil || n.kind != entityNode {
		return claim{}, errArgument("The link's '%s' must be the address of a queue or a topic.", destinationKey)
	}
	need := claim{n.path, auth.Send}
	to, err := c.reach(n, need)
	if err == nil {
		err = to.checkDestination() // if it is disabled, its messages go to the transfer dead-letter queue
	}
	if err != nil {
		return need, translate(err, address)
	}
	return need, c.attachSender(l, via, to, codec.Map{{Key: destinationKey, Value: destination}})
}

// attachSender accepts a link to target, whose messages are for the entity to.
func (c *connection) attachSender(l *amqp.Link, target, to entity, properties codec.Map) error {
	err := target.checkSendable()
	if err == nil {
		err = c.joinCrossEntity(l, target)
	}
	if err != nil {
		return err
	}
	s := &sender{conn: c, link: l, to: to, port: c.portOf(target.Queue)}
	if !sameEntity(target.Queue, to.Queue) {
		s.via = target.Queue
	}
	s.accept(properties)
	return nil
}

func (s *sender) accept(properties codec.Map) {
	s.watch(s.to.Queue) // before its limit is read
	if s.via != nil {
		s.watch(s.via)
	}
	s.maxSize, s.link.Value = maxMessageSize(s.to.Queue), s
	properties = append(properties, codec.Entry{Key: codec.Symbol("com.microsoft:max-message-batch-size"), Value: min(s.maxSize, maxBatchSize)})
	if s.link.Accept(amqp.Reply{MaxMessageSize: s.maxSize, Properties: properties}) == nil {
		s.link.Grant(senderCredit)
	}
}

func (s *sender) watch(q *actors.Queue) {
	s.unwatch = append(s.unwatch, context.AfterFunc(actors.TermsOf(q), s.outdate))
}

func (s *sender) end() {
	for _, stop := range s.unwatch {
		stop()
	}
}

func (s *sender) outdate() {
	s.retire(amqp.Errorf(amqp.DetachForced, "The entity was updated or deleted. Attach the link again."))
}

// retire detaches the link once its transfers are answered. The first reason
// stands, but for a loss of access, which send must see.
func (s *sender) retire(why *amqp.Error) {
	if why.Condition == amqp.UnauthorizedAccess {
		s.ending.Store(why)
	} else {
		s.ending.CompareAndSwap(nil, why)
	}
	if s.unconfirmed.Load() == 0 {
		s.link.Detach(s.ending.Load())
	}
}

func (s *sender) send(m amqp.Message) {
	r := receiptFor(m)
	s.unconfirmed.Add(1)
	// The detach refuses a late transfer. One that came settled would not be sent
	// again, so it is still taken while the client has the right.
	if why := s.ending.Load(); why != nil && (!r.settled || why.Condition == amqp.UnauthorizedAccess) {
		s.conn.transactions.failPart(r.txnID, why, s.link.Address())
		s.finish()
		return
	}
	s.used.Store(true)
	if r.txnID != nil {
		s.confirm(r, s.sendInTransaction(m))
		return
	}
	if s.conn.faults.Armed() && s.strike(&r) {
		return
	}
	if err := s.gather(m, r); err != nil {
		s.confirm(r, err)
	}
}

// sendBatch is the transfers of one link that came in one read. They go to the
// queue as one command, and before any frame that could depend on them.
type sendBatch struct {
	cmd      *command.SendEach
	receipts []receipt // one for each transfer
	usual    int       // the length of the last batch
}

func (s *sender) gather(m amqp.Message, r receipt) error {
	b := &s.batch
	if s.sink != nil {
		return s.gatherForGuest(m, r)
	}
	if b.cmd == nil {
		b.cmd = &command.SendEach{Send: command.Send{Envelopes: make([]payload.Envelope, 0, b.usual)}, Counts: make([]int, 0, b.usual)}
		b.receipts = make([]receipt, 0, b.usual)
		s.conn.sending = append(s.conn.sending, s)
	}
	before := len(b.cmd.Envelopes)
	envelopes, err := s.open(b.cmd.Envelopes, m)
	if err == nil && s.via != nil {
		b.cmd.To, err = s.to.Name(), broker.CheckEnvelopes(s.to.Config(), envelopes[before:])
	}
	if err == nil {
		b.cmd.Envelopes, b.cmd.Counts, b.receipts = envelopes, append(b.cmd.Counts, len(envelopes)-before), append(b.receipts, r)
	}
	return err
}

func (s *sender) submitBatch() {
	cmd, receipts := command.Command(s.batch.cmd), s.batch.receipts
	if s.batch = (sendBatch{usual: len(receipts)}); len(receipts) == 0 {
		return
	}
	if s.sink != nil {
		cmd = s.sink.Take()
	}
	confirm := func(reply *command.Reply) {
		for i := range receipts {
			s.confirm(receipts[i], reply.ErrOf(i))
		}
	}
	if _, err := s.port.Submit(s.conn.engine.Context(), cmd, confirm); err != nil {
		confirm(&command.Reply{Err: err})
	}
}

func (s *sender) sendInTransaction(m amqp.Message) error {
	t, err := s.conn.transactions.enlist(m.TxnID)
	if err != nil {
		return err
	}
	envelopes, err := s.open(nil, m)
	if s.sink != nil {
		err = errNotImplemented("Sending to an event hub within a transaction")
	}
	if err == nil && s.via == nil {
		err = s.to.checkSendable()
	}
	if err == nil {
		err = broker.CheckEnvelopes(s.to.Config(), envelopes)
	}
	if err == nil {
		err = t.send(s.to.Queue, s.via, envelopes)
	}
	t.done(err, s.link.Address())
	return err
}

func (s *sender) confirm(r receipt, err error) {
	if r.struck != nil {
		s.confirmLate(r, err)
		return
	}
	if err != nil && r.settled {
		s.retire(detachment(err, s.link.Address()))
	} else {
		answerTransfer(s.link, r, err)
	}
	if errors.Is(err, broker.ErrEntityNotFound) {
		s.outdate()
	}
	s.finish()
}

// finish ends a transfer. A link that is ending gets no more credit, so its wait is bounded.
func (s *sender) finish() {
	left := s.unconfirmed.Add(-1)
	if why := s.ending.Load(); why == nil {
		s.link.Grant(1)
	} else if left == 0 {
		s.link.Detach(why)
	}
}

// receipt is what it takes to answer a transfer.
type receipt struct {
	id      amqp.DeliveryID
	settled bool
	txnID   []byte
	struck  *faults.Fault // if not nil, it withholds the answer
}

func receiptFor(m amqp.Message) receipt { return receipt{id: m.ID, settled: m.Settled, txnID: m.TxnID} }

// answerTransfer accepts or rejects a transfer. One that came settled can be
// refused only by ending its link, which is better than dropping it in silence.
func answerTransfer(l *amqp.Link, r receipt, err error) {
	switch {
	case err != nil && r.settled:
		l.Detach(detachment(err, l.Address()))
	case err != nil:
		l.Settle(r.id, rejection(err, l.Address()))
	case !r.settled:
		l.Settle(r.id, amqp.State{Kind: amqp.Accepted, TxnID: r.txnID})
	}
}

func checkSize(m amqp.Message, maxSize uint64) error {
	if m.Oversized {
		return amqp.Errorf(amqp.MessageSizeExceeded,
			"The received message (delivery-id:%d, size:%d bytes) exceeds the limit (%d bytes) currently allowed on the link.", m.ID, m.Size, maxSize)
	}
	return nil
}

// open appends the messages in a transfer.
func (s *sender) open(envelopes []payload.Envelope, m amqp.Message) ([]payload.Envelope, error) {
	if err := checkSize(m, s.maxSize); err != nil {
		return nil, err
	}
	switch m.Format {
	case 0:
		envelope, err := s.conn.envelope(m.Payload)
		if err != nil {
			return nil, errUndecodable("The message", err)
		}
		return append(envelopes, envelope), nil
	case batchFormat:
		return s.openBatch(envelopes, m.Payload)
	}
	return nil, errNotImplemented("The message format %#x", m.Format)
}

func (s *sender) openBatch(envelopes []payload.Envelope, batch []byte) ([]payload.Envelope, error) {
	sections, err := codec.SplitMessage(batch)
	if err != nil {
		return nil, errUndecodable("The batch", err)
	}
	count := 0
	for kind := range sections.BodySections() {
		if kind != codec.SectionData {
			return nil, errUndecodable("The batch", errors.New("its body must be data sections, one for each message"))
		}
		count++
	}
	if err := checkBatchCount(count); err != nil {
		return nil, err
	}
	before := len(envelopes)
	envelopes = slices.Grow(envelopes, count)
	for _, data := range sections.BodySections() {
		envelope, err := s.conn.envelope(data)
		if err != nil {
			return nil, errUndecodable(fmt.Sprintf("Message %d of the batch", len(envelopes)-before+1), err)
		}
		envelopes = append(envelopes, envelope)
	}
	return envelopes, nil
}

func checkBatchCount(n int) error {
	if n > maxBatchCount {
		return amqp.Errorf(amqp.MessageSizeExceeded, "A batch of %d messages is over the limit of %d. Split it.", n, maxBatchCount)
	}
	return nil
}

// envelope copies an encoded message.
func (f *Front) envelope(data []byte) (payload.Envelope, error) {
	if len(data) == 0 {
		return payload.Envelope{}, errors.New("it has no sections")
	}
	e, err := payload.ParseCopy(data)
	if !e.ScheduledAt.IsZero() {
		e.ScheduledAt = f.lead().fromWire(e.ScheduledAt)
	}
	return e, err
}
