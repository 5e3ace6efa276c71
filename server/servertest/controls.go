package servertest

import (
	"context"
	"time"

	"github.com/peeklock/peeklock/internal/faults"
)

// Advance moves the clock forward, and returns once everything that came due has
// happened, forwards between entities included. It works on a frozen clock too.
func (s *Server) Advance(d time.Duration) {
	s.t.Helper()
	s.check(s.controls.Advance(context.Background(), d))
}

// Freeze stops the clock, so that nothing expires or comes due but by an advance.
func (s *Server) Freeze() { s.Clock.Freeze() }

// Resume lets a frozen clock run on from where it stands.
func (s *Server) Resume() { s.Clock.Resume() }

// Reset removes all messages with their locks, all session state and duplicate
// history, and all faults. It keeps the entities, the clock and open links. It
// may be called from a cleanup.
func (s *Server) Reset() {
	s.t.Helper()
	_, err := s.controls.Reset(context.Background())
	s.check(err)
}

// Fault makes the operations of connected clients fail, but not those of
// [Server.Namespace]. The names are those of docs/testing.md.
type Fault struct {
	// Kind is "server-busy", "delay", "lost-lock", "drop-connection",
	// "unconfirmed-send", "unconfirmed-completion" or "lost-completion".
	Kind string

	// Entity is a path, such as "orders" or "events/Subscriptions/audit". Empty means all.
	Entity string

	// Operation is such as "send", "receive", "complete" or "renew-lock". Empty
	// means all that the kind can strike.
	Operation string

	// Count is how often it strikes. Zero means once or, with a Rate, without end.
	Count int

	// Rate is the chance that it strikes an operation, up to 1. Zero means always.
	Rate float64

	// Seed goes with a Rate. The same seed gives the same run of hits and misses.
	Seed uint64

	// Delay is real time: how late a "delay" answers, or how long an unconfirmed
	// operation waits before its connection is cut.
	Delay time.Duration
}

// AddFault adds a fault, or fails the test. It returns a function that tells how
// often the fault has struck, which is zero once it has been removed.
func (s *Server) AddFault(f Fault) (struck func() int) {
	s.t.Helper()
	added, err := s.controls.AddFault(faults.Fault{
		Kind: faults.Kind(f.Kind), Entity: f.Entity, Operation: faults.Operation(f.Operation),
		Count: f.Count, Rate: f.Rate, Seed: f.Seed, Delay: f.Delay,
	})
	s.check(err)
	return func() int {
		for _, now := range s.controls.Faults.List() {
			if now.ID == added.ID {
				return now.Struck
			}
		}
		return 0
	}
}

// ClearFaults removes all faults.
func (s *Server) ClearFaults() { s.controls.Faults.Clear() }

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("servertest: %v", err)
	}
}
