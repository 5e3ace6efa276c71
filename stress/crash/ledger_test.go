package crash

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/peeklock/peeklock/broker"
)

// ledger is all that the callers of one run were told. Its methods are safe for
// concurrent use.
type ledger struct {
	mu        sync.Mutex
	queues    []*queue // every one that was ever asked for
	registers map[string]history[string]
	problems  []string
	tally     tally
	books
}

// tally counts what happened, to show that the runs reached it.
type tally map[string]int

// queue is one queue from its creation on. A later one of the same name is another.
type queue struct {
	name   string
	config broker.QueueConfig // MaxSizeInMegabytes tells it from all others

	messages map[string]*message
	batches  []*batch
	numbers  map[broker.SequenceNumber]string // who has had each
	highest  broker.SequenceNumber

	// Nobody knows which messages a receive-and-delete of unknown outcome took,
	// only how many at most.
	blindTakes []event[fate]
	blindLimit int
}

func (q *queue) String() string { return fmt.Sprint(q.name, "#", q.config.MaxSizeInMegabytes) }

type message struct {
	broker.Message
	history history[fate]

	confirmed bool // its send was
	shown     bool // someone has seen it
	released  bool // a call, or its time to live, may have removed it
	missing   bool // the last audit did not find it, and nothing has happened since
}

func (m *message) note(e event[fate]) { m.history, m.missing = append(m.history, e), false }

// batch is the messages of one send, which may be tried again.
type batch struct {
	messages []broker.Message
	made     int64
	tries    int
	inDoubt  bool
}

// The problems that tests look for by name.
const (
	lostSend    = "a confirmed send was lost"
	unexplained = "no order of the calls explains what was seen"
)

func (l *ledger) problem(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.complain(format, args...)
}

// complain is problem for a caller that holds the lock.
func (l *ledger) complain(format string, args ...any) {
	l.problems = append(l.problems, fmt.Sprintf(format, args...))
}

func (l *ledger) count(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tally[what]++
}

func (l *ledger) register(name string, e event[string]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.registers[name] = append(l.registers[name], e)
}

func (l *ledger) newQueue(name string, config broker.QueueConfig) *queue {
	l.mu.Lock()
	defer l.mu.Unlock()
	config.MaxSizeInMegabytes = len(l.queues) + 1
	q := &queue{name: name, config: config, messages: map[string]*message{}, numbers: map[broker.SequenceNumber]string{}}
	l.queues = append(l.queues, q)
	return q
}

// queueWith returns the queue that was created with config, or nil.
func (l *ledger) queueWith(config broker.QueueConfig) *queue {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.queues, func(q *queue) bool { return q.config == config }); i >= 0 {
		return l.queues[i]
	}
	return nil
}

// sending comes before a send, since its messages may be seen before it returns.
// It returns the highest sequence number that anyone has been told.
func (l *ledger) sending(q *queue, b *batch) broker.SequenceNumber {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b.tries++; b.tries == 1 {
		q.batches = append(q.batches, b)
		for _, m := range b.messages {
			q.messages[m.MessageID] = &message{Message: m, released: m.TimeToLive > 0 && !q.config.DeadLetterOnExpiration}
		}
	}
	return q.highest
}

func (l *ledger) sent(q *queue, b *batch, c call, receipts []broker.Receipt, highest broker.SequenceNumber) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.verdict == done && b.inDoubt {
		l.tally[fmt.Sprint("retry after an unknown outcome, duplicate ", receipts[0].Duplicate)]++
	}
	if c.verdict != refused {
		b.inDoubt = c.verdict == unknown
	}
	for i, m := range b.messages {
		var receipt broker.Receipt
		if c.verdict == done {
			receipt = receipts[i]
			q.messages[m.MessageID].confirmed = true
			l.numbered(q, m.MessageID, receipt.SequenceNumber)
			switch {
			case receipt.Duplicate != receipts[0].Duplicate:
				l.complain("%v: a part of the batch with %s was stored before: %v", q, m.MessageID, receipts)
			case !receipt.Duplicate && receipt.SequenceNumber <= highest:
				l.complain("%v: %s got number %d after %d was given out", q, m.MessageID, receipt.SequenceNumber, highest)
			}
			highest = receipt.SequenceNumber
		}
		q.messages[m.MessageID].note(sent(c, m, receipt))
	}
}

