package broker

import (
	"bytes"
	"fmt"
	"time"

	"github.com/peeklock/peeklock/internal/journal"
)

const (
	maxSessionStates = 1_000_000
	maxListed        = 10_000
)

// SessionState returns what the session's holders have stored, or nil.
func (q *Queue) SessionState(now time.Time, token LockToken) ([]byte, error) {
	state, err := q.sessionState(now, token)
	return bytes.Clone(state.Bytes()), err
}

func (q *Queue) sessionState(now time.Time, token LockToken) (journal.Blob, error) {
	q.Tick(now)
	l, err := q.sessionLock(token)
	if err != nil || l.session.stateSize == 0 {
		return journal.Blob{}, err
	}
	return q.journal.Get(journal.StateOf(q.sub, string(l.session.id)), int(l.session.stateSize)), nil
}

// SetSessionState stores a copy of state with the session, where it outlives
// the messages. An empty state clears it. It may be as large as a message.
func (q *Queue) SetSessionState(now time.Time, token LockToken, state []byte) error {
	q.Tick(now)
	plan, err := q.planState(token, state)
	if err == nil {
		err = q.checkRoom(plan.growth(), 0)
	}
	if err == nil {
		plan.carryOut()
	}
	return err
}

// plannedState is a change of state that can fail only for want of room.
type plannedState struct {
	queue   *Queue
	session *session
	state   []byte
}

func (q *Queue) planState(token LockToken, state []byte) (plannedState, error) {
	l, err := q.sessionLock(token)
	switch {
	case err != nil:
		return plannedState{}, err
	case len(state) > 0 && l.session.stateSize == 0 && q.sessions.states >= maxSessionStates:
		return plannedState{}, fmt.Errorf("%w: %d sessions have state: clear that of sessions that are finished", ErrQuotaExceeded, maxSessionStates)
	}
	return plannedState{q, l.session, state}, q.root.config.checkSize("state", len(state))
}

func (p *plannedState) growth() int { return len(p.state) - int(p.session.stateSize) }

func (p *plannedState) carryOut() {
	q, s := p.queue, p.session
	if len(p.state) == 0 {
		q.journal.DeleteSessionState(q.sub, string(s.id))
	} else {
		q.journal.PutSessionState(q.sub, string(s.id), bytes.Clone(p.state), int64(q.now))
	}
	q.setStateSize(s, len(p.state))
	s.stateSet = q.now
}

func (q *Queue) setStateSize(s *session, size int) {
	if s.stateSize > 0 {
		q.sessions.states--
	}
	q.size += int64(size) - int64(s.stateSize)
	if s.stateSize = int32(size); size > 0 {
		q.sessions.states++
	}
}

// SessionQuery asks for a page of session ids.
type SessionQuery struct {
	// StateSetAfter asks for the sessions whose state was set after that time. Zero
	// asks for all that have state, or a message in line or locked.
	StateSetAfter time.Time

	// Skip is how many to pass over. Pages fit together as long as no session starts or ends.
	Skip int

	// Max is the most to return: 100 if it is zero, and never more than 10,000.
	Max int
}

// ListSessions returns the ids that match the query, in no promised order.
func (q *Queue) ListSessions(now time.Time, query SessionQuery) ([]SessionID, error) {
	q.Tick(now)
	if err := q.checkSessions(); err != nil {
		return nil, err
	}
	switch {
	case query.Skip < 0:
		return nil, invalid("Skip", "%d is negative: use zero for the first page", query.Skip)
	case query.Max < 0:
		return nil, invalid("Max", "%d is negative: use zero for 100", query.Max)
	case query.Max == 0:
		query.Max = 100
	}
	var ids []SessionID
	for _, s := range q.sessions.byNumber {
		switch {
		case s == nil || !query.matches(s):
		case query.Skip > 0:
			query.Skip--
		case len(ids) == min(query.Max, maxListed):
			return ids, nil
		default:
			ids = append(ids, s.id)
		}
	}
	return ids, nil
}

func (query *SessionQuery) matches(s *session) bool {
	if !query.StateSetAfter.IsZero() {
		return s.stateSize > 0 && s.stateSet > instantOf(query.StateSetAfter)
	}
	return s.stateSize > 0 || !s.line.empty() || s.borrowed > 0 || s.holder != nil && s.holder.locks.Len() > 0
}
