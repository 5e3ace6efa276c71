package broker

import (
	"errors"
	"strings"

	"github.com/peeklock/peeklock/internal/journal"
)

// restorer rebuilds an entity from its records. It writes nothing to the journal.
type restorer struct {
	*entity
	bodies map[SequenceNumber]uint64 // of a topic: those seen so far, as bits by page
}

var errMisplaced = errors.New("it belongs to no queue that could hold it")

func (r *restorer) Subscription(record journal.Subscription) error {
	if r.topic == nil || record.Sub == 0 {
		return errMisplaced
	}
	r.addSubscription(record)
	return nil
}

func (r *restorer) Rule(sub journal.Sub, record journal.Rule) error {
	f := r.familyOf(sub)
	if f == nil || f == r.root {
		return errMisplaced
	}
	compiled, err := compile(record)
	if err == nil {
		f.keepRule(strings.ToLower(record.Name), compiled)
	}
	return err
}

func (r *restorer) Counter(c journal.Counter) error {
	switch f := r.familyOf(c.Sub); {
	case f != nil:
		f.lastSeq = c
	case c.Sub == journal.TransferCounter:
		r.outbox.last = c
	case c.Sub == journal.SubscriptionCounter && r.topic != nil:
		r.topic.lastSub = c
	default:
		return errMisplaced
	}
	return nil
}

func (r *restorer) Message(h journal.Header) error {
	f := r.familyOf(h.Sub)
	if f == nil {
		return errMisplaced
	}
	q, m := f.parts()[h.Part], messageOf(&h)
	if h.HasSession != (q.sessions != nil) {
		return errMisplaced
	}
	if h.HasSession {
		m.session = q.sessions.named(SessionID(h.Session)).number
	}
	r.countBody(&m)
	q.enter(&m)
	return nil
}

func (r *restorer) Transfer(t journal.Transfer) error {
	r.countBody(&r.queueTransfer(&t).message)
	return nil
}

// countBody works out how many copies each body has, which is not stored.
func (r *restorer) countBody(m *message) {
	if r.topic != nil {
		page, bit := m.body/64, uint64(1)<<(m.body%64)
		if r.bodies[page]&bit != 0 {
			r.share(m.body, 1)
			return
		}
		r.bodies[page] |= bit
	}
	r.size += int64(m.size)
}

func (r *restorer) Mark(source journal.EntityID, number int64) error {
	r.outbox.setMark(source, number)
	return nil
}

func (r *restorer) Sighting(s journal.Sighting) error {
	r.history.add(s)
	return nil
}

func (r *restorer) SessionState(sub journal.Sub, id string, size int, updated int64) error {
	f := r.familyOf(sub)
	if f == nil || f.main.sessions == nil {
		return errMisplaced
	}
	s := f.main.sessions.named(SessionID(id))
	f.main.setStateSize(s, size)
	s.stateSet = instant(updated)
	return nil
}

// finish takes up what was under way.
func (r *restorer) finish() {
	r.root.start()
	if r.topic == nil {
		return
	}
	for _, f := range r.topic.bySub { // the order decides nothing
		if f.deleted {
			f.beginPurge()
		} else {
			f.start()
		}
	}
}
