package broker

import (
	"fmt"
	"math"
	"time"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// Outcome is how a receiver ends a delivery.
type Outcome uint8

const (
	// Complete removes the message.
	Complete Outcome = iota + 1
	// Abandon counts a failed delivery and gives the message back, ahead of later
	// ones, or dead-letters it if that was its last.
	Abandon
	// Defer sets the message aside, until it is asked for by its sequence number.
	Defer
	// DeadLetter moves the message to the dead-letter queue.
	DeadLetter
	// Release gives back a message that was never looked at. It counts no delivery.
	Release
)

func (o Outcome) String() string {
	if names := [...]string{"complete", "abandon", "defer", "dead-letter", "release"}; o >= Complete && o <= Release {
		return names[o-Complete]
	}
	return fmt.Sprintf("Outcome(%d)", uint8(o))
}

// Settlement is an outcome with its details.
type Settlement struct {
	Outcome Outcome

	// Delay, with Abandon, keeps the message from receivers for that long. It keeps
	// its sequence number, and the rest of its session waits with it.
	Delay time.Duration

	// Reason and Description, with DeadLetter, tell an operator why.
	Reason, Description string

	// Properties, with Abandon, Defer or DeadLetter, are set among the message's
	// application properties. All changes to one message may take 64 KB.
	Properties map[string]any
}

func (s *Settlement) validate() error {
	switch {
	case s.Outcome < Complete || s.Outcome > Release:
		return invalid("Outcome", "%v is unknown: use Complete, Abandon, Defer, DeadLetter or Release", s.Outcome)
	case s.Delay < 0:
		return invalid("Delay", "%v is negative: use zero for none", s.Delay)
	case s.Delay > 0 && s.Outcome != Abandon:
		return invalid("Delay", "it goes with Abandon, not with %v", s.Outcome)
	case s.Reason+s.Description != "" && s.Outcome != DeadLetter:
		return invalid("Reason", "a reason or description goes with DeadLetter, not with %v", s.Outcome)
	case len(s.Properties) > 0 && (s.Outcome == Complete || s.Outcome == Release):
		return invalid("Properties", "they go with Abandon, Defer or DeadLetter, not with %v", s.Outcome)
	}
	return nil
}

// Settle ends the delivery that has the lock token. If it fails for any reason
// but a lost lock, the message stays locked.
func (q *Queue) Settle(now time.Time, token LockToken, s Settlement) error {
	q.Tick(now)
	plan, err := q.planSettlement(token, s)
	if err == nil {
		plan.carryOut()
	}
	return err
}

// plannedSettlement is a settlement that cannot fail any more.
type plannedSettlement struct {
	Settlement
	queue   *Queue
	lock    *lock
	changes []byte
}

func (q *Queue) planSettlement(token LockToken, s Settlement) (p plannedSettlement, err error) {
	if err := s.validate(); err != nil {
		return p, err
	}
	l, err := q.findLock(token)
	switch {
	case err != nil:
		return p, err
	case s.Outcome == DeadLetter && q.holdsDeadLetters():
		return p, notAllowed("a dead letter cannot be dead-lettered again: complete or abandon it")
	case s.Delay > 0 && q.mustGet(l.seq).standing == deferred|locked:
		return p, notAllowed("a deferred message waits to be asked for, so it takes no delay: abandon it without one")
	}
	changes, err := s.changes(l)
	return plannedSettlement{s, q, l, changes}, err
}

func (p *plannedSettlement) carryOut() {
	q := p.queue
	m := q.unlock(p.lock)
	q.putChanges(q.sub, &m, p.changes)
	q.noteSettlement(p, &m)
	switch p.Outcome {
	case Complete:
		q.discard(&m)
	case Abandon:
		q.fail(&m, q.now, p.Delay) // a lock that expires takes the same path
	case Defer:
		q.countFailure(&m)
		q.move(&m, deferred)
		q.store(&m)
	case DeadLetter:
		q.deadLetter(&m, journal.ByReceiver)
	case Release:
		q.release(&m)
	}
}

// changes returns all of a message's changed properties after this settlement,
// or nil if it changes none.
func (s *Settlement) changes(l *lock) ([]byte, error) {
	changes, err := payload.AppendProperties(nil, s.Properties)
	if err != nil {
		return nil, invalid("Properties", "%v", err)
	}
	if changes = payload.Merge(changes, explain(s.Reason, s.Description)); changes == nil {
		return nil, nil
	}
	changes = payload.Merge(l.changes.Bytes(), changes)
	return changes, checkProperties("Properties", payload.Measure(changes))
}

// fail gives back an unlocked message whose delivery ended badly at the given time.
func (q *Queue) fail(m *message, at instant, delay time.Duration) {
	if q.countFailure(m); !q.holdsDeadLetters() {
		q.counters.Retried++
	}
	switch {
	case !q.holdsDeadLetters() && int(m.failures) >= q.config.MaxDeliveryCount && m.expires > at:
		q.deadLetter(m, journal.DeliveryLimit)
		return
	case delay > 0:
		m.due = at.add(delay)
		q.move(m, delayed)
	default:
		// One that has outlived its time to live is due at once, and expires next.
		q.release(m)
	}
	q.store(m)
}

func (q *Queue) countFailure(m *message) {
	if !q.holdsDeadLetters() && m.failures < math.MaxInt32 {
		m.failures++
	}
}

// release puts an unlocked message back where it was before its lock.
func (q *Queue) release(m *message) { q.move(m, m.standing&^locked) }

// Complete settles with [Complete].
func (q *Queue) Complete(now time.Time, token LockToken) error {
	return q.Settle(now, token, Settlement{Outcome: Complete})
}

// Abandon settles with [Abandon].
func (q *Queue) Abandon(now time.Time, token LockToken) error {
	return q.Settle(now, token, Settlement{Outcome: Abandon})
}

// Defer settles with [Defer].
func (q *Queue) Defer(now time.Time, token LockToken) error {
	return q.Settle(now, token, Settlement{Outcome: Defer})
}

// DeadLetter settles with [DeadLetter].
func (q *Queue) DeadLetter(now time.Time, token LockToken, reason, description string) error {
	return q.Settle(now, token, Settlement{Outcome: DeadLetter, Reason: reason, Description: description})
}
