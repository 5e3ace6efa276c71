package crash

import (
	"cmp"
	"time"

	"github.com/peeklock/peeklock/broker"
)

// This file is the life of one message, written without the broker's code.

type place string

const (
	unsent place = ""
	queued place = "queued"
	dead   place = "dead"
	gone   place = "gone"
)

// view is what a peek or a delivery shows of a message, besides what was sent.
type view struct {
	place             place
	state             broker.State
	number            broker.SequenceNumber
	deliveries        int
	enqueued, expires int64
	notes             [2]string // the properties that settlements change
	reason            string
}

// fate is all that a restart must keep of a message. Its number is zero until
// someone has been told it, and its deliveries are those that are over.
type fate struct {
	view
	receipt broker.SequenceNumber // the number that it was sent under
	delayed int64                 // no receiver gets it before then
	dropped int64                 // when a receiver walked off with its lock
}

var noteNames = [2]string{"first note", "second note"}

func seconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}

func viewOf(m *broker.ReceivedMessage, in place) view {
	v := view{
		place: in, state: m.State, number: m.SequenceNumber, deliveries: m.DeliveryCount,
		enqueued: seconds(m.EnqueuedTime), expires: seconds(m.ExpiresAt), reason: m.DeadLetterReason,
	}
	for i, name := range noteNames {
		v.notes[i], _ = m.ApplicationProperties[name].(string)
	}
	return v
}

func (f fate) exists() bool { return f.place == queued || f.place == dead }

// age returns what a message may have become by now. Only a dropped lock leaves
// a choice: its expiry counts a delivery, unless a restart forgot it first.
func (q *queue) age(f fate, now int64) []fate {
	if f.dropped != 0 && f.dropped < now {
		f.dropped = 0
		return append(q.age(f, now), q.age(f.abandoned(), now)...)
	}
	if f.place == queued && f.state == broker.StateScheduled && f.enqueued <= now {
		f.state, f.number = broker.StateActive, 0
	}
	if f.place == queued && f.expires != 0 && f.expires <= now {
		if f = f.deadLettered(broker.ReasonExpired); !q.config.DeadLetterOnExpiration {
			f.place = gone
		}
	}
	return []fate{f}
}

func (f fate) counted() fate {
	if f.place == queued {
		f.deliveries++
	}
	return f
}

func (f fate) abandoned() fate {
	if f = f.counted(); f.place == queued && f.deliveries >= maxDeliveries {
		return f.deadLettered(broker.ReasonMaxDeliveryCount)
	}
	return f
}

func (f fate) deadLettered(reason string) fate {
	f.place, f.state, f.reason, f.delayed = dead, broker.StateActive, reason, 0
	return f
}

// sent is a send. Its receipt is zero unless the send was done.
func sent(c call, m broker.Message, receipt broker.Receipt) event[fate] {
	return event[fate]{c, "send", receipt, func(f fate) (fate, bool) {
		if receipt.Duplicate {
			f.receipt = cmp.Or(f.receipt, receipt.SequenceNumber)
			return f, f.place != unsent && f.receipt == receipt.SequenceNumber
		}
		next := fate{view: view{place: queued, number: receipt.SequenceNumber, enqueued: c.now}, receipt: receipt.SequenceNumber}
		if at := seconds(m.ScheduledEnqueueTime); at > c.now {
			next.state, next.enqueued = broker.StateScheduled, at
		}
		if m.TimeToLive > 0 {
			next.expires = next.enqueued + int64(m.TimeToLive.Seconds())
		}
		return next, f.place == unsent
	}}
}

// A look is a way of coming to see a message.
type look string

const (
	audited look = "audit" // a peek while nothing is locked
	peeked  look = "peek"
	locked  look = "peek-lock"
	deleted look = "receive-and-delete"
)

func seen(c call, how look, v view) event[fate] {
	return event[fate]{c, string(how), v, func(f fate) (fate, bool) {
		f.number = cmp.Or(f.number, v.number)
		atRest, inDelivery := v == f.view, v == f.counted().view
		switch how {
		case audited:
			return f, atRest
		case peeked:
			return f, atRest || inDelivery
		case deleted:
			f.place = gone
		}
		return f, inDelivery && f.state != broker.StateScheduled && f.delayed <= c.now
	}}
}

func missed(c call) event[fate] {
	return event[fate]{c, string(audited), "not there", func(f fate) (fate, bool) { return f, !f.exists() }}
}

// removed is a cancellation, or a receive-and-delete that did not show what it took.
func removed(c call, what string, from broker.State) event[fate] {
	return event[fate]{c, what, from, func(f fate) (fate, bool) {
		ok := f.exists() && f.state == from
		f.place = gone
		return f, ok
	}}
}

func dropped(c call) event[fate] {
	return event[fate]{c, "drop", "its lock is left to expire", func(f fate) (fate, bool) {
		f.dropped = c.now
		return f, true
	}}
}

func settled(c call, s broker.Settlement) event[fate] {
	return event[fate]{c, "settle", s, func(f fate) (fate, bool) {
		ok := f.exists()
		for i, name := range noteNames {
			if note, set := s.Properties[name].(string); set {
				f.notes[i] = note
			}
		}
		switch s.Outcome {
		case broker.Complete:
			f.place = gone
		case broker.Abandon:
			f.delayed = c.now + int64(s.Delay.Seconds())
			f = f.abandoned()
		case broker.Defer:
			f = f.counted()
			f.state = broker.StateDeferred
		case broker.DeadLetter:
			f = f.counted().deadLettered(s.Reason)
		}
		return f, ok
	}}
}
