package broker

import (
	"fmt"
	"time"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/shipment"
)

// This file is the side of an entity that faces its actor and the protocol
// fronts. It deals in internal types, and so is of no use outside this module.

// Host is a queue or a topic whose changes go to a journal, and whose content
// may be on disk. It is for Peeklock's own packages, and outside the
// compatibility promise.
//
// Its methods that take no time act as of the last [Host.TickOnce], which must
// have returned false.
type Host struct{ e *entity }

// NewHost rebuilds an entity from its description, and the records that replay gives it.
func NewHost(now time.Time, record journal.Entity, j *journal.Journal, replay func(journal.Restorer) error) (Host, error) {
	e, err := newEntity(record, j)
	if err != nil {
		return Host{}, err
	}
	e.hosted = true
	e.setTime(now)
	r := &restorer{entity: e, bodies: map[SequenceNumber]uint64{}}
	if err := replay(r); err != nil {
		return Host{}, err
	}
	r.finish()
	return Host{e}, nil
}

// Record returns the entity's description, with the defaults filled in.
func (h Host) Record() journal.Entity { return h.e.entityRecord() }

var errSubscriptionGone = fmt.Errorf("%w: the subscription was deleted", ErrEntityNotFound)

// Queue returns the queue at a place. The zero place is always there.
func (h Host) Queue(place journal.Place) (*Queue, error) {
	f := h.e.familyOf(place.Sub)
	if f == nil || f.deleted {
		return nil, errSubscriptionGone
	}
	return f.parts()[place.Part], nil
}

// TickOnce is [Queue.Tick] for one deadline, and reports whether there was any.
// When a million fall together, the actor can then commit them in parts.
func (h Host) TickOnce(now time.Time) bool {
	h.e.setTime(now)
	return h.e.act()
}

// NextDeadline is [Queue.NextDeadline].
func (h Host) NextDeadline() (time.Time, bool) { return h.e.root.main.NextDeadline() }

// Reading reports that something has come due whose content must first be read.
// No command may run until it has, or it would overtake that.
func (h Host) Reading() bool { return h.e.topic != nil && len(h.e.topic.publishing) > 0 }

// Idle reports that the entity has gone unused for its AutoDeleteOnIdle.
func (h Host) Idle() bool { return h.e.idle }

// Send is [Queue.Send] for messages that are encoded already. With a target,
// they are for that entity, and get no receipts.
func (h Host) Send(now time.Time, q *Queue, target string, envelopes []payload.Envelope) ([]Receipt, error) {
	if target == "" {
		return q.send(now, envelopes)
	}
	err := q.checkVia(sizeOf(envelopes), false)
	if err == nil {
		q.sendVia(target, envelopes)
	}
	return nil, err
}

// SessionState is [Queue.SessionState] for a state that may have to be read.
func (h Host) SessionState(now time.Time, q *Queue, token LockToken) (journal.Blob, error) {
	return q.sessionState(now, token)
}

// CheckReceiver returns the error that any receive by r would, if there is one.
func (h Host) CheckReceiver(q *Queue, r Receiver) error {
	_, err := q.check(r)
	return err
}

// ServeAs says who takes the locks that follow, for an operator to see.
func (h Host) ServeAs(who string) { h.e.caller = who }

// Ready returns how many of a queue's messages wait for a receiver.
func (h Host) Ready(q *Queue) int { return q.counts.Active }

// Listen says that one more receiver (+1), or one fewer (-1), waits on a queue.
func (h Host) Listen(q *Queue, delta int) {
	q.listeners += delta
	q.use()
	q.noteIfUnheard()
}

// TakeBack undoes a hand-out that its receiver has not heard of, and reports
// whether it could. Unlike a release or a close, it acts on no deadline.
func (h Host) TakeBack(q *Queue, session *SessionLock, deliveries []Delivery) bool {
	if session != nil {
		if l, err := q.sessionLock(session.Token); err == nil { // or else it has freed itself
			q.releaseSession(l)
		}
		return true
	}
	// A receive-and-delete cannot be undone, nor can the delivery that an expired lock has counted.
	for i := range deliveries {
		if q.locks[deliveries[i].LockToken] == nil {
			return false
		}
	}
	for i := range deliveries {
		m := q.unlock(q.locks[deliveries[i].LockToken])
		q.release(&m)
	}
	return len(deliveries) > 0
}

// PutBack stores again messages that q has handed out with ReceiveAndDelete.
func (h Host) PutBack(q *Queue, deliveries []Delivery) {
	for i := range deliveries {
		q.putBack(&deliveries[i])
	}
}

// Begin starts a transaction, which must be done with before anything else is.
func (h Host) Begin() *transaction { return &transaction{queue: h.e.root.main} } //nolint:revive // its methods need no name outside

// Reserve promises sequence numbers to messages that a transaction will schedule.
func (h Host) Reserve(count int) ([]Receipt, error) { return h.e.root.reserve(count) }

// NextShipment returns transfers to carry to their target, or nil. The host
// owes each a [Host.CloseShipment], and may carry it once its step is stored.
func (h Host) NextShipment() *shipment.Shipment { return h.e.nextShipment() }

// CloseShipment takes the target's verdict, which is empty if there was none.
func (h Host) CloseShipment(target string, v shipment.Verdict) { h.e.closeShipment(target, v) }

