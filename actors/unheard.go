package actors

import "github.com/peeklock/peeklock/internal/journal"

// OnUnheard has tell called with the path of a queue, subscription or dead-letter
// queue that has come to hold a message and no receiver: by the first arrival, or
// by the last receiver's leaving. A receiver may be back by then, and one that
// takes a message at a time causes a call for each. tell runs on the actor's
// goroutine, and must not block. Nil stops the calls.
func (p Plumbing) OnUnheard(tell func(path string)) { p.Namespace.onUnheard.Store(&tell) }

// Unheard hears the entity's notice.
func (s *state) Unheard(path string, part journal.Part) {
	if tell := s.entity.ns.onUnheard.Load(); tell != nil && *tell != nil {
		s.onceStored(func() { (*tell)(path + part.Suffix()) })
	}
}
