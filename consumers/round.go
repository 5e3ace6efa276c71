package consumers

import (
	"errors"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

// The queue hands out the session whose first message is oldest. Left to that,
// two long backlogs would swap places until they ran out, while a third waited.
// So a pool remembers who has had a full turn in this round, and passes over them
// by holding them for a moment while it asks for the next.

// roundSize is how many busy sessions a round has, beyond one for each worker.
// Passing over one costs two calls, so later ones wait their turn by age instead.
const roundSize = 64

type round struct {
	*run
	choosing chan struct{} // one worker at a time, or each would hide sessions from the other
	served   map[broker.SessionID]bool
}

func newRound(r *run) *round {
	return &round{run: r, choosing: make(chan struct{}, 1), served: map[broker.SessionID]bool{}}
}

// after accepts the session that should follow one that has used its turn and is
// still held. It returns nil if none is waiting.
func (r *round) after(id broker.SessionID) *actors.Session {
	r.choosing <- struct{}{} // whoever has it gives up when the run stops taking
	defer func() { <-r.choosing }()
	if r.taking.Err() != nil {
		return nil
	}
	if len(r.served) >= r.config.MaxConcurrency+roundSize {
		clear(r.served)
	}
	r.served[id] = true

	next, passedOver := r.acceptUnserved()
	if next == nil {
		clear(r.served)
		if len(passedOver) > 0 {
			next, passedOver = passedOver[0], passedOver[1:]
		}
	}
	for _, session := range passedOver {
		r.conclude(session.Close)
	}
	return next
}

func (r *round) acceptUnserved() (next *actors.Session, passedOver []*actors.Session) {
	for {
		session, err := r.queue.TryAcceptNextSession(r.taking)
		if err != nil {
			if !errors.Is(err, broker.ErrNoSession) {
				r.absorbUnlessStopped(err)
			}
			return nil, passedOver
		}
		if !r.served[session.ID()] {
			return session, passedOver
		}
		passedOver = append(passedOver, session)
	}
}