func (l *ledger) numbered(q *queue, id string, number broker.SequenceNumber) {
	if other, used := q.numbers[number]; used && other != id {
		l.complain("%v: both %s and %s have had number %d", q, other, id, number)
	}
	q.numbers[number], q.highest = id, max(q.highest, number)
}

// repeatable returns the batches that a queue must still know as duplicates:
// all, and those whose last outcome is unknown.
func (l *ledger) repeatable(q *queue, now int64) (all, inDoubt []*batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range q.batches {
		if now < b.made+int64(q.config.DuplicateDetectionWindow.Seconds()) && q.config.RequiresDuplicateDetection {
			if all = append(all, b); b.inDoubt {
				inDoubt = append(inDoubt, b)
			}
		}
	}
	return all, inDoubt
}

func (l *ledger) saw(q *queue, c call, how look, in place, messages []*broker.ReceivedMessage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, got := range messages {
		m := q.messages[got.MessageID]
		if m == nil {
			l.complain("%v: %q was never sent to it", q, got.MessageID)
			continue
		}
		if !bytes.Equal(got.Body, m.Body) || got.SessionID != m.SessionID || got.Subject != m.Subject ||
			got.ApplicationProperties["size"] != m.ApplicationProperties["size"] {
			l.complain("%v: the content of %s was altered", q, m.MessageID)
		}
		l.numbered(q, m.MessageID, got.SequenceNumber)
		m.note(seen(c, how, viewOf(got, in)))
		m.shown, m.released = true, m.released || how == deleted
		if got.DeadLetterReason == broker.ReasonExpired || got.DeadLetterReason == broker.ReasonMaxDeliveryCount {
			l.tally["seen with "+got.DeadLetterReason]++
		}
	}
}

// sawOnly notes that an audit found no messages but these.
func (l *ledger) sawOnly(q *queue, c call, messages []*broker.ReceivedMessage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := map[string]bool{}
	for _, m := range messages {
		found[m.MessageID] = true
	}
	for id, m := range q.messages {
		if !found[id] && !m.missing {
			m.note(missed(c))
			m.missing = true
		}
	}
}

// changed notes a call on a message that was seen. removes says that it ends the message.
func (l *ledger) changed(q *queue, id string, e event[fate], removes bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m := q.messages[id]; m != nil { // if not, saw has complained
		m.note(e)
		m.released = m.released || removes && e.verdict != refused
	}
}

func (l *ledger) tookBlindly(q *queue, c call, limit int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q.blindTakes = append(q.blindTakes, removed(c, string(deleted), broker.StateActive))
	q.blindLimit += limit
}

// check returns all that went wrong in the run.
func (l *ledger) check() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, h := range l.registers {
		if !h.possible(ageless) {
			l.complain("%s: %s%v", name, unexplained, h)
		}
	}
	for _, q := range l.queues {
		q.confirmShownBatches()
		l.checkMessages(q)
	}
	l.checkBooks()
	return l.problems
}

// confirmShownBatches holds a batch to being whole: if one of its messages was
// seen, then a send of unknown outcome was done for all. For a batch that was
// tried again, the receipts have shown the same.
func (q *queue) confirmShownBatches() {
	for _, b := range q.batches {
		if b.tries > 1 || !b.inDoubt || !slices.ContainsFunc(b.messages, func(m broker.Message) bool { return q.messages[m.MessageID].shown }) {
			continue
		}
		for _, m := range b.messages {
			h := q.messages[m.MessageID].history
			h[slices.IndexFunc(h, func(e event[fate]) bool { return e.what == "send" })].verdict = done
		}
	}
}

func (l *ledger) checkMessages(q *queue) {
	var vanished []string
	for id, m := range q.messages {
		l.tally["messages"]++
		switch {
		case m.history.possible(q.age):
		case slices.Concat(m.history, q.blindTakes).possible(q.age):
			vanished = append(vanished, id)
		case m.confirmed && m.missing && !m.released:
			l.complain("%v: %s: %s%v", q, id, lostSend, m.history)
		default:
			l.complain("%v: %s: %s%v", q, id, unexplained, m.history)
		}
	}
	if len(vanished) > q.blindLimit {
		l.complain("%v: %s: %v are gone, and receives of unknown outcome took %d at most", q, lostSend, vanished, q.blindLimit)
	}
}
