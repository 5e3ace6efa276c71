package broker

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/shipment"
)

// Two entities have two owners and no commit in common, and yet a message must
// pass between them exactly once. So the source first commits it as a numbered
// transfer, and offers it until the target has answered. The target commits,
// with the messages that it takes, the highest number that it has had from that
// source. Whoever crashes and whenever, an offer made again is recognised.
//
// The target takes nothing after a message that it refuses, and is offered
// nothing more until the source has stored that refusal. Otherwise the refused
// message would fall below the mark, and pass for taken.

const (
	maxHops      = 4
	viaAllowance = maxBatchSize // bytes by which they may overfill an entity

	maxShipmentCount = 256
	maxShipmentSize  = 1 << 20
)

type outbox struct {
	last   journal.Counter
	routes map[string]*route // by target; none is empty
	ready  []*route          // those with no shipment under way
	marks  map[journal.EntityID]int64
}

// route is the transfers to one target, oldest first.
type route struct {
	target  string
	waiting []transfer
}

type transfer struct {
	message
	number   int64
	reserved int64 // not stored: reservations do not outlive a run
	source   string
	sub      journal.Sub
	kind     journal.TransferKind
}

func (q *Queue) forwarding() bool {
	return q.config.ForwardTo != "" && q.part == journal.Main && !q.config.ReceiveDisabled && !q.line.empty()
}

func (q *Queue) forwardOne() bool {
	if !q.forwarding() {
		return false
	}
	seq, _ := q.line.first()
	m := q.mustGet(seq)
	q.leave(&m)
	q.counters.Forwarded++
	q.ship(&m, journal.Forwarded, q.config.ForwardTo)
	return true
}

// checkVia lets messages for other entities pass through a full one, so that it
// can be drained by transactions. They do count, should they pile up.
// What a workflow takes from it is no client's send, and passes while sending is switched off.
func (q *Queue) checkVia(size int, toDepots bool) error {
	switch {
	case size == 0:
		return nil
	case toDepots:
		return q.checkRoom(size, viaAllowance)
	}
	return cmp.Or(q.checkSend(nil, 0), q.checkRoom(size, viaAllowance))
}

// sendVia takes messages for another entity.
func (q *Queue) sendVia(target string, envelopes []payload.Envelope) {
	q.use()
	for _, e := range envelopes {
		reserved := e.Reserved
		e.Reserved = 0 // it is a number of the target's
		m := q.newMessage(&e)
		q.putBody(&m, e.Data, 1)
		q.ship(&m, journal.SentVia, target).reserved = reserved
	}
}

// ship puts a message that is in no queue on its way.
func (f *family) ship(m *message, kind journal.TransferKind, target string) *transfer {
	m.standing &^= locked
	record := journal.Transfer{
		Number: f.journal.Next(&f.outbox.last), Kind: kind, Target: strings.ToLower(target), Source: f.path,
		Header: m.header(journal.Place{Sub: f.sub}),
	}
	f.timelines.forget(m.seq)
	f.journal.DeleteHeader(f.sub, int64(m.seq))
	f.journal.PutTransfer(&record)
	return f.queueTransfer(&record)
}

func (e *entity) queueTransfer(record *journal.Transfer) *transfer {
	o := &e.outbox
	r := o.routes[record.Target]
	if r == nil {
		if o.routes == nil {
			o.routes = map[string]*route{}
		}
		r = &route{target: record.Target}
		o.routes[r.target], o.ready = r, append(o.ready, r)
	}
	if f := e.familyOf(record.Sub); f != nil {
		f.transfers++
	}
	r.waiting = append(r.waiting, transfer{message: messageOf(&record.Header), number: record.Number, source: record.Source, sub: record.Sub, kind: record.Kind})
	return &r.waiting[len(r.waiting)-1]
}

