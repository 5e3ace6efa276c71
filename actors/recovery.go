package actors

import (
	"cmp"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
)

// After a panic or a failed commit, memory may say what the store does not.
// The actor does not try to repair that. It drops its state, waits for the step
// in flight, answers everyone who was relying on that state, and loads the
// queue again, just as a restart would. Other queues do not notice.

type recovery struct {
	cause   error        // why there is no state
	refuse  bool         // the last load failed too, so do not keep callers waiting
	loading bool         // a load is running
	timer   clockx.Timer // a load is waiting for its turn
	last    time.Time    // when the last one began, in real time
	begun   bool         // it has been without a state before
	retired bool         // the actor has stopped
}

// reloadPause keeps a fault that comes back at once from spinning.
const reloadPause = 250 * time.Millisecond

type (
	reloadDue struct{}
	reloaded  struct {
		state *state
		err   error
	}
)

// load reads an entity from the store, but for its bodies. A new one is loaded from nil.
func (e *entity) load(record journal.Entity, from storage.Reader) (*state, error) {
	s := &state{journal: *journal.New(e.id), entity: e}
	load := s.loadQueues
	if record.Kind == journal.KindHub {
		load = s.loadHub
	}
	if err := catching(func() error { return load(record, from) }); err != nil {
		return nil, err
	}
	return s, nil
}

// reload reads the description too, since the commit that failed may have changed it.
// In a cluster it takes the entity anew, after which that commit can no longer arrive.
func (e *entity) reload(lease storage.LeaseID) (m reloaded) {
	var record journal.Entity
	var tenure storage.Tenure
	if node := e.ns.node; node != nil {
		tenure, record, m.err = node.take(e, lease)
	} else {
		record, m.err = journal.ReadEntity(e.ns.store, e.name)
	}
	if m.err == nil {
		m.state, m.err = e.load(record, e.ns.store)
	}
	if node := e.ns.node; node != nil && tenure.Epoch != 0 && !node.lease.Holds(lease) {
		node.catalog.doubt(e.name) // the load may have published descriptions that a successor has changed
	}
	if m.err == nil {
		m.state.lease, m.state.tenure = lease, tenure
		if e.kind != journal.KindHub {
			m.state.host.NoteUnheard() // the notice may have gone with the old state
		}
	}
	return m
}

func (a *queueActor) fail(cause error) {
	if a.state == nil {
		return
	}
	a.ns.log.Error("a queue dropped its state and will reload", "entity", a.name, "cause", cause)
	a.drop(cause)
	a.setHealth(cause)
}

func (a *queueActor) drop(cause error) {
	a.state, a.recovery.cause = nil, cause
	a.failures.Add(1)
	a.stopAlarm()
	a.reportCache()
}

// recover is the actor's work while it has no state.
func (a *queueActor) recover() {
	rec := &a.recovery
	if a.flight != nil || rec.retired {
		return
	}
	if node := a.ns.node; node != nil && !rec.begun {
		rec.begun = true
		if lease, ok := node.catalog.inherited.LoadAndDelete(a.id); ok {
			a.seat.taken = lease.(storage.LeaseID)
		}
	}
	if a.isAway() {
		a.relay()
		return
	}
	// A courier must be back before its transfers are shipped again. It may be
	// waiting for this very actor, so until then nobody is kept waiting.
	refuse := rec.refuse || a.couriers > 0 || a.stopping != nil || a.ns.store.Err() != nil
	if refuse || !rec.loading && rec.timer == nil {
		for r := range a.unanswered.all {
			if r.stage == started || r.stage == queued && refuse {
				a.finish(r, &command.Reply{Err: errAfter(r, cmp.Or(rec.cause, errMoved))})
			}
		}
	}
	if refuse {
		a.inbox = nil
	}
	if rec.loading || rec.timer != nil || a.couriers > 0 || a.stopping != nil || a.ns.store.Err() != nil {
		return
	}

	system := clockx.Real()
	if due := rec.last.Add(reloadPause); system.Now().Before(due) {
		rec.timer = system.At(due, func() { a.tell(reloadDue{}) })
		return
	}
	rec.loading, rec.last = true, system.Now()
	var lease storage.LeaseID
	if node := a.ns.node; node != nil {
		lease = node.lease.ID()
		a.seat.taken = lease
	}
	a.ns.errands.Schedule(func() { a.tell(a.reload(lease)) })
}

func (a *queueActor) resume(m reloaded) {
	rec := &a.recovery
	if a.awaitsOwner(m.err) || a.isAway() {
		rec.loading, rec.refuse, rec.cause = false, false, errMoved
		return
	}
	if m.err != nil && !rec.refuse {
		a.ns.log.Error("a queue cannot reload, and will keep trying", "entity", a.name, "cause", m.err)
	}
	a.state = m.state
	rec.loading, rec.refuse, rec.cause = false, m.err != nil, m.err
	a.setHealth(m.err)
	a.place() // the lease may have changed meanwhile
}
