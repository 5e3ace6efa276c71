package actors

import (
	"fmt"
	"runtime/debug"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
)

// queueActor owns a queue with its dead letters, a topic with all its subscriptions, or
// an event hub. Its fields need no lock: Proto.Actor calls Receive for one message at a time.
type queueActor struct {
	*entity

	state *state // nil from a failure until the reload

	unanswered requests   // every request, from arrival to its last reply
	inbox      []*request // arrived, and not yet carried out
	flight     *flight    // the step that is with the store, if any
	flightRoom flight     // what that points to
	spare      []answer   // room for the next step's answers

	alarm   clockx.Timer // wakes the actor for the queue's next deadline
	alarmAt time.Time

	recovery recovery
	seat     seat
	couriers int   // shipments on their way to other entities
	cached   int   // what the namespace's cache budget has on record for us
	stopping error // if not nil: finish what has arrived, then answer waiters with this
}

// state is all that a failure throws away.
type state struct {
	journal journal.Journal
	machine machine

	// An event hub has none of these.
	host      broker.Host
	mainLine  line                       // who waits on the entity's own queue,
	lines     map[journal.Place]*line    // on each of its others,
	sessions  map[broker.LockToken]*line // and on each accepted session
	stirred   []*line                    // those that may have something to get
	draining  []*receiver
	receivers int

	held   []answer // what waits for the open step
	entity *entity

	// In a cluster, what it was loaded under.
	lease  storage.LeaseID
	tenure storage.Tenure
}

// Besides *request, the mailbox takes these, and the results of the actor's
// own errands (step.go, recovery.go, courier.go, relay.go).
type (
	cancelRequest command.ID
	wakeUp        struct{}
	shedCache     struct{}
	storeFailed   struct{}
	stopActor     struct{ reason error }
)

// Receive implements actor.Actor.
func (a *queueActor) Receive(c actor.Context) {
	if _, ok := c.Message().(*actor.Stopped); ok {
		close(a.stopped)
		return
	}
	// A panic is caught here, not left to a supervisor: a restarted actor would
	// have forgotten who is waiting for an answer.
	landing, _ := c.Message().(*flight)
	if landing == nil {
		a.guard(a.catchUp)
	}
	a.guard(func() { a.take(c.Message()) })
	if landing != nil && landing.last && a.state != nil {
		return
	}
	for done := false; !done; { // after a panic, the next pass answers the callers and reloads
		done = a.guard(a.work)
	}
	if a.stopping != nil && len(a.inbox) == 0 && a.flight == nil && !a.recovery.loading && a.couriers == 0 {
		a.stop(c)
	}
}

func (a *queueActor) take(message any) {
	switch m := message.(type) {
	case *request:
		a.unanswered.add(m)
		a.inbox = append(a.inbox, m)
	case cancelRequest:
		a.cancel(command.ID(m))
	case *flight:
		a.land(m)
	case shipped:
		a.closeShipment(m)
	case wakeUp:
		a.stopAlarm()
	case shedCache:
		a.shed()
	case storeFailed:
		a.fail(a.ns.store.Err())
	case reloadDue:
		a.recovery.timer = nil
	case reloaded:
		a.resume(m)
	case stopActor:
		a.stopping = m.reason
	case *actor.Started, placed:
		a.place()
	case relayed:
		a.passBack(m)
	case released:
		a.noteRelease(m)
	}
}

// maxStepBytes is how much a step may write and read. Past it, work waits for the store.
const maxStepBytes = 4 << 20

// work does all that can be done without waiting.
func (a *queueActor) work() {
	s := a.state
	if s == nil {
		a.recover()
		return
	}
	now := a.ns.clock.Now()
	for {
		idle := false
		for !idle && s.journal.Pending() < maxStepBytes {
			idle = !s.machine.turn(a, now)
		}
		if due, ok := s.machine.rest(a); ok {
			a.setAlarm(due)
		}
		if a.flight != nil {
			return
		}
		if a.flush(idle); a.state == nil {
			a.recover()
			return
		} else if idle {
			return
		}
	}
}

// runNext carries out the oldest request, and reports whether there was one.
func (a *queueActor) runNext(now time.Time) bool {
	if len(a.inbox) == 0 {
		return false
	}
	r := a.inbox[0]
	a.inbox = dropFirst(a.inbox)
	switch {
	case r.stage != queued: // it was canceled meanwhile
	case a.isOvertaken(r):
		a.finish(r, &command.Reply{Err: errAfter(r, errMoved)})
	default:
		r.stage = started
		a.state.machine.run(a, now, r)
	}
	return true
}

func dropFirst[T any](list []*T) []*T {
	if list[0] = nil; len(list) == 1 {
		return list[:0] // keep the room
	}
	return list[1:]
}

// setAlarm makes sure of a wake-up at the next deadline, before anyone is told
// of that deadline. An alarm that is too early is left alone: it costs one idle
// turn, where moving it would cost something for every message.
func (a *queueActor) setAlarm(due time.Time) {
	if a.alarm != nil && !due.Before(a.alarmAt) {
		return
	}
	if a.state.journal.Pending() >= maxStepBytes {
		return // the store's answer will wake us, and an overdue alarm would spin
	}
	a.stopAlarm()
	a.alarm, a.alarmAt = a.ns.clock.At(due, func() { a.tell(wakeUp{}) }), due
}

func (a *queueActor) stopAlarm() {
	if a.alarm != nil {
		a.alarm.Stop()
		a.alarm = nil
	}
}

// guard runs f, and turns a panic into a reload. It reports whether f returned.
func (a *queueActor) guard(f func()) (returned bool) {
	defer func() {
		if !returned {
			cause := fmt.Errorf("panic: %v", recover())
			a.ns.log.Error("a queue's actor panicked", "entity", a.name, "cause", cause, "stack", string(debug.Stack()))
			a.fail(cause)
		}
	}()
	f()
	return true
}

func (a *queueActor) stop(c actor.Context) {
	if !a.silence() {
		return
	}
	for r := range a.unanswered.all {
		err := a.stopping
		if r.stage == passed {
			if r.sent.Cancel(); !r.stream() {
				err = fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, err)
			}
		}
		a.guard(func() { a.finish(r, &command.Reply{Err: err}) })
	}
	a.stopAlarm()
	if a.recovery.timer != nil {
		a.recovery.timer.Stop()
	}
	a.state, a.recovery.retired = nil, true
	a.reportCache()
	a.setHealth(nil)
	c.Stop(c.Self())
}
