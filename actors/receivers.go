package actors

import (
	"container/list"
	"errors"
	"fmt"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
)

// Delivery is push by credit, and nothing polls. Whoever wants something stands
// in a line: a blocked Receive, a blocked AcceptNextSession, or an AMQP link's
// stream. When something is ready, the first in line gets it. A stream that has
// credit left then goes to the back, so streams take turns (see also runs.go).

// maxReceivers bounds the waiting calls and open streams of one entity.
const maxReceivers = 100_000

type receiver struct {
	*request
	queue        *broker.Queue
	who          broker.Receiver
	name         string // see command.Attach.Who
	wantsSession bool

	messages, maxMessages uint64 // what it has had, and may have
	bytes, maxBytes       uint64
	lastStart             uint64 // what it had had before its last reply

	line *line
	in   *list.List // which of the line's two
	spot *list.Element
	turn *turn // nil until it has had one in a long line
}

func (r *receiver) hasCredit() bool { return r.messages < r.maxMessages && r.bytes < r.maxBytes }

// expects guesses how many deliveries its next reply will have.
func (r *receiver) expects(ready int) uint64 {
	if r.stream() {
		return min(max(r.messages-r.lastStart, 1), r.maxMessages-r.messages)
	}
	return min(r.maxMessages, uint64(ready)+1, 256)
}

// line is those who wait for one source: a queue, or an accepted session.
type line struct {
	hungry  list.List // with credit, next to be served first
	resting list.List // streams without
	place   journal.Place
	session broker.LockToken // zero for a queue
	runs    *runs            // nil until it has been long
	stirred bool
}

// join serves a new receiver, or has it wait. Those already in line have had
// their chance at whatever is ready, so it takes nothing from them.
func (a *queueActor) join(now time.Time, r *receiver, wait bool) {
	s := a.state
	err := s.host.CheckReceiver(r.queue, r.who)
	if err == nil && !r.stream() {
		if err = s.feed(now, r); err == nil {
			return
		}
	}
	switch {
	case err != nil && (!wait || !nothingReady(err)):
		s.answer(r.request, &command.Reply{Err: err})
	case s.receivers >= maxReceivers:
		err = fmt.Errorf("%w: %d receivers are waiting already: use fewer", broker.ErrServerBusy, maxReceivers)
		s.answer(r.request, &command.Reply{Err: err})
	default:
		s.receivers++
		s.host.Listen(r.queue, +1)
		r.receiver, r.line = r, s.lineFor(r)
		r.stand()
		a.readmit(r.request) // or idle receivers would keep the senders out
	}
}

func nothingReady(err error) bool {
	return errors.Is(err, broker.ErrNoMessage) || errors.Is(err, broker.ErrNoSession)
}

func (s *state) lineFor(r *receiver) *line {
	token := r.who.Session
	if token == (broker.LockToken{}) {
		if s.lineAt(r.place) == nil {
			s.lines[r.place] = &line{place: r.place}
		}
		return s.lineAt(r.place)
	}
	if s.sessions[token] == nil {
		s.sessions[token] = &line{place: r.place, session: token}
	}
	return s.sessions[token]
}

// lineAt may return nil if nobody waits there.
func (s *state) lineAt(place journal.Place) *line {
	if place == (journal.Place{}) {
		return &s.mainLine
	}
	return s.lines[place]
}

// stand puts a receiver at the back of the list that its credit calls for.
func (r *receiver) stand() {
	to := &r.line.resting
	if r.hasCredit() {
		to = &r.line.hungry
	}
	if r.in == to {
		to.MoveToBack(r.spot)
		return
	}
	if r.in != nil {
		r.in.Remove(r.spot)
	}
	r.in, r.spot = to, to.PushBack(r)
}

func (s *state) remove(r *receiver) {
	if r.in.Remove(r.spot); r.turn != nil {
		r.line.runs.forfeit(r.turn)
	}
	r.receiver = nil
	s.receivers--
	s.host.Listen(r.queue, -1)
}

func (s *state) dismiss(r *receiver, why error) {
	s.remove(r)
	s.answer(r.request, &command.Reply{Err: why})
}

func (s *state) grant(r *receiver, c *command.Credit) {
	had := r.hasCredit()
	r.maxMessages, r.maxBytes = c.Messages, c.Bytes
	if had != r.hasCredit() {
		r.stand()
	}
	s.stir(r.line)
	if c.Drain {
		s.draining = append(s.draining, r)
	}
}

