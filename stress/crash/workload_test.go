package crash

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

// The work comes in rounds, and the clock moves one tick between them. All
// deadlines are whole ticks but for locks, which last half of one. So the model
// knows exactly what is due in each call, while the actors' own commits for what
// came due race with the next round.
const (
	tick = time.Minute

	workers       = 4
	turnsPerRound = 3
	maxDeliveries = 2
	maxMessageKB  = 4
)

// The queues, by name.
const (
	plain    = "plain"
	unique   = "unique"   // detects duplicates, and drops what expires
	sessions = "sessions" // detects duplicates too
	hasty    = "hasty"    // the only one with blind takes, which would excuse a loss
	fleeting = "fleeting" // is created and deleted all the time
)

var (
	queueNames = []string{plain, unique, sessions, hasty, fleeting}
	sessionIDs = []broker.SessionID{"ann", "bob"}
)

func configOf(name string) broker.QueueConfig {
	config := broker.QueueConfig{
		LockDuration: tick / 2, MaxDeliveryCount: maxDeliveries, MaxMessageSizeInKilobytes: maxMessageKB,
		RequiresSession: name == sessions, DeadLetterOnExpiration: name != unique,
	}
	if name == unique || name == sessions {
		config.RequiresDuplicateDetection, config.DuplicateDetectionWindow = true, 4*tick
	}
	return config
}

// work runs rounds until the store fails.
func (l *life) work(rounds int) {
	for i := 0; i < rounds && !l.failed(); i++ {
		l.clock.Advance(tick)
		l.round()
	}
}

func (l *life) round() {
	var busy, waiting sync.WaitGroup
	patience, giveUp := context.WithCancel(l.ctx)
	waiter := l.newWorker()
	waiting.Go(func() { waiter.wait(patience) })
	busy.Go(l.newWorker().retry)
	busy.Go(l.newWorker().remodel)
	if l.network != nil {
		for _, job := range networkJobs {
			w := l.newWorker()
			busy.Go(func() { job(w) })
		}
	}
	for range workers {
		w := l.newWorker()
		busy.Go(func() {
			for range turnsPerRound {
				w.turn()
			}
		})
	}
	busy.Wait()
	giveUp()
	waiting.Wait()
}

// worker is one goroutine's use of a namespace.
type worker struct {
	*life
	rng *rand.Rand
}

func (l *life) newWorker() worker { return worker{l, rand.New(rand.NewPCG(l.rng.Uint64(), 0))} }

func (w worker) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

func (w worker) ticks() time.Duration { return time.Duration(1+w.rng.IntN(3)) * tick }

func pick[T any](w worker, from ...T) T { return from[w.rng.IntN(len(from))] }

func (w worker) turn() {
	s, ok := w.source(pick(w, queueNames...))
	if !ok {
		return
	}
	switch n := w.rng.IntN(10); {
	case n < 4:
		w.send(s, w.newBatch(s.queue))
	case n < 5:
		if all, _ := w.repeatable(s.queue, w.now()); len(all) > 0 {
			w.send(s, pick(w, all...))
		}
	case n < 7:
		w.browse(pick(w, s, s, s.deadLetters()))
	case w.oneIn(5):
		w.receive(w.ctx, s.deadLetters(), true)
	case s.name == sessions:
		w.holdSession(s)
	default:
		w.receive(w.ctx, s, true)
	}
}

// wait stands in line, and so is served in the very step that brings a message.
func (w worker) wait(patience context.Context) {
	if s, ok := w.source(pick(w, plain, unique, hasty, fleeting)); ok {
		w.receive(patience, s, false)
	}
}

// retry does what a sender should after an unknown outcome.
func (w worker) retry() {
	for _, name := range queueNames {
		if s, ok := w.source(name); ok {
			_, inDoubt := w.repeatable(s.queue, w.now())
			for _, b := range inDoubt {
				w.send(s, b)
			}
		}
	}
}

// remodel creates the queues that are missing, and may delete one.
func (w worker) remodel() {
	if w.oneIn(3) {
		w.deleteQueue(fleeting)
	}
	w.createQueues()
}

func (w worker) newBatch(q *queue) *batch {
	b := &batch{made: w.now()}
	for range pick(w, 1, 1, 2, 5) {
		id := fmt.Sprint("m", w.serial.Add(1))
		m := broker.Message{MessageID: id, Subject: "about " + id, Body: bytes.Repeat([]byte(id), 1+w.rng.IntN(600))}
		if w.oneIn(50) {
			m.Body = make([]byte, maxMessageKB<<10) // refuses the whole batch
		}
		m.ApplicationProperties = map[string]any{"size": int64(len(m.Body))}
		if w.oneIn(5) {
			m.ScheduledEnqueueTime = w.clock.Now().Add(w.ticks())
		}
		if q.config.RequiresSession {
			m.SessionID = pick(w, sessionIDs...)
		} else if w.oneIn(4) { // in a session, one expiry would take the others along
			m.TimeToLive = w.ticks()
		}
		b.messages = append(b.messages, m)
	}
	return b
}

func (l *life) send(s source, b *batch) {
	highest := l.sending(s.queue, b)
	receipts, c := ask(l, "send", func() ([]broker.Receipt, error) { return s.handle.SendBatch(l.ctx, b.messages) })
	l.sent(s.queue, b, c, receipts, highest)
}

func (w worker) receive(ctx context.Context, s source, noWait bool) {
	options := actors.ReceiveOptions{Max: 1 + w.rng.IntN(3), NoWait: noWait}
	if s.name == hasty && s.place == queued && w.oneIn(2) {
		options.Mode = broker.ReceiveAndDelete
	}
	if messages := w.take(ctx, s, options); options.Mode == broker.PeekLock {
		w.settle(s, messages)
	}
}

