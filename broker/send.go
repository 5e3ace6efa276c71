package broker

import (
	"cmp"
	"fmt"
	"time"
	"unicode/utf8"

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
	if err := q.checkSend(envelopes, 0); err != nil {
		return nil, err
	}
	return q.take(envelopes), nil
}

// take stores messages that have passed checkSend.
func (q *Queue) take(envelopes []payload.Envelope) []Receipt {
	q.use()
	receipts := make([]Receipt, len(envelopes))
	for i := range envelopes {
		e := &envelopes[i]
		id, detect := q.idOf(e)
		if original, seen := q.history.find(id); detect && seen {
			receipts[i] = Receipt{SequenceNumber: original, Duplicate: true}
			q.counters.Duplicates++
			continue
		}
		receipts[i].SequenceNumber = q.accept(e)
		if detect {
			q.remember(id, receipts[i].SequenceNumber)
		}
	}
	return receipts
}

func (q *Queue) accept(e *payload.Envelope) SequenceNumber {
	q.counters.Arrived++
	m := q.newMessage(e)
	m.limitLife(q.config.DefaultTimeToLive)
	if q.isTopic() && q.canFanOut(&m) {
		if copies := q.fanOut(&m, e); copies > 0 {
			q.putBody(&m, e.Data, copies)
		}
		return m.seq
	}
	if q.sessions != nil {
		m.session = q.sessions.named(SessionID(e.SessionID)).number
	}
	q.putBody(&m, e.Data, 1)
	q.enter(&m)
	q.storeNew(&m)
	return m.seq
}

// newMessage numbers and dates a message.
func (q *Queue) newMessage(e *payload.Envelope) message {
	m := message{row: row{size: uint32(e.Size), enqueued: q.now, expires: never}}
	if at := instantOf(e.ScheduledAt); !e.ScheduledAt.IsZero() && at > q.now {
		m.standing, m.enqueued = scheduled, at
	}
	if m.seq = SequenceNumber(e.Reserved); q.reservations.redeem(m.seq) {
		m.standing = scheduled // even if it is due, since only a new number puts it at the back
	} else {
		m.seq = q.nextSequenceNumber()
	}
	m.body = m.seq
	m.limitLife(e.TimeToLive)
	return m
}

func (f *family) nextSequenceNumber() SequenceNumber {
	return SequenceNumber(f.journal.Next(&f.lastSeq))
}

// checkSend says whether the queue takes the messages, once it has freed some bytes.
func (q *Queue) checkSend(envelopes []payload.Envelope, freed int) error {
	switch {
	case q.holdsDeadLetters():
		return notAllowed("nothing can be sent to a dead-letter queue")
	case q.family != q.root:
		return notAllowed("nothing can be sent to a subscription: send to its topic")
	case q.config.SendDisabled:
		return fmt.Errorf("%w: sending is switched off: clear SendDisabled", ErrEntityDisabled)
	}
	if err := cmp.Or(q.config.checkBatch(envelopes), q.checkFanOut(len(envelopes))); err != nil {
		return err
	}
	total := sizeOf(envelopes) - freed
	if q.checkRoom(total, 0) == nil {
		return nil
	}
	// Duplicates take no room, and a sender that repeats itself because it missed
	// a confirmation must not be told that its message was refused.
	return q.checkRoom(total-q.duplicateBytes(envelopes), 0)
}

func sizeOf(envelopes []payload.Envelope) (size int) {
	for i := range envelopes {
		size += envelopes[i].Size
	}
	return size
}

func (c *QueueConfig) checkBatch(envelopes []payload.Envelope) error {
	if len(envelopes) > maxBatchCount {
		return tooLarge("messages", "a batch of %d is over the limit of %d: split it", len(envelopes), maxBatchCount)
	}
	for i := range envelopes {
		if err := c.checkMessage(&envelopes[i]); err != nil {
			return inBatch(i, len(envelopes), err)
		}
	}
	if total := sizeOf(envelopes); total > maxBatchSize {
		return tooLarge("messages", "a batch of %d bytes is over the limit of %d: split it", total, maxBatchSize)
	}
	if c.RequiresDuplicateDetection {
		return c.checkOnePartition(envelopes, "batch")
	}
	return nil
}

func (c *QueueConfig) checkMessage(e *payload.Envelope) error {
	switch {
	case c.RequiresSession && !e.HasSession:
		return invalid("SessionID", "it is not set, and the queue requires sessions: give every message a session id")
	case e.ScheduledAt.Year() > 9999:
		return invalid("ScheduledEnqueueTime", "it is after the year 9999: check its unit")
	}
	return cmp.Or(checkID("MessageID", e.MessageID), checkID("SessionID", e.SessionID), c.checkPartitionKey(e),
		checkProperties("ApplicationProperties", e.Properties), c.checkSize("Body", e.Size))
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

func (c *QueueConfig) checkSize(field string, size int) error {
	if limit := c.MaxMessageSizeInKilobytes << 10; size > limit {
		return tooLarge(field, "%d bytes in all is over the limit of %d: send less, or raise MaxMessageSizeInKilobytes", size, limit)
	}
	return nil
}

func (e *entity) checkRoom(growth, allowance int) error {
	if limit := int64(e.root.config.MaxSizeInMegabytes) << 20; growth > 0 && e.size+int64(growth-allowance) > limit {
		return fmt.Errorf("%w: the entity holds %d of its %d bytes and cannot take %d more: receive messages, dead letters too, or raise MaxSizeInMegabytes",
			ErrQuotaExceeded, e.size, limit, growth)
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
	found, err := q.lookUp(numbers, scheduled.is, "scheduled message")
	for i := range found {
		q.discard(&found[i])
	}
	return err
}

// lookUp returns the messages with the given numbers, each once, if all have a wanted standing.
func (q *Queue) lookUp(numbers []SequenceNumber, want func(standing) bool, what string) ([]message, error) {
	if len(numbers) > maxBatchCount {
		return nil, invalid("SequenceNumbers", "%d are over the limit of %d: ask for fewer at a time", len(numbers), maxBatchCount)
	}
	var found []message
	seen := make(map[SequenceNumber]bool, len(numbers))
	for _, seq := range numbers {
		m, ok := q.messages.get(seq)
		if !ok || !want(m.standing) {
			return nil, fmt.Errorf("%w: no %s has sequence number %d", ErrMessageNotFound, what, seq)
		}
		if !seen[seq] {
			seen[seq], found = true, append(found, m)
		}
	}
	return found, nil
}
