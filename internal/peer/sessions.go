package peer

import (
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
)

// sessions is the session locks that were taken over one link. A front frees the session
// of a client that vanishes. When the front's own node does, that falls to the owner.
type sessions struct {
	mu      sync.Mutex
	held    map[broker.LockToken]heldSession
	sweepAt int
	ended   bool
}

type heldSession struct {
	at    Target
	until time.Time
}

// note follows a command's last reply. It runs on the actor.
func (s *sessions) note(host Host, to Target, cmd command.Command, reply *command.Reply) {
	switch cmd := cmd.(type) {
	case *command.AcceptSession, *command.AcceptNextSession:
		if lock := reply.Session; lock != nil && !s.add(lock.Token, heldSession{to, lock.LockedUntil}) {
			go abandon(host, to, lock.Token) // which may wait for the store
		}
	case *command.RenewSessionLock:
		s.mu.Lock()
		defer s.mu.Unlock()
		if _, ok := s.held[cmd.Token]; ok && reply.Err == nil {
			s.held[cmd.Token] = heldSession{to, reply.LockedUntil[0]}
		}
	case *command.CloseSession:
		s.mu.Lock()
		defer s.mu.Unlock()
		if reply.Err == nil || errors.Is(reply.Err, broker.ErrSessionLockLost) {
			delete(s.held, cmd.Token)
		}
	}
}

// add reports false if the link has ended. Locks that nobody closes are forgotten once they have expired.
func (s *sessions) add(token broker.LockToken, h heldSession) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return false
	}
	if len(s.held) >= s.sweepAt {
		now := clockx.Real().Now()
		maps.DeleteFunc(s.held, func(_ broker.LockToken, h heldSession) bool { return h.until.Before(now) })
		s.sweepAt = 2*len(s.held) + 64
	}
	if s.held == nil {
		s.held = map[broker.LockToken]heldSession{}
	}
	s.held[token] = h
	return true
}

// end frees them all, and any that is taken later.
func (s *sessions) end(host Host) {
	s.mu.Lock()
	held := s.held
	s.held, s.ended = nil, true
	s.mu.Unlock()
	for token, h := range held {
		abandon(host, h.at, token)
	}
}

func abandon(host Host, at Target, token broker.LockToken) {
	_, _, _ = host.Run(at, &command.CloseSession{Token: token, Vanished: true}, func(*command.Reply) {}) // if that fails, the lock is gone
}
