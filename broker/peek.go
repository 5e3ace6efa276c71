package broker

import "time"

// A peek shows messages in every state, locked ones too, and changes nothing.
// It stops at either bound, so callers go on from the last number they saw.
const (
	maxPeekCount = 250
	maxPeekSize  = 4 << 20
)

// Peek shows up to limit messages whose numbers are from or higher, in order.
// It may show fewer, but shows none only if there are none.
func (q *Queue) Peek(now time.Time, from SequenceNumber, limit int) ([]Delivery, error) {
	q.Tick(now)
	return q.peek(from, limit, q.messages.from)
}

// PeekSession is [Queue.Peek] within one session, which need not be accepted.
func (q *Queue) PeekSession(now time.Time, id SessionID, from SequenceNumber, limit int) ([]Delivery, error) {
	q.Tick(now)
	if q.sessions == nil {
		return nil, errNoSessions
	}
	s := q.sessions.byID[id]
	return q.peek(from, limit, func(seq SequenceNumber) (message, bool) {
		if s == nil {
			return message{}, false
		}
		if seq, ok := s.from(seq); ok {
			return q.mustGet(seq), true
		}
		return message{}, false
	})
}

func (q *Queue) peek(from SequenceNumber, limit int, next func(SequenceNumber) (message, bool)) ([]Delivery, error) {
	if limit < 1 {
		return nil, invalid("limit", "%d is too few: ask for at least one message", limit)
	}
	if err := q.checkReadable(); err != nil {
		return nil, err
	}
	var shown []Delivery
	for size := 0; len(shown) < min(limit, maxPeekCount) && size < maxPeekSize; {
		m, ok := next(from)
		if !ok {
			break
		}
		shown = append(shown, q.describe(&m, false))
		size += int(m.size)
		from = m.seq + 1
	}
	return shown, nil
}