// Arrive takes another entity's shipment.
func (h Host) Arrive(now time.Time, source journal.EntityID, arrivals []shipment.Arrival) shipment.Verdict {
	return h.e.root.main.arrive(now, source, arrivals)
}

// Update gives q, which may be a topic's or a subscription, new settings. A nil
// profile keeps the one that it has.
func (h Host) Update(q *Queue, settings journal.Subscription, profile *journal.Profile) error {
	return q.update(settings, profile)
}

// Usage is what management reports of an entity besides its [Stats].
func (h Host) Usage(q *Queue) journal.Usage {
	usage := journal.Usage{LastUsed: q.lastUsed.time()}
	if !q.isTopic() {
		return usage
	}
	usage.Subscriptions = len(q.topic.byName)
	for _, f := range q.topic.byName {
		for _, r := range f.rules {
			if r.record.SQL != nil {
				usage.SQLFilters++
			} else {
				usage.CorrelationFilters++
			}
		}
	}
	return usage
}

// CreateSubscription adds a subscription with its rules, or with the default one if there are none.
func (h Host) CreateSubscription(record journal.Subscription, rules []Rule) error {
	return h.e.createSubscription(record, rules)
}

var errNoSubscription = notAllowed("only a subscription has rules, or can be deleted from its topic")

// DeleteSubscription removes a subscription with its messages.
func (h Host) DeleteSubscription(q *Queue) error {
	if q.family == q.root {
		return errNoSubscription
	}
	q.deleteSubscription()
	return nil
}

// ChangeRules removes some of a subscription's rules and adds others, all or none.
func (h Host) ChangeRules(q *Queue, remove []string, add []Rule) error {
	if q.family == q.root {
		return errNoSubscription
	}
	return q.changeRules(remove, add)
}

// Rules returns up to limit of a subscription's rules in name order, after the first skip.
func (h Host) Rules(q *Queue, skip, limit int) ([]Rule, error) {
	if q.family == q.root {
		return nil, errNoSubscription
	}
	var rules []Rule
	for i, r := range q.sortedRules() {
		if i >= skip && len(rules) < limit {
			rules = append(rules, ruleOf(&r.record))
		}
	}
	return rules, nil
}

// notice is something that the host must hear of, so that it need not poll
// thousands of queues and sessions. One of its fields is set.
type notice struct {
	queue     *Queue         // it has listeners, and may have something for them
	session   *sessionLock   // it has ended, or may have a message to deliver
	described *family        // it is new, changed or deleted
	unheard   *Queue         // it has a message to deliver, and no listener
	written   []journal.Span // these keyed records have changed
}

type watcher interface {
	Stirred(place journal.Place)
	SessionStirred(token LockToken)
	Described(journal.Subscription)
	Unheard(path string, part journal.Part)
	Written(journal.Revision, []journal.Span)
}

// Report tells w what has happened since the last time.
func (h Host) Report(w watcher) {
	for _, n := range h.e.notices {
		switch {
		case n.queue != nil:
			n.queue.stirred = false
			w.Stirred(journal.Place{Sub: n.queue.sub, Part: n.queue.part})
		case n.session != nil:
			n.session.stirred = false
			w.SessionStirred(n.session.token)
		case n.unheard != nil:
			n.unheard.unheard = false
			w.Unheard(n.unheard.path, n.unheard.part)
		case n.written != nil:
			w.Written(h.Revision(), n.written)
		default:
			w.Described(n.described.record())
		}
	}
	clear(h.e.notices)
	h.e.notices = h.e.notices[:0]
}

// NoteUnheard has the next report name every queue that holds a message and has no receiver.
func (h Host) NoteUnheard() {
	for f := range h.e.families {
		for _, q := range f.parts() {
			if q != nil {
				q.noteIfUnheard()
			}
		}
	}
}

func (e *entity) notify(n notice) {
	if e.hosted {
		e.notices = append(e.notices, n)
	}
}

func (q *Queue) stir() {
	if q.listeners > 0 && !q.stirred {
		q.stirred = true
		q.notify(notice{queue: q})
	}
}

func (q *Queue) noteIfUnheard() {
	if q.listeners == 0 && q.counts.Active > 0 && !q.unheard && q.depot == nil && !q.isTopic() {
		q.unheard = true
		q.notify(notice{unheard: q})
	}
}

func (e *entity) stirSession(l *sessionLock) {
	if !l.stirred {
		l.stirred = true
		e.notify(notice{session: l})
	}
}

// Envelopes encodes messages for [Host.Send], which spares the actor that work.
// Like Host, it is for Peeklock's own packages.
func Envelopes(messages []Message) ([]payload.Envelope, error) {
	envelopes := make([]payload.Envelope, len(messages))
	for i := range messages {
		var err error
		if envelopes[i], err = messages[i].envelope(); err != nil {
			return nil, inBatch(i, len(messages), err)
		}
	}
	return envelopes, nil
}

// CheckEnvelopes returns the error for messages that an entity with the config
// would never take. Like [Host], it is for Peeklock's own packages.
func CheckEnvelopes(config QueueConfig, envelopes []payload.Envelope) error {
	return config.checkBatch(envelopes)
}

// ContentOf returns a delivery's content without decoding it. Like [Host], it
// is for Peeklock's own packages.
func ContentOf(d *Delivery) payload.Content {
	return payload.Content{
		Data:     d.body.Bytes(),
		Changes:  payload.Merge(d.changes.Bytes(), explanation(d.cause, d.failures)),
		Failures: d.failures,
	}
}
