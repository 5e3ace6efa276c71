package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// A transaction is settlements, session states, cancellations and sends that
// happen together or not at all. Until it commits, the entity knows nothing of it: its sends are
// invisible, and its messages are simply locked. So a rollback is no work, and
// a commit is one command. That checks every part first, and then carries out
// all of them, which can no longer fail.
//
// It stays within one entity. A send to another goes through the outbox.

// MaxTransactionSize is how many messages one transaction may settle, cancel and send in all.
const MaxTransactionSize = 100

type transaction struct {
	queue       *Queue // the entity's root
	settlements []plannedSettlement
	states      []plannedState
	cancels     []SequenceNumber
	sends       []payload.Envelope
	via         []viaSend
	settled     map[*lock]bool

	writes    []journal.Write // these two only on a depot
	clearings []clearing
}

type viaSend struct {
	target    string
	envelopes []payload.Envelope
}

// Settle adds a settlement of a message of the queue, which is of the same entity.
func (t *transaction) Settle(q *Queue, token LockToken, s Settlement) error {
	plan, err := q.planSettlement(token, s)
	if err != nil {
		return err
	}
	if t.settled[plan.lock] {
		return notAllowed("a transaction cannot settle one message twice")
	}
	if t.settled == nil {
		t.settled = map[*lock]bool{}
	}
	t.settled[plan.lock], t.settlements = true, append(t.settlements, plan)
	return q.checkTransactionSize(len(t.settlements))
}

// SetSessionState adds a change to the state of a session of the queue. The last for a session counts.
func (t *transaction) SetSessionState(q *Queue, token LockToken, state []byte) error {
	plan, err := q.planState(token, state)
	if err != nil {
		return err
	}
	t.states = append(slices.DeleteFunc(t.states, func(old plannedState) bool { return old.session == plan.session }), plan)
	return q.checkTransactionSize(len(t.states))
}

// CancelScheduled adds the deletion of scheduled messages.
func (t *transaction) CancelScheduled(numbers []SequenceNumber) {
	t.cancels = append(t.cancels, numbers...)
}

// Send adds messages for the named entity, or for this one if the name is empty.
func (t *transaction) Send(target string, envelopes []payload.Envelope) {
	if target == "" {
		t.sends = append(t.sends, envelopes...)
	} else {
		t.via = append(t.via, viaSend{target, envelopes})
	}
}

// Check returns the error that Commit would.
func (t *transaction) Check() error {
	q, count, viaSize := t.queue, len(t.settlements)+len(t.cancels)+len(t.sends), 0
	toDepots := true
	for _, send := range t.via {
		count, viaSize = count+len(send.envelopes), viaSize+sizeOf(send.envelopes)
		toDepots = toDepots && strings.HasPrefix(send.target, journal.DepotMark)
	}
	if err := q.checkTransactionSize(count); err != nil {
		return err
	}
	if _, err := q.lookUp(t.cancels, scheduled.is, "scheduled message"); err != nil {
		return err
	}
	if err := cmp.Or(q.checkVia(viaSize, toDepots), q.checkRoom(-t.freed(), 0)); err != nil || len(t.sends) == 0 {
		return err
	}
	return cmp.Or(q.config.checkOnePartition(t.sends, "transaction"), q.checkSend(t.sends, t.freed()))
}

// freed returns the size of the messages whose last copies it completes, less the growth of its states.
func (t *transaction) freed() (size int) {
	for i := range t.states {
		size -= t.states[i].growth()
	}
	for _, s := range t.settlements {
		if m := s.queue.mustGet(s.lock.seq); s.Outcome == Complete && s.queue.extraCopies[m.body] == 0 {
			size += int(m.size)
		}
	}
	return size
}

// Commit returns the receipts of the messages sent to this entity.
func (t *transaction) Commit() ([]Receipt, error) {
	if err := t.Check(); err != nil {
		return nil, err
	}
	q := t.queue
	canceled, _ := q.lookUp(t.cancels, scheduled.is, "")
	for i := range canceled {
		q.discard(&canceled[i])
	}
	for i := range t.settlements {
		t.settlements[i].carryOut()
	}
	for i := range t.states {
		t.states[i].carryOut()
	}
	for _, c := range t.clearings {
		c.carryOut()
	}
	q.write(t.writes)
	for _, send := range t.via {
		q.sendVia(send.target, send.envelopes)
	}
	return q.take(t.sends), nil
}

func (e *entity) checkTransactionSize(n int) error {
	if n > MaxTransactionSize && e.depot == nil {
		return fmt.Errorf("%w: Cannot send more than %d messages in a single transaction. Split it", ErrQuotaExceeded, MaxTransactionSize)
	}
	return nil
}

// reservations are sequence numbers promised to messages that a transaction
// schedules: their sender is told the numbers before it commits.
type reservations struct {
	open  map[SequenceNumber]bool
	order []reservation // oldest first
}

type reservation struct {
	seq   SequenceNumber
	until instant
}

// reservationTime outlasts any transaction. A message that comes later still gets in, under a new number.
const reservationTime = 5 * time.Minute

func (f *family) reserve(count int) ([]Receipt, error) {
	if err := f.checkTransactionSize(count); err != nil {
		return nil, err
	}
	r := &f.reservations
	for len(r.order) > 0 && (r.order[0].until <= f.now || len(r.order) > maxBatchCount) {
		delete(r.open, r.order[0].seq)
		r.order = r.order[1:]
	}
	if r.open == nil {
		r.open = map[SequenceNumber]bool{}
	}
	receipts := make([]Receipt, count)
	for i := range receipts {
		seq := f.nextSequenceNumber()
		r.open[seq], r.order = true, append(r.order, reservation{seq, f.now.add(reservationTime)})
		receipts[i].SequenceNumber = seq
	}
	return receipts, nil
}

func (r *reservations) redeem(seq SequenceNumber) bool {
	open := r.open[seq]
	delete(r.open, seq)
	return open
}