var looks = map[broker.ReceiveMode]look{broker.PeekLock: locked, broker.ReceiveAndDelete: deleted}

func (l *life) take(ctx context.Context, s source, options actors.ReceiveOptions) []*broker.ReceivedMessage {
	how := looks[options.Mode]
	messages, c := ask(l, string(how), func() ([]*broker.ReceivedMessage, error) { return s.ReceiveBatch(ctx, options) })
	l.saw(s.queue, c, how, s.place, messages)
	if c.verdict == unknown && how == deleted {
		l.tookBlindly(s.queue, c, options.Max)
	}
	return messages
}

func (l *life) takeDeferred(s source, mode broker.ReceiveMode, m *broker.ReceivedMessage) []*broker.ReceivedMessage {
	messages, c := ask(l, "receive deferred", func() ([]*broker.ReceivedMessage, error) {
		return s.ReceiveDeferred(l.ctx, mode, m.SequenceNumber)
	})
	l.saw(s.queue, c, looks[mode], s.place, messages)
	if c.verdict == unknown && mode == broker.ReceiveAndDelete {
		l.changed(s.queue, m.MessageID, removed(c, string(deleted), broker.StateDeferred), true)
	}
	return messages
}

func (w worker) settle(s source, messages []*broker.ReceivedMessage) {
	for _, m := range messages {
		if w.oneIn(8) {
			w.changed(s.queue, m.MessageID, dropped(w.do("drop", func() error { return nil })), false)
			continue
		}
		how := broker.Settlement{Outcome: pick(w, broker.Complete, broker.Abandon, broker.Abandon, broker.Defer, broker.DeadLetter)}
		switch {
		case how.Outcome == broker.DeadLetter && s.place == dead:
			how.Outcome = broker.Complete
		case how.Outcome == broker.DeadLetter:
			how.Reason = fmt.Sprint("reason ", w.serial.Add(1))
		case how.Outcome == broker.Abandon && m.State != broker.StateDeferred && w.oneIn(3):
			how.Delay = w.ticks()
		}
		if how.Outcome != broker.Complete && w.oneIn(2) {
			how.Properties = map[string]any{pick(w, noteNames[:]...): fmt.Sprint("note ", w.serial.Add(1))}
		}
		c := w.do(how.Outcome.String(), func() error { return s.Settle(w.ctx, how, m) })
		w.changed(s.queue, m.MessageID, settled(c, how), how.Outcome == broker.Complete)
	}
}

func (l *life) peek(s source) []*broker.ReceivedMessage {
	messages, c := ask(l, "peek", func() ([]*broker.ReceivedMessage, error) { return s.Peek(l.ctx, 0, 250) })
	l.saw(s.queue, c, peeked, s.place, messages)
	return messages
}

// browse peeks, and then cancels a scheduled message or takes a deferred one.
func (w worker) browse(s source) {
	aside := slices.DeleteFunc(w.peek(s), func(m *broker.ReceivedMessage) bool { return m.State == broker.StateActive })
	if len(aside) == 0 {
		return
	}
	switch m := pick(w, aside...); {
	case m.State == broker.StateScheduled:
		c := w.do("cancel", func() error { return s.handle.CancelScheduled(w.ctx, m.SequenceNumber) })
		w.changed(s.queue, m.MessageID, removed(c, "cancel", broker.StateScheduled), true)
	case w.oneIn(3):
		w.takeDeferred(s, broker.ReceiveAndDelete, m)
	default:
		w.settle(s, w.takeDeferred(s, broker.PeekLock, m))
	}
}

func (w worker) holdSession(s source) {
	id := pick(w, sessionIDs...)
	session, c := ask(w.life, "accept", func() (*actors.Session, error) { return s.handle.AcceptSession(w.ctx, id) })
	if c.verdict != done {
		return
	}
	s.Receiver = &session.Receiver
	if state, c := ask(w.life, "get state", func() ([]byte, error) { return session.State(w.ctx) }); c.verdict == done {
		w.register(s.stateOf(id), read(c, string(state)))
	}

	// While we hold the session, others can only add to the end of its line.
	line := slices.DeleteFunc(w.peek(s), func(m *broker.ReceivedMessage) bool { return m.State != broker.StateActive })
	messages := w.take(w.ctx, s, actors.ReceiveOptions{Max: 3, NoWait: true})
	for i := range min(len(line), len(messages)) {
		if messages[i].MessageID != line[i].MessageID {
			w.problem("%v: session %s gave %s ahead of %s", s.queue, id, messages[i].MessageID, line[i].MessageID)
		}
	}
	w.settle(s, messages)

	w.setState(s, session, pick(w, "", "short ", "a longer one ")+pick(w, "", fmt.Sprint(w.serial.Add(1))))
	if !w.oneIn(8) {
		w.do("close session", func() error { return session.Close(w.ctx) })
	}
}

func (l *life) setState(s source, session *actors.Session, state string) {
	c := l.do("set state", func() error { return session.SetState(l.ctx, []byte(state)) })
	l.register(s.stateOf(session.ID()), written(c, state))
}

func (q *queue) stateOf(id broker.SessionID) string { return fmt.Sprint("the state of ", q, "/", id) }

func (l *life) createQueues() {
	for _, name := range queueNames {
		if _, exists := l.source(name); !exists {
			q := l.newQueue(name, configOf(name))
			_, c := ask(l, "create queue", func() (*actors.Queue, error) { return l.ns.CreateQueue(l.ctx, name, q.config) })
			l.register("the queue "+name, written(c, q.String()))
		}
	}
}

func (l *life) deleteQueue(name string) {
	l.register("the queue "+name, written(l.do("delete queue", func() error { return l.ns.DeleteQueue(l.ctx, name) }), ""))
}
