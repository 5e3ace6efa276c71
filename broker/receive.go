package broker

import (
	"fmt"
	"time"

	"github.com/peeklock/peeklock/internal/journal"
)

// ReceiveMode says what a receive does to the message.
type ReceiveMode uint8

const (
	// PeekLock hides the message until it is settled or its lock expires, so a
	// receiver that crashes loses nothing: at least once.
	PeekLock ReceiveMode = iota
	// ReceiveAndDelete removes the message as it is handed out: at most once.
	ReceiveAndDelete
)

// Receiver says who is asking for messages. The zero value peek-locks, and holds no session.
type Receiver struct {
	Mode ReceiveMode

	// Session is the token of an accepted session, to receive from it alone.
	//
	// Without one, a receiver on a queue with sessions borrows the session of the
	// message that it gets, until that message is settled or its lock expires.
	// Service Bus refuses such receivers, and so does our AMQP front.
	Session LockToken
}

// Receive hands out the first message that is ready, or returns [ErrNoMessage].
func (q *Queue) Receive(now time.Time, r Receiver) (Delivery, error) {
	q.Tick(now)
	holder, err := q.check(r)
	if err != nil {
		return Delivery{}, err
	}
	seq, ok := q.next(holder)
	if !ok {
		return Delivery{}, ErrNoMessage
	}
	m := q.mustGet(seq)
	return q.handOut(&m, r.Mode, holder), nil
}

// check returns the receiver's session lock, which is nil if it claims none.
func (q *Queue) check(r Receiver) (*sessionLock, error) {
	if r.Mode > ReceiveAndDelete {
		return nil, invalid("Mode", "%d is unknown: use PeekLock or ReceiveAndDelete", r.Mode)
	}
	if err := q.checkReceivable(); err != nil {
		return nil, err
	}
	if r.Session == (LockToken{}) {
		return nil, nil
	}
	return q.sessionLock(r.Session)
}

// checkReceivable also counts as a use of the queue.
func (q *Queue) checkReceivable() error {
	switch {
	case q.isTopic():
		return notAllowed("nothing can be received from a topic: receive from one of its subscriptions")
	case q.config.ForwardTo != "" && !q.holdsDeadLetters():
		return notAllowed("Cannot create a message receiver on an entity with auto-forwarding enabled. Receive from " + q.config.ForwardTo)
	}
	return q.checkReadable()
}

func (q *Queue) checkReadable() error {
	if q.config.ReceiveDisabled {
		return fmt.Errorf("%w: receiving is switched off: clear ReceiveDisabled", ErrEntityDisabled)
	}
	q.use()
	return nil
}

// next returns the lowest number that the receiver may have. Ordering by number
// is all it takes for a message that comes back to go ahead of later ones.
func (q *Queue) next(holder *sessionLock) (SequenceNumber, bool) {
	switch {
	case holder != nil:
		return holder.session.next()
	case q.sessions == nil:
		return q.line.first()
	case q.sessions.free.Len() > 0:
		return q.sessions.free.Min().next()
	}
	return 0, false
}

func (q *Queue) handOut(m *message, mode ReceiveMode, holder *sessionLock) Delivery {
	d := q.describe(m, true)
	if !q.holdsDeadLetters() {
		q.counters.Delivered++
	}
	if mode == ReceiveAndDelete {
		q.noteCompletion(m)
		q.discard(m)
		return d
	}
	l := q.lock(m, holder)
	l.changes = d.changes
	d.LockToken, d.LockedUntil = l.token, l.expiry().time()
	return d
}

// putBack undoes a receive-and-delete, from the content that went out with it.
func (q *Queue) putBack(d *Delivery) {
	m := message{d.SequenceNumber, row{
		size: uint32(d.Size), enqueued: instantOf(d.EnqueuedTime), expires: never, failures: d.failures, cause: d.cause,
	}}
	if !d.ExpiresAt.IsZero() {
		m.expires = instantOf(d.ExpiresAt)
	}
	if d.State == StateDeferred {
		m.standing = deferred
	}
	q.adopt(&m, d.session, d.body.Bytes(), d.changes.Bytes())
}

// adopt stores a message that is for this queue alone, with a body of its own.
func (q *Queue) adopt(m *message, session SessionID, body, changes []byte) {
	if m.body = m.seq; q.family != q.root { // other copies may still have the old body, or may not
		m.body = q.root.nextSequenceNumber()
	}
	if q.sessions != nil {
		m.session = q.sessions.named(session).number
	}
	q.putBody(m, body, 1)
	q.putChanges(q.sub, m, changes)
	q.enter(m)
	q.store(m)
}

// ReceiveDeferred hands out deferred messages by number, all or none.
func (q *Queue) ReceiveDeferred(now time.Time, r Receiver, numbers ...SequenceNumber) ([]Delivery, error) {
	q.Tick(now)
	holder, err := q.check(r)
	if err != nil {
		return nil, err
	}
	found, err := q.lookUp(numbers, deferred.is, "unlocked deferred message")
	if err != nil {
		return nil, err
	}
	size := 0
	for i := range found {
		size += int(found[i].size)
		switch s := q.sessionOf(&found[i]); {
		case holder != nil && s != holder.session:
			return nil, fmt.Errorf("%w: message %d is in another session", ErrMessageNotFound, found[i].seq)
		case holder == nil && s != nil && s.taken():
			return nil, s.errTaken()
		}
	}
	if size > maxBatchSize {
		return nil, tooLarge("SequenceNumbers", "their messages are %d bytes, over the limit of %d: ask for fewer at a time", size, maxBatchSize)
	}
	deliveries := make([]Delivery, len(found))
	for i := range found {
		deliveries[i] = q.handOut(&found[i], r.Mode, holder)
	}
	return deliveries, nil
}

// describe returns what a receiver or a peeker is told of a message.
func (q *Queue) describe(m *message, delivering bool) Delivery {
	d := q.outline(m, delivering)
	d.body, d.changes = q.contentOf(q.sub, m)
	return d
}

// outline is describe without the content.
func (q *Queue) outline(m *message, delivering bool) Delivery {
	d := Delivery{
		DeliveryInfo: DeliveryInfo{
			SequenceNumber: m.seq, DeliveryCount: int(m.failures), Size: int(m.size),
			EnqueuedTime: m.enqueued.time(), ExpiresAt: m.expires.time(),
		},
		failures: m.failures,
		cause:    m.cause,
	}
	if s := q.sessionOf(m); s != nil {
		d.session = s.id
	}
	if q.family != q.root {
		d.EnqueuedSequenceNumber = m.body
	}
	// The failures are all of its deliveries but one that is under way, or the
	// one that its receiver ended by dead-lettering it.
	if m.cause == journal.ByReceiver || m.cause == journal.Alive && (delivering || m.standing&locked != 0) {
		d.DeliveryCount++
	}
	switch m.standing &^ locked {
	case deferred:
		d.State = StateDeferred
	case scheduled:
		d.State = StateScheduled
	}
	return d
}
