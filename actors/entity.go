package actors

import (
	"context"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"golang.org/x/sync/semaphore"

	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/peer"
	"github.com/peeklock/peeklock/internal/storage"
)

// entity is the outside of an actor: the part that any goroutine may touch.
type entity struct {
	mailbox
	ns       *Namespace
	lastID   atomic.Uint64
	hasCache atomic.Bool
	room     semaphore.Weighted
	inside   queueActor // here to be near the mailbox, and for the spawner alone to name

	id   journal.EntityID
	name string
	kind string // journal.KindQueue or one of its like

	directory directory
	shelf     shelf

	stopped  chan struct{}
	failures atomic.Uint64 // how often its actor has dropped its state

	idleUnder atomic.Pointer[storage.Tenure] // in a cluster, set when it is found idle
}

// request is the local envelope around a command.
type request struct {
	id    command.ID
	cmd   command.Command
	place journal.Place
	reply func(*command.Reply)

	room, sharedRoom int64 // what it was admitted with
	foreign          bool  // another node has passed it here
	unawaited        bool  // it holds no room, and nobody hears its reply

	// The rest belongs to the actor.
	stage        stage
	receiver     *receiver      // while it stands in a line
	held         *command.Reply // its reply, while that waits for the store
	sent         peer.Sent      // while another node has it
	mayBeStored  bool
	older, newer *request // see requests
}

type stage uint8

const (
	queued stage = iota
	started
	passed // to another node
	finished
)

func (r *request) stream() bool { return command.IsStream(r.cmd) }

// port is the way to one of an entity's queues.
type port struct {
	*entity
	about *description
	place journal.Place
}

func (e *entity) portTo(about *description, part journal.Part) port {
	return port{e, about, journal.Place{Sub: about.Load().Sub, Part: part}}
}

func (e *entity) rootPort() port { return port{entity: e, about: &e.directory.root} }

func (p port) Entity() journal.EntityID { return p.id }

func (p port) Place() journal.Place { return p.place }

func (p port) newRequest(cmd command.Command, reply func(*command.Reply)) *request {
	if reply == nil {
		reply = func(*command.Reply) {}
	}
	return &request{id: command.ID(p.lastID.Add(1)), cmd: cmd, place: p.place, reply: reply}
}

func (p port) Submit(ctx context.Context, cmd command.Command, reply func(*command.Reply)) (command.ID, error) {
	r := p.newRequest(cmd, reply)
	if err := p.admit(ctx, r); err != nil {
		return 0, err
	}
	if err := p.deliver(r); err != nil {
		p.readmit(r)
		return 0, err
	}
	return r.id, nil
}

func (p port) Post(cmd command.Command, reply func(*command.Reply)) {
	r := p.newRequest(cmd, reply)
	r.unawaited = reply == nil
	if err := p.deliver(r); err != nil {
		r.reply(&command.Reply{Err: err})
	}
}

func (p port) Cancel(id command.ID) { p.tell(cancelRequest(id)) }

// spawner starts actors, one at a time. They share their Props, which Proto.Actor reads for every message.
type spawner struct {
	props *actor.Props
	next  *entity
}

func (n *Namespace) start(e *entity, s *state) {
	sp := &n.spawner
	if sp.props == nil {
		sp.props = actor.PropsFromProducer(func() actor.Actor { return &sp.next.inside },
			actor.WithDispatcher(n.errands), actor.WithMailbox(func() actor.Mailbox { return &sp.next.mailbox }))
	}
	sp.next, e.inside = e, queueActor{entity: e, state: s, unanswered: requests{named: map[command.ID]*request{}}}
	n.system.Root.Spawn(sp.props)
	sp.next = nil
}

// close has the actor finish the requests that it has, answer those who wait
// with reason, and stop. It closes e.stopped when it has.
func (e *entity) close(reason error) {
	if e.closeWith(stopActor{reason}, reason) {
		e.directory.endTerms()
	}
}

func (e *entity) isClosed() bool { return e.whyClosed() != nil }

// isServiceBus reports whether it is a queue or a topic.
func (e *entity) isServiceBus() bool {
	return e.kind == journal.KindQueue || e.kind == journal.KindTopic
}

func (e *entity) setHealth(cause error) {
	if cause == nil {
		e.ns.down.Delete(e)
	} else {
		e.ns.down.Store(e, cause)
	}
}