// nextShipment returns nil if every route has a shipment under way.
func (e *entity) nextShipment() *shipment.Shipment {
	o := &e.outbox
	if len(o.ready) == 0 {
		return nil
	}
	r := o.ready[0]
	o.ready = deleteAt(o.ready, 0)
	s := &shipment.Shipment{Target: r.target}
	for i, size := 0, 0; i < min(len(r.waiting), maxShipmentCount) && size < maxShipmentSize; i++ {
		t := &r.waiting[i]
		p := shipment.Parcel{Number: t.number, Size: int(t.size), SequenceNumber: int64(t.body), Reserved: t.reserved, Source: t.source}
		p.Body, p.Changes = e.contentOf(t.sub, &t.message)
		if t.kind == journal.ForwardedDeadLetter {
			p.Explanation, p.DeadLetterSource = explanation(t.cause, t.failures), t.source
		} else if p.TimeToLive = t.life(); t.standing == scheduled {
			p.ScheduledAt = t.enqueued.time()
		}
		s.Parcels, size = append(s.Parcels, p), size+p.Size
	}
	return s
}

// closeShipment takes the target's verdict. What it does not cover is shipped again.
func (e *entity) closeShipment(target string, v shipment.Verdict) {
	o := &e.outbox
	r := o.routes[target]
	answered := v.Taken + len(v.Refused)
	for i := range answered {
		t := &r.waiting[i]
		e.journal.DeleteTransfer(t.number)
		f := e.familyOf(t.sub)
		if f != nil {
			f.transfers--
		}
		if i < v.Taken || f == nil || f.deleted {
			e.dropContent(t.sub, &t.message)
		} else {
			f.takeBack(t, v.Refused[i-v.Taken])
		}
	}
	if r.waiting = r.waiting[answered:]; len(r.waiting) > 0 {
		o.ready = append(o.ready, r)
	} else {
		delete(o.routes, target)
	}
}

// takeBack dead-letters a refused message for good. It is not forwarded as a
// dead letter, or a loop of such forwards would never end.
func (f *family) takeBack(t *transfer, cause journal.Cause) {
	to := f.dead
	if t.kind == journal.SentVia {
		to = f.transferDead
	}
	if t.kind != journal.ForwardedDeadLetter { // which keeps the reason that it has
		t.cause = cause
		f.noteBurial(&t.message)
	}
	to.lodge(&t.message)
}

// arrive is the target's side of a shipment.
func (q *Queue) arrive(now time.Time, source journal.EntityID, arrivals []shipment.Arrival) (v shipment.Verdict) {
	q.Tick(now)
	o := &q.outbox
	mark := o.marks[source]
	for i := range arrivals {
		a := &arrivals[i]
		if a.Number <= mark {
			v.Taken++
			continue
		}
		if cause := q.refusal(a); cause != journal.Alive {
			v.Refused = append(v.Refused, cause)
			continue
		}
		if len(v.Refused) > 0 {
			break
		}
		q.take([]payload.Envelope{a.Envelope})
		mark, v.Taken = a.Number, v.Taken+1
	}
	if mark != o.marks[source] {
		o.setMark(source, mark)
		q.journal.PutMark(source, mark)
	}
	return v
}

func (o *outbox) setMark(source journal.EntityID, number int64) {
	if o.marks == nil {
		o.marks = map[journal.EntityID]int64{}
	}
	o.marks[source] = number
}

func (q *Queue) refusal(a *shipment.Arrival) journal.Cause {
	switch err := q.checkSend([]payload.Envelope{a.Envelope}, 0); {
	case a.Hops > maxHops:
		return journal.HopLimit
	case err == nil:
		return journal.Alive
	case errors.Is(err, ErrEntityDisabled):
		return journal.TargetDisabled
	case errors.Is(err, ErrQuotaExceeded):
		return journal.TargetFull
	case q.sessions != nil && !a.Envelope.HasSession:
		return journal.NoSession
	}
	return journal.TargetRefused
}
