package broker

import (
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

const (
	maxIDLength       = 128
	maxPropertySize   = 32 << 10
	maxPropertiesSize = 64 << 10

	// Bounds on what one call may send, or ask for by number.
	maxBatchCount = 100_000
	maxBatchSize  = 128 << 20
)

// Send adds messages to the back of the queue, all or none. A duplicate is no
// error: it is dropped, and its receipt says so. One call takes at most 100,000
// messages and 128 MiB.
func (q *Queue) Send(now time.Time, messages ...Message) ([]Receipt, error) {
	envelopes, err := Envelopes(messages)
	if err != nil {
		return nil, err
	}
	return q.send(now, envelopes)
}

func (q *Queue) send(now time.Time, envelopes []payload.Envelope) ([]Receipt, error) {
	q.Tick(now)
	if q == q.dead {
		return nil, notAllowed("nothing can be sent to a dead-letter queue")
	}
	if err := q.checkBatch(envelopes); err != nil {
		return nil, err
	}
	receipts := make([]Receipt, len(envelopes))
	for i := range envelopes {
		e := &envelopes[i]
		id, detect := q.idOf(e)
		if original, seen := q.history.find(id); detect && seen {
			receipts[i] = Receipt{SequenceNumber: original, Duplicate: true}
			continue
		}
		receipts[i].SequenceNumber = q.accept(e)
		if detect {
			q.remember(id, receipts[i].SequenceNumber)
		}
	}
	return receipts, nil
}

func (q *Queue) accept(e *payload.Envelope) SequenceNumber {
	m := message{seq: q.nextSequenceNumber()}
	m.body, m.size, m.enqueued, m.expires = m.seq, uint32(e.Size), q.now, never
	if at := instantOf(e.ScheduledAt); !e.ScheduledAt.IsZero() && at > q.now {
		m.standing, m.enqueued = scheduled, at
	}
	for _, ttl := range [...]time.Duration{e.TimeToLive, q.config.DefaultTimeToLive} {
		if ttl > 0 {
			m.expires = min(m.expires, m.enqueued.add(ttl))
		}
	}
	if q.sessions != nil {
		m.session = q.sessions.named(SessionID(e.SessionID)).number
	}
	q.size += int64(m.size)
	q.journal.Put(journal.BodyOf(int64(m.body)), e.Data)
	q.enter(&m)
	q.store(&m)
	return m.seq
}

func (q *Queue) nextSequenceNumber() SequenceNumber {
	q.lastSeq++
	q.journal.SetLastSequence(int64(q.lastSeq))
	return q.lastSeq
}

func (q *Queue) checkBatch(envelopes []payload.Envelope) error {
	if len(envelopes) > maxBatchCount {
		return tooLarge("messages", "a batch of %d is over the limit of %d: split it", len(envelopes), maxBatchCount)
	}
	total := 0
	for i := range envelopes {
		if err := q.checkMessage(&envelopes[i]); err != nil {
			return inBatch(i, len(envelopes), err)
		}
		total += envelopes[i].Size
	}
	if total > maxBatchSize {
		return tooLarge("messages", "a batch of %d bytes is over the limit of %d: split it", total, maxBatchSize)
	}
	if q.checkRoom(total) == nil {
		return nil
	}
	// Duplicates take no room, and a sender that repeats itself because it missed
	// a confirmation must not be told that its message was refused.
	return q.checkRoom(total - q.duplicateBytes(envelopes))
}

func (q *Queue) checkMessage(e *payload.Envelope) error {
	if q.sessions != nil && !e.HasSession {
		return invalid("SessionID", "it is not set, and the queue requires sessions: give every message a session id")
	}
	if e.ScheduledAt.Year() > 9999 {
		return invalid("ScheduledEnqueueTime", "it is after the year 9999: check its unit")
	}
	if err := checkID("MessageID", e.MessageID); err != nil {
		return err
	}
	if err := checkID("SessionID", e.SessionID); err != nil {
		return err
	}
	if err := checkProperties("ApplicationProperties", e.Properties); err != nil {
		return err
	}
	return q.checkSize("Body", e.Size)
}

func checkID(field, id string) error {
	if n := utf8.RuneCountInString(id); n > maxIDLength {
		return invalid(field, "it has %d characters: use at most %d", n, maxIDLength)
	}
	return nil
}

func checkProperties(field string, sizes payload.PropertySizes) error {
	switch {
	case sizes.Largest > maxPropertySize:
		return tooLarge(field, "%.64q is %d bytes, over the limit of %d: move it to the body", sizes.LargestName, sizes.Largest, maxPropertySize)
	case sizes.Total > maxPropertiesSize:
		return tooLarge(field, "they are %d bytes, over the limit of %d: move some to the body", sizes.Total, maxPropertiesSize)
	}
	return nil
}

func (q *Queue) checkSize(field string, size int) error {
	if limit := q.config.MaxMessageSizeInKilobytes << 10; size > limit {
		return tooLarge(field, "%d bytes in all is over the limit of %d: send less, or raise MaxMessageSizeInKilobytes", size, limit)
	}
	return nil
}

func (q *Queue) checkRoom(growth int) error {
	if limit := int64(q.config.MaxSizeInMegabytes) << 20; growth > 0 && q.size+int64(growth) > limit {
		return fmt.Errorf("%w: the queue holds %d of its %d bytes and cannot take %d more: receive messages, dead letters too, or raise MaxSizeInMegabytes",
			ErrQuotaExceeded, q.size, limit, growth)
	}
	return nil
}

func inBatch(i, n int, err error) error {
	if n == 1 {
		return err
	}
	return fmt.Errorf("message %d of %d: %w", i+1, n, err)
}

// CancelScheduled deletes scheduled messages, all or none. A message whose time
// has come has a new number by now, so its old one gives [ErrMessageNotFound].
func (q *Queue) CancelScheduled(now time.Time, numbers ...SequenceNumber) error {
	q.Tick(now)
	found, err := q.lookUp(numbers, scheduled, "scheduled message")
	for i := range found {
		q.discard(&found[i])
	}
	return err
}

// lookUp returns the messages with the given numbers, each once, if all have the standing.
func (q *Queue) lookUp(numbers []SequenceNumber, want standing, what string) ([]message, error) {
	if len(numbers) > maxBatchCount {
		return nil, invalid("SequenceNumbers", "%d are over the limit of %d: ask for fewer at a time", len(numbers), maxBatchCount)
	}
	var found []message
	seen := make(map[SequenceNumber]bool, len(numbers))
	for _, seq := range numbers {
		m, ok := q.messages.get(seq)
		if !ok || m.standing != want {
			return nil, fmt.Errorf("%w: no %s has sequence number %d", ErrMessageNotFound, what, seq)
		}
		if !seen[seq] {
			seen[seq], found = true, append(found, m)
		}
	}
	return found, nil
}