// endDrains runs when serve has nothing more to hand out.
func (s *state) endDrains() bool {
	if len(s.draining) == 0 {
		return false
	}
	for _, r := range s.draining {
		if r.receiver != nil {
			r.maxMessages = r.messages
			r.stand()
			s.answer(r.request, &command.Reply{Drained: true})
			r.held = nil // later deliveries must follow this reply, not join it
		}
	}
	s.draining = nil
	return true
}

// serve gives one waiting receiver its turn, and reports whether any could be
// served. It looks only at lines for which something has happened.
func (s *state) serve(now time.Time) bool {
	s.host.Report(s)
	for len(s.stirred) > 0 {
		l := s.stirred[0]
		s.stirred, l.stirred = dropFirst(s.stirred), false
		q, err := s.host.Queue(l.place)
		if err == nil {
			err = s.host.CheckReceiver(q, broker.Receiver{Session: l.session})
		}
		if err != nil {
			s.closeLine(l, err)
		} else if s.serveLine(now, l) {
			s.stir(l)
			return true
		}
	}
	return false
}

func (s *state) serveLine(now time.Time, l *line) bool {
	if l.hungry.Len() == 0 {
		return false
	}
	r := l.hungry.Front().Value.(*receiver)
	switch err := s.feed(now, r); {
	case nothingReady(err):
		return false
	case err != nil:
		s.dismiss(r, err)
	case !r.stream():
		s.remove(r)
	case !r.keepsTurn():
		r.stand()
	}
	return true
}

// keepsTurn says whether a stream that has just had a message stays first in line.
// One that deletes on receipt never does, since nothing tells how fast it works.
func (r *receiver) keepsTurn() bool {
	l := r.line
	if l.hungry.Len() < longLine || r.who.Mode != broker.PeekLock {
		return false
	}
	if l.runs == nil {
		l.runs = &runs{ends: map[broker.LockToken]*turn{}}
	}
	if r.turn == nil {
		r.turn = new(turn)
	}
	return l.runs.goesOn(r.turn, r.held.Deliveries[len(r.held.Deliveries)-1].LockToken, r.hasCredit())
}

// Stirred, SessionStirred and Described hear the entity's notices.

func (s *state) Stirred(place journal.Place) { s.stir(s.lineAt(place)) }

func (s *state) SessionStirred(token broker.LockToken) { s.stir(s.sessions[token]) }

func (s *state) Described(record journal.Subscription) {
	s.onceStored(func() { s.entity.directory.publish(record) })
	// Its receivers may not be allowed any more.
	for part := journal.Main; part <= journal.TransferDeadLetters; part++ {
		s.Stirred(journal.Place{Sub: record.Sub, Part: part})
	}
	for _, l := range s.sessions {
		if l.place.Sub == record.Sub {
			s.stir(l)
		}
	}
}

func (s *state) stir(l *line) {
	if l != nil && !l.stirred {
		l.stirred, s.stirred = true, append(s.stirred, l)
	}
}

func (s *state) closeLine(l *line, why error) {
	for _, receivers := range []*list.List{&l.hungry, &l.resting} {
		for receivers.Len() > 0 {
			s.dismiss(receivers.Front().Value.(*receiver), why)
		}
	}
	if l.session == (broker.LockToken{}) {
		delete(s.lines, l.place)
	} else {
		delete(s.sessions, l.session)
	}
}

// feed gives a receiver one turn: a session, one message for a stream, or all
// that a waiting call asked for. It returns an error if it gave nothing.
func (s *state) feed(now time.Time, r *receiver) error {
	q := r.queue
	s.host.ServeAs(r.name)
	if r.wantsSession {
		lock, err := q.AcceptNextSession(now)
		if err == nil {
			s.answer(r.request, &command.Reply{Session: &lock})
		}
		return err
	}
	for fed := false; ; fed = true {
		d, err := q.Receive(now, r.who)
		if err != nil && fed {
			return nil
		} else if err != nil {
			return err
		}
		if r.held == nil { // a stream's deliveries share one reply for each step
			s.answer(r.request, &command.Reply{Deliveries: make([]broker.Delivery, 0, r.expects(s.host.Ready(q)))})
			r.lastStart = r.messages
		}
		r.held.Deliveries = append(r.held.Deliveries, d)
		r.messages++
		r.bytes += uint64(d.Size)
		if r.stream() || !r.hasCredit() {
			return nil
		}
	}
}
