package consumers

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

// Session is the session of the message that a session pool's handler was given.
// Its state is stored at once, apart from the message's settlement: a handler
// that sets it and then fails will see it on the next delivery.
type Session struct{ accepted *actors.Session }

type sessionKey struct{}

// SessionOf returns the session behind a handler's context, or nil outside a session pool.
func SessionOf(ctx context.Context) *Session {
	s, _ := ctx.Value(sessionKey{}).(*Session)
	return s
}

var errNoSession = invalid("Session", "this context has none: run the handler in a pool from NewSessionPool")

// State returns what was last stored with the session, or nil.
func (s *Session) State(ctx context.Context) ([]byte, error) {
	if s == nil {
		return nil, errNoSession
	}
	return s.accepted.State(ctx)
}

// SetState stores state with the session. An empty one clears it.
func (s *Session) SetState(ctx context.Context, state []byte) error {
	if s == nil {
		return errNoSession
	}
	return s.accepted.SetState(ctx, state)
}

func (r *run) serveSessions() {
	turns := newRound(r)
	extra := newSlots(0) // the workers beyond Concurrency
	defer r.startScaling(extra)()
	var workers sync.WaitGroup
	for range r.config.Concurrency {
		workers.Go(func() {
			for r.sitOutHold() {
				for session := r.accept(); session != nil; {
					session = r.serve(session, turns, func() bool { return true })
				}
			}
		})
	}
	// An extra worker lasts only while it has a session, so one wait serves them all.
	for extra.await(r.taking) && r.sitOutHold() {
		switch session := r.accept(); {
		case session == nil:
		case extra.takeUpTo(1) == 0: // the pool shrank during the wait
			r.conclude(session.Close)
		default:
			workers.Go(func() {
				defer extra.free()
				for session != nil {
					session = r.serve(session, turns, func() bool { return extra.spare() >= 0 })
				}
			})
		}
	}
	workers.Wait()
}

// accept waits for a session. It returns nil if the run stops taking.
func (r *run) accept() (session *actors.Session) {
	r.persist(func() (err error) {
		session, err = r.queue.AcceptNextSession(r.taking)
		return err
	})
	return session
}

// serve handles an accepted session's messages, in turns while its worker is
// needed, and closes it. It returns the next session to serve, if it has accepted one.
func (r *run) serve(session *actors.Session, turns *round, needed func() bool) *actors.Session {
	v := &visit{run: r, session: session}
	v.lease = r.keep(session.LockedUntil(), r.faults.Load(), broker.ErrSessionLockLost, func(ctx context.Context) (time.Time, error) {
		return session.RenewLock(ctx, 0)
	})
	defer v.leave()
	for v.takeTurn() && needed() {
		if next := turns.after(session.ID()); next != nil {
			return next
		}
	}
	return nil
}

// visit is one worker's hold on one session.
type visit struct {
	*run
	session *actors.Session
	lease   *lease
	line    []*broker.ReceivedMessage // received, and seen by no handler

	// A session lock that expires counts a delivery for every message under it. So
	// nothing is prefetched until one message is through: one that killed its last
	// consumer comes first, and this time it takes no others down with it.
	proven bool

	unreadable bool // a receive failed, and would again
}

// leave closes the session, which releases what was prefetched with no delivery
// counted. After a receive that failed for good, as a damaged message's does, it
// lets the lock expire instead: that counts, so the message is dead-lettered in
// the end, and until then other sessions have their turn.
func (v *visit) leave() {
	v.lease.end()
	if !v.unreadable {
		v.conclude(v.session.Close)
	}
}

// takeTurn reports whether the session used its whole turn and may have another.
func (v *visit) takeTurn() bool {
	for left := v.config.MessagesPerTurn; left > 0; left-- {
		if len(v.line) == 0 && !v.receive(left) {
			return false
		}
		if !v.admit(v.lease) || !v.handleFirst() {
			return false
		}
		v.proven = true
	}
	return true
}

func (v *visit) receive(limit int) bool {
	options := actors.ReceiveOptions{Max: 1, NoWait: true}
	if v.proven {
		options.Max = min(1+v.config.Prefetch, limit)
	}
	var err error
	if v.line, err = v.session.ReceiveBatch(v.taking, options); err != nil && !errors.Is(err, broker.ErrNoMessage) {
		v.absorbUnlessStopped(err)
		v.unreadable = !transient(err) && v.taking.Err() == nil
	}
	return err == nil
}

// handleFirst reports whether the session may go on. After a failure it may
// not: the later messages must go back, to wait behind the retry.
func (v *visit) handleFirst() bool {
	message := v.line[0]
	v.line = v.line[1:]
	result := v.start(context.WithValue(v.lease.ctx, sessionKey{}, &Session{v.session}), v.lease, message)
	select {
	case failure := <-result:
		v.lease.limitTo(time.Time{})
		return v.settle(&v.session.Receiver, message, failure) && !v.lease.hasLapsed()
	case <-v.lease.lapsed:
	case <-v.taking.Done():
	}
	// The lock may now expire under this handler, and must not count against the others.
	v.release(&v.session.Receiver, v.line...)
	v.settle(&v.session.Receiver, message, <-result)
	return false
}
