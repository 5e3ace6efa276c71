package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/peer"
	"github.com/peeklock/peeklock/internal/storage"
)

// An entity moves as it recovers from a failure: its owner drops the state and lets
// the step in flight land, and the next owner loads it. This file is what an actor
// does in a cluster besides.

// patience is how long requests wait at an entity's home for its last owner to let go.
const patience = peer.Term + 2*peer.Beat

// seat is where an actor stands in a cluster.
type seat struct {
	home    string
	taken   storage.LeaseID // the lease under which the store may have the entity as ours
	waiting time.Time       // since when another has had it, or zero
	offers  int64           // how many shipments have left here
	offered map[journal.EntityID][2]int64

	recalled command.ID // requests up to this one were canceled for want of a home
}

type (
	placed   struct{} // its home or the node's lease may have changed
	released struct {
		err    error
		undone storage.LeaseID // if set, this is no answer: a late Take has undone an earlier release
	}
	relayed struct {
		to    *request
		reply *command.Reply
	}
)

var errMoved = errors.New("it is moving to another node")

func (a *queueActor) isAway() bool { return a.ns.node != nil && a.seat.home != a.ns.node.mesh.Self() }

func (a *queueActor) place() {
	node := a.ns.node
	if node == nil {
		return
	}
	a.seat.home = node.homeOf(a.entity)
	if a.state != nil && (a.isAway() || a.state.lease != node.lease.ID()) {
		a.drop(errMoved)
	}
	if a.seat.home != "" {
		return
	}
	for r := range a.unanswered.all {
		if r.stage == passed {
			a.seat.recalled = max(a.seat.recalled, r.id)
			r.sent.Cancel()
		}
	}
}

// mayTell reports whether the state can still be the only one. A commit is fenced by
// the store. A hand-out writes nothing, so only the lease stands between it and a successor's.
func (a *queueActor) mayTell(lease storage.LeaseID) bool {
	if a.ns.node == nil || a.ns.node.lease.Holds(lease) {
		return true
	}
	a.drop(storage.ErrRevoked)
	return false
}

// relay is the actor's work while the entity's home is elsewhere.
func (a *queueActor) relay() {
	rec, node := &a.recovery, a.ns.node
	if rec.cause != nil {
		for r := range a.unanswered.all {
			if r.stage == started {
				a.finish(r, &command.Reply{Err: errAfter(r, rec.cause)})
			}
		}
		rec.cause, rec.refuse, a.seat.waiting = nil, false, time.Time{}
		a.setHealth(nil)
	}
	for ; len(a.inbox) > 0; a.inbox = dropFirst(a.inbox) {
		if r := a.inbox[0]; r.stage == queued {
			a.pass(r)
		}
	}
	if lease := a.seat.taken; lease != 0 && a.seat.home != "" && !rec.loading && rec.timer == nil && a.stopping == nil {
		rec.loading = true
		a.ns.errands.Schedule(func() {
			ctx, cancel := context.WithTimeout(a.ns.life, patience)
			defer cancel()
			a.tell(released{err: node.store.Release(ctx, lease, storage.Subject(a.id))})
		})
	}
}

func (a *queueActor) noteRelease(m released) {
	rec := &a.recovery
	if m.undone != 0 {
		a.seat.taken = cmp.Or(a.seat.taken, m.undone)
		return
	}
	if rec.loading = false; m.err == nil {
		a.seat.taken = 0
		return
	}
	rec.timer = clockx.Real().At(clockx.Real().Now().Add(reloadPause), func() { a.tell(reloadDue{}) })
}

func (a *queueActor) pass(r *request) {
	// What another node has passed here goes no further, or two that disagree would
	// play catch. An edit rests on a revision that only the owner knows.
	if tx, ok := r.cmd.(*command.Transact); r.foreign || a.seat.home == "" || ok && tx.Edit != nil {
		a.finish(r, &command.Reply{Err: errAfter(r, errMoved)})
		return
	}
	if !a.passCredit(r) {
		r.stage = passed
		r.sent = a.ns.node.links.Send(a.seat.home, a.targetOf(r), r.cmd, func(reply *command.Reply) { a.tell(relayed{r, reply}) })
		switch r.cmd.(type) {
		case *command.Attach, *command.Follow, *command.Receive, *command.AcceptNextSession:
			a.readmit(r) // or idle receivers would keep the senders out; the owner bounds them
		}
	}
}

