package actors

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
)

// Session is an accepted session: nobody else gets its messages until it is
// closed or its lock expires. It receives and settles with the methods of
// [Receiver], and is safe for concurrent use. Once the lock is lost, calls
// that need it return [broker.ErrSessionLockLost], waiting ones too.
type Session struct {
	Receiver
	lockedUntil atomic.Pointer[time.Time]
}

// AcceptSession locks the named session, even one that has no messages yet. If
// someone has it, the error is [broker.ErrSessionCannotBeLocked].
func (q *Queue) AcceptSession(ctx context.Context, id broker.SessionID) (*Session, error) {
	return q.accept(ctx, &command.AcceptSession{Session: id})
}

// AcceptNextSession waits for a free session with a message ready, and locks it.
// If ctx ends first, no session is left locked.
func (q *Queue) AcceptNextSession(ctx context.Context) (*Session, error) {
	return q.accept(ctx, &command.AcceptNextSession{Wait: true})
}

// TryAcceptNextSession is [Queue.AcceptNextSession], but returns
// [broker.ErrNoSession] if there is none.
func (q *Queue) TryAcceptNextSession(ctx context.Context) (*Session, error) {
	return q.accept(ctx, &command.AcceptNextSession{})
}

func (q *Queue) accept(ctx context.Context, cmd command.Command) (*Session, error) {
	reply, err := q.port.call(ctx, "accept session", takes, cmd)
	if err != nil {
		return nil, err
	}
	s := &Session{Receiver: Receiver{port: q.port, session: reply.Session}}
	s.lockedUntil.Store(&reply.Session.LockedUntil)
	return s, nil
}

// ID returns the session's id.
func (s *Session) ID() broker.SessionID { return s.session.ID }

// LockedUntil returns when the lock expires, as of the last renewal.
func (s *Session) LockedUntil() time.Time { return *s.lockedUntil.Load() }

// RenewLock makes the session's lock, and so those of its messages, last until
// d from now, and returns that time. Zero means the queue's LockDuration.
func (s *Session) RenewLock(ctx context.Context, d time.Duration) (time.Time, error) {
	reply, err := s.port.call(ctx, "renew session lock", writes, &command.RenewSessionLock{Token: s.session.Token, Duration: d})
	if err != nil {
		return time.Time{}, err
	}
	s.lockedUntil.Store(&reply.LockedUntil[0])
	return reply.LockedUntil[0], nil
}

// State returns what this or an earlier holder stored with the session, or nil.
func (s *Session) State(ctx context.Context) ([]byte, error) {
	reply, err := s.port.call(ctx, "get session state", reads, &command.GetSessionState{Token: s.session.Token})
	if err != nil {
		return nil, err
	}
	return bytes.Clone(reply.State.Bytes()), nil
}

// SetState stores state with the session. An empty one clears it.
func (s *Session) SetState(ctx context.Context, state []byte) error {
	_, err := s.port.call(ctx, "set session state", writes, &command.SetSessionState{Token: s.session.Token, State: bytes.Clone(state)})
	return err
}

// Close frees the session. Its unsettled messages go back with no delivery
// counted, whereas a lock that expires counts one for each.
func (s *Session) Close(ctx context.Context) error {
	_, err := s.port.call(ctx, "close session", writes, &command.CloseSession{Token: s.session.Token})
	return err
}
