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
	n := s.entity.ns
	if node := n.node; node != nil && !node.hosting.Load() {
		if home := node.place(servicesKey); home != "" && home != node.mesh.Self() {
			s.onceStored(func() { node.links.Tell(home, verbUnheard, path+part.Suffix()) })
		}
	} else if n.onUnheard.Load() != nil {
		s.onceStored(func() { n.tellUnheard(path + part.Suffix()) })
	}
}

func (n *Namespace) tellUnheard(path string) {
	if tell := n.onUnheard.Load(); tell != nil && *tell != nil {
		(*tell)(path)
	}
}
