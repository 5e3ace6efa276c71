package crash

import (
	"context"
	"slices"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage"
)

// contents is all that the API shows of a queue.
type contents struct {
	config         broker.QueueConfig
	messages, dead []*broker.ReceivedMessage
	states         map[broker.SessionID]string
	stats          broker.Stats
}

// contentsOf reads a queue that nobody else is using.
func contentsOf(ctx context.Context, q *actors.Queue) (c contents, err error) {
	c = contents{config: q.Config(), states: map[broker.SessionID]string{}}
	if c.messages, err = peekAll(ctx, q); err != nil {
		return c, err
	}
	if c.dead, err = peekAll(ctx, q.DeadLetters()); err != nil {
		return c, err
	}
	if c.config.RequiresSession {
		for _, id := range sessionIDs {
			if c.states[id], err = sessionState(ctx, q, id); err != nil {
				return c, err
			}
		}
	}
	c.stats, err = q.Stats(ctx)
	return c, err
}

func peekAll(ctx context.Context, q *actors.Queue) (all []*broker.ReceivedMessage, _ error) {
	for from := broker.SequenceNumber(0); ; from = all[len(all)-1].SequenceNumber + 1 {
		page, err := q.Peek(ctx, from, 250)
		if len(page) == 0 {
			return all, err
		}
		all = append(all, page...)
	}
}

func sessionState(ctx context.Context, q *actors.Queue, id broker.SessionID) (string, error) {
	session, err := q.AcceptSession(ctx, id)
	if err != nil {
		return "", err
	}
	state, err := session.State(ctx)
	if err != nil {
		return "", err
	}
	return string(state), session.Close(ctx)
}

// size is what the queue should count toward its quota.
func (c contents) size() (size int64) {
	for _, m := range slices.Concat(c.messages, c.dead) {
		size += int64(m.Size)
	}
	for _, state := range c.states {
		size += int64(len(state))
	}
	return size
}

// audit notes all that the namespace holds, and so all that it lacks. Nothing may be locked.
func (l *life) audit() {
	for _, name := range queueNames {
		s, exists := l.source(name)
		lookUp := l.do("look up", func() error { return nil })
		if !exists {
			l.register("the queue "+name, read(lookUp, ""))
			continue
		}
		l.register("the queue "+name, read(lookUp, s.String()))

		held, c := ask(l, "audit", func() (contents, error) { return contentsOf(l.ctx, s.handle) })
		if c.verdict != done {
			continue
		}
		l.saw(s.queue, c, audited, queued, held.messages)
		l.saw(s.queue, c, audited, dead, held.dead)
		l.sawOnly(s.queue, c, slices.Concat(held.messages, held.dead))
		for id, state := range held.states {
			l.register(s.stateOf(id), read(c, state))
		}
		if got := held.stats; got.Total() != len(held.messages) || got.DeadLetters.Total() != len(held.dead) || got.SizeInBytes != held.size() {
			l.problem("%v shows %d messages, %d dead letters and %d bytes, and counts %+v", s.queue, len(held.messages), len(held.dead), held.size(), got)
		}
	}
}

// finish ends a run with two healthy lives. The first drains every queue. The
// second shows that this too was stored, and that the empty queues kept their
// sequence numbers.
func (r *run) finish(opener func() (storage.Store, error)) {
	r.fault = nil
	l := r.start(opener)
	if l == nil {
		return
	}
	l.newWorker().retry()
	l.drain()
	if l.network != nil {
		l.drainNetwork()
	}
	l.stop()

	if l = r.start(opener); l == nil {
		return
	}
	defer l.stop()
	l.wantOnly("after the drain", outlastsMessages)
	for _, name := range queueNames {
		if s, ok := l.source(name); ok {
			l.send(s, l.newWorker().newBatch(s.queue))
			l.deleteQueue(name)
		}
	}
	if l.network != nil {
		l.deleteNetwork()
	}
	l.wantOnly("after deleting every entity", isMeta)
}

// drain takes every message, and clears every session's state.
func (l *life) drain() {
	l.clock.Advance(time.Hour) // past every schedule, delay, lock and duplicate window
	for _, name := range queueNames {
		s, ok := l.source(name)
		if !ok {
			continue
		}
		l.empty(s)
		l.empty(s.deadLetters())
		if name != sessions {
			continue
		}
		for _, id := range sessionIDs {
			session, c := ask(l, "accept", func() (*actors.Session, error) { return s.handle.AcceptSession(l.ctx, id) })
			if c.verdict == done {
				l.setState(s, session, "")
			}
		}
	}
}

func (l *life) empty(s source) {
	var last broker.SequenceNumber
	for more := true; more; {
		messages := l.take(l.ctx, s, actors.ReceiveOptions{Max: 100, Mode: broker.ReceiveAndDelete, NoWait: true})
		for _, m := range messages {
			if m.SequenceNumber <= last {
				l.problem("%v gave number %d after %d", s.queue, m.SequenceNumber, last)
				return
			}
			last = m.SequenceNumber
		}
		more = len(messages) > 0
	}
	for _, m := range l.peek(s) {
		l.takeDeferred(s, broker.ReceiveAndDelete, m)
	}
}

// The layout of keys is that of package journal.

func isMeta(key []byte) bool { return key[0] == 'm' }

// kindOf is for the records of an entity.
func kindOf(key []byte) byte { return key[1+8] }

// outlastsMessages is true of the catalog, and of counters, subscriptions, rules and the marks of transfers.
func outlastsMessages(key []byte) bool {
	return isMeta(key) || key[0] == 'c' || slices.Contains([]byte("narw"), kindOf(key))
}

func (l *life) wantOnly(when string, allowed func(key []byte) bool) {
	l.expect("scan", l.store.Scan(nil, nil, func(key, _ []byte) error {
		if !allowed(key) {
			l.problem("the record %q is left %s", key, when)
		}
		return nil
	}))
}
