package broker

import (
	"fmt"

	"github.com/peeklock/peeklock/internal/minheap"
)

// A session is a line of its own inside the queue, which one receiver has at a
// time. It exists only while it has messages, state or a holder.
type session struct {
	minheap.Slot                // among the free ones, while it can be handed out
	head         SequenceNumber // its first in line, while it is free

	id     SessionID
	number uint32 // how rows refer to it, without a pointer

	line    seqSet // active and delayed messages
	aside   seqSet // locked, deferred and scheduled ones
	delayed int32

	holder   *sessionLock
	borrowed int32 // messages locked by a receiver that did not accept the session

	stateSize int32 // the state itself is in the journal
	stateSet  instant
}

// The session whose first message has waited longest is served first.
func (s *session) Less(o *session) bool { return s.head < o.head }

func (s *session) taken() bool { return s.holder != nil || s.borrowed > 0 }

func (s *session) errTaken() error {
	return fmt.Errorf("%w: another receiver has session %q", ErrSessionCannotBeLocked, s.id)
}

// next returns the message to deliver. A delayed message holds back all others.
func (s *session) next() (SequenceNumber, bool) {
	if s.delayed > 0 {
		return 0, false
	}
	return s.line.first()
}

// from returns the lowest number, in any state, that is at least seq.
func (s *session) from(seq SequenceNumber) (SequenceNumber, bool) {
	inLine, ok := s.line.from(seq)
	if aside, found := s.aside.from(seq); found && (!ok || aside < inLine) {
		return aside, true
	}
	return inLine, ok
}

// otherThan returns a message in line that is not the given one, which is in line.
func (s *session) otherThan(seq SequenceNumber) (SequenceNumber, bool) {
	if first, _ := s.line.first(); first != seq {
		return first, true
	}
	return s.line.from(seq + 1)
}

func (s *session) index(m *message, delta int) {
	switch m.standing {
	case delayed:
		s.delayed += int32(delta)
		s.line.change(m.seq, delta)
	case active:
		s.line.change(m.seq, delta)
	default:
		s.aside.change(m.seq, delta)
	}
}

// sessions is all the sessions of a queue.
type sessions struct {
	byID     map[SessionID]*session
	byNumber []*session // from 1
	spare    []uint32   // numbers to use again

	free     minheap.Heap[*session] // not taken, and with a message to deliver
	locks    map[LockToken]*sessionLock
	expiries minheap.Heap[*sessionLock]
	states   int
}

func newSessions() *sessions {
	return &sessions{byID: map[SessionID]*session{}, byNumber: []*session{nil}, locks: map[LockToken]*sessionLock{}}
}

// named returns a session, and starts it if need be.
func (all *sessions) named(id SessionID) *session {
	if s, ok := all.byID[id]; ok {
		return s
	}
	s := &session{id: id, number: uint32(len(all.byNumber))}
	if n := len(all.spare); n > 0 {
		s.number, all.spare = all.spare[n-1], all.spare[:n-1]
		all.byNumber[s.number] = s
	} else {
		all.byNumber = append(all.byNumber, s)
	}
	all.byID[id] = s
	return s
}

func (q *Queue) sessionOf(m *message) *session {
	if m.session == 0 {
		return nil
	}
	return q.sessions.byNumber[m.session]
}

// review decides, after any change to a session, whether it can be handed out
// and whether it still exists.
func (q *Queue) review(s *session) {
	all := q.sessions
	head, ready := s.next()
	if ready && !s.taken() {
		if head != s.head || !s.InHeap() {
			s.head = head
			all.free.Push(s)
			q.stir()
		}
		return
	}
	all.free.Remove(s)
	switch {
	case s.holder != nil && ready:
		q.stirSession(s.holder)
	case s.holder == nil && s.line.empty() && s.aside.empty() && s.stateSize == 0:
		delete(all.byID, s.id)
		all.byNumber[s.number] = nil
		all.spare = append(all.spare, s.number)
	}
}
