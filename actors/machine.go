package actors

import (
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
)

// machine is the rules that an actor runs: those of queues, or of an event hub.
// Steps, bounds and recovery are the actor's, and the same for both.
type machine interface {
	// turn does the most urgent thing that needs no wait, and reports whether there was any.
	turn(a *queueActor, now time.Time) bool

	// run carries out one request.
	run(a *queueActor, now time.Time, r *request)

	// withdraw cancels a request that has been run, if it still can be.
	withdraw(a *queueActor, r *request)

	// rest ends a run of turns, and returns when the next is due.
	rest(a *queueActor) (due time.Time, ok bool)

	record() journal.Entity
}

// queues is the machine of a queue, a topic or a depot.
type queues struct{ *state }

func (s *state) loadQueues(record journal.Entity, from storage.Reader) (err error) {
	e := s.entity
	s.machine, s.lines, s.sessions = queues{s}, map[journal.Place]*line{}, map[broker.LockToken]*line{}
	s.host, err = broker.NewHost(e.ns.clock.Now(), record, &s.journal, func(to journal.Restorer) error {
		if from == nil {
			return nil
		}
		return journal.Replay(from, e.id, to)
	})
	if err != nil {
		return err
	}
	var all descriptions
	s.host.Report(&all)
	e.directory.reset(all)
	e.shelf.publish(s.host.Revision(), []journal.Span{{Prefix: true}}) // a commit that failed may have been stored
	return nil
}

// Deadlines go first, so every command sees what came due. Those who are waiting
// go next, so a newcomer cannot take a message from under them.
func (m queues) turn(a *queueActor, now time.Time) bool {
	return m.host.TickOnce(now) || m.serve(now) || m.endDrains() || !m.host.Reading() && a.runNext(now)
}

func (m queues) withdraw(a *queueActor, r *request) {
	switch {
	case r.receiver != nil && r.stream():
		m.dismiss(r.receiver, command.ErrCanceled) // after the deliveries on their way
	case r.receiver != nil:
		m.remove(r.receiver)
		a.finish(r, &command.Reply{Err: command.ErrCanceled})
	case !r.stream() && m.giveBack(r):
		a.finish(r, &command.Reply{Err: command.ErrCanceled})
	}
}

func (m queues) rest(a *queueActor) (time.Time, bool) {
	a.ship()
	a.retireIfIdle()
	due, ok := m.host.NextDeadline()
	return due, ok && !m.host.Reading() // the store's answer will wake us
}

func (m queues) record() journal.Entity { return m.host.Record() }
