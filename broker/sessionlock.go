package broker

import (
	"fmt"
	"time"

	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/minheap"
)

// A session lock covers all the session's messages, later arrivals too. How it
// ends decides what happens to those that were delivered and not settled: a
// close gives them back as they were, while a holder that vanishes has failed
// to deliver them. Otherwise a message that crashes its consumer would come
// back for ever.

// SessionLock is the proof of an accepted session.
type SessionLock struct {
	ID          SessionID
	Token       LockToken
	LockedUntil time.Time
}

type sessionLock struct {
	minheap.Slot
	token   LockToken
	until   instant
	session *session
	who     string
	locks   minheap.Heap[*lock] // its unsettled deliveries
	stirred bool                // it is in entity.notices
}

func (l *sessionLock) Less(o *sessionLock) bool {
	return l.until < o.until || l.until == o.until && l.session.id < o.session.id
}

var (
	errNoSessions      = notAllowed("the queue has no sessions: use a plain receiver, or create the queue with RequiresSession")
	errSessionLockLost = fmt.Errorf("%w: it expired or was closed, or the message was already settled", ErrSessionLockLost)
)

// AcceptSession locks the named session, even one that has no messages yet.
func (q *Queue) AcceptSession(now time.Time, id SessionID) (SessionLock, error) {
	q.Tick(now)
	if err := q.checkSessions(); err != nil {
		return SessionLock{}, err
	}
	if err := checkID("SessionID", string(id)); err != nil {
		return SessionLock{}, err
	}
	s := q.sessions.named(id)
	if s.taken() {
		return SessionLock{}, s.errTaken()
	}
	return q.lockSession(s), nil
}

// AcceptNextSession locks the free session whose first message is the oldest,
// or returns [ErrNoSession].
func (q *Queue) AcceptNextSession(now time.Time) (SessionLock, error) {
	q.Tick(now)
	if err := q.checkSessions(); err != nil {
		return SessionLock{}, err
	}
	if q.sessions.free.Len() == 0 {
		return SessionLock{}, ErrNoSession
	}
	return q.lockSession(q.sessions.free.Min()), nil
}

func (q *Queue) checkSessions() error {
	if q.sessions == nil {
		return errNoSessions
	}
	return q.checkReceivable()
}

func (q *Queue) lockSession(s *session) SessionLock {
	l := &sessionLock{token: newToken(true), until: q.now.add(q.config.LockDuration), session: s, who: q.caller}
	s.holder, q.sessions.locks[l.token] = l, l
	q.sessions.expiries.Push(l)
	q.wakeBy(l.until)
	q.review(s)
	return SessionLock{ID: s.id, Token: l.token, LockedUntil: l.until.time()}
}

func (q *Queue) sessionLock(token LockToken) (*sessionLock, error) {
	if q.sessions == nil {
		return nil, errNoSessions
	}
	if l, ok := q.sessions.locks[token]; ok {
		return l, nil
	}
	return nil, errSessionLockLost
}

func (q *Queue) sessionLockDue() instant {
	if q.sessions == nil || q.sessions.expiries.Len() == 0 {
		return never
	}
	return q.sessions.expiries.Min().until
}

// RenewSessionLock is [Queue.RenewLock] for a session.
func (q *Queue) RenewSessionLock(now time.Time, token LockToken, d time.Duration) (time.Time, error) {
	q.Tick(now)
	until, err := q.renewal(d)
	if err != nil {
		return time.Time{}, err
	}
	l, err := q.sessionLock(token)
	if err != nil {
		return time.Time{}, err
	}
	l.until = until
	q.sessions.expiries.Push(l)
	q.wakeBy(l.until)
	return until.time(), nil
}

// CloseSession frees a session. Its unsettled messages go back with no delivery counted.
func (q *Queue) CloseSession(now time.Time, token LockToken) error {
	q.Tick(now)
	l, err := q.sessionLock(token)
	if err == nil {
		q.releaseSession(l)
	}
	return err
}

// AbandonSession frees the session of a holder that is known to have vanished,
// as the expiry of its lock would later: its unsettled messages are abandoned.
func (q *Queue) AbandonSession(now time.Time, token LockToken) error {
	q.Tick(now)
	l, err := q.sessionLock(token)
	if err == nil {
		q.failSession(l, q.now, insight.HolderVanished)
	}
	return err
}

func (q *Queue) releaseSession(holder *sessionLock) {
	q.endSession(holder, func(l *lock) { q.release(new(q.unlock(l))) })
}

func (q *Queue) failSession(holder *sessionLock, at instant, how insight.EventKind) {
	q.endSession(holder, func(l *lock) {
		q.noteLoss(l, at, how)
		q.fail(new(q.unlock(l)), at, 0)
	})
}

func (q *Queue) endSession(l *sessionLock, giveBack func(*lock)) {
	for l.locks.Len() > 0 {
		giveBack(l.locks.Min())
	}
	q.stirSession(l)
	q.use()
	delete(q.sessions.locks, l.token)
	q.sessions.expiries.Remove(l)
	l.session.holder = nil
	q.review(l.session)
}