// passCredit reports whether r is credit, which goes wherever its stream did.
func (a *queueActor) passCredit(r *request) bool {
	credit, ok := r.cmd.(*command.Credit)
	if ok {
		if stream := a.unanswered.named[credit.Stream]; stream != nil && stream.stage == passed {
			stream.sent.Credit(a.targetOf(r), *credit)
		}
		a.finish(r, &command.Reply{})
	}
	return ok
}

func (a *queueActor) targetOf(r *request) peer.Target {
	return peer.Target{Entity: a.id, Name: a.name, Place: r.place}
}

func (a *queueActor) passBack(m relayed) {
	switch r := m.to; {
	case r.stage == passed && r.stream() && m.reply.Err == nil:
		r.reply(m.reply)
	case r.id <= a.seat.recalled && errors.Is(m.reply.Err, command.ErrCanceled):
		a.finish(r, &command.Reply{Err: errAfter(r, storage.ErrRevoked)})
	default:
		a.finish(r, m.reply)
	}
}

// awaitsOwner reports whether a load has failed only because the entity is on its
// way here, or has just been deleted. That is no fault, unless it lasts.
func (a *queueActor) awaitsOwner(err error) bool {
	if a.ns.node == nil || !errors.Is(err, storage.ErrHeld) && !errors.Is(err, journal.ErrNoEntity) {
		a.seat.waiting = time.Time{}
		return false
	}
	now := clockx.Real().Now()
	if a.seat.waiting.IsZero() {
		a.seat.waiting = now
	}
	return now.Sub(a.seat.waiting) < patience
}

// isOvertaken reports whether r is an offer of transfers that a later one has come before.
func (a *queueActor) isOvertaken(r *request) bool {
	cmd, ok := r.cmd.(*command.Arrive)
	if !ok || a.ns.node == nil {
		return false
	}
	if last := a.seat.offered[cmd.Source]; cmd.Offer[0] < last[0] || cmd.Offer[0] == last[0] && cmd.Offer[1] < last[1] {
		return true
	}
	if a.seat.offered == nil {
		a.seat.offered = map[journal.EntityID][2]int64{}
	}
	a.seat.offered[cmd.Source] = cmd.Offer
	return false
}

// The calls that nodes make of each other.
const (
	verbSync    = "sync"
	verbProbe   = "probe"
	verbDelete  = "delete"  // the argument is an entity's kind, a space and its name
	verbUnheard = "unheard" // a path
)

// host is a node as the others see it.
type host struct{ *node }

func (h host) Run(to peer.Target, cmd command.Command, reply func(*command.Reply)) (command.ID, func(), error) {
	e := h.ns.entity(to.Name)
	if e == nil || e.id != to.Entity {
		if err := h.sync(h.ns.life); err != nil {
			return 0, nil, err
		}
		if e = h.ns.entity(to.Name); e == nil || e.id != to.Entity {
			return 0, nil, errDeleted
		}
	}
	p := e.rootPort()
	r := p.newRequest(cmd, reply)
	r.place, r.foreign = to.Place, true
	return r.id, func() { p.Cancel(r.id) }, e.deliver(r)
}

func (h host) Do(verb, argument string) error {
	switch verb {
	case verbSync:
		h.look(h.ns.life)
		return h.sync(h.ns.life)
	case verbProbe:
		if !h.isMember() || h.leaving.Load() {
			return peer.ErrNoMember
		}
		return nil
	case verbDelete:
		kind, name, _ := strings.Cut(argument, " ")
		return h.ns.deleteHere(h.ns.life, name, kind)
	case verbUnheard:
		h.ns.tellUnheard(argument)
		return nil
	}
	return fmt.Errorf("%w: another node does not know the call %.60q, so finish upgrading all nodes", broker.ErrUnavailable, verb)
}
