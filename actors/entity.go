package actors

import (
	"context"
	"sync"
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
	ns   *Namespace
	id   journal.EntityID
	name string
	kind string // journal.KindQueue or one of its like

	directory directory
	shelf     shelf

	room   *semaphore.Weighted
	lastID atomic.Uint64

	// A mailbox drops what reaches it after its actor has stopped, and the caller
	// would wait for ever. So requests are sent under this lock, and none after
	// the one message that tells the actor to stop.
	gate   sync.RWMutex
	pid    *actor.PID
	closed error // if not nil, why no request is taken
	silent bool  // nothing at all is sent any more

	stopped  chan struct{}
	hasCache atomic.Bool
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

	// The rest belongs to the actor.
	stage       stage
	receiver    *receiver      // while it stands in a line
	held        *command.Reply // its reply, while that waits for the store
	sent        peer.Sent      // while another node has it
	mayBeStored bool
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
	part  journal.Part
}

func (e *entity) rootPort() port { return port{e, &e.directory.root, journal.Main} }

func (p port) Entity() journal.EntityID { return p.id }

func (p port) Place() journal.Place { return journal.Place{Sub: p.about.Load().Sub, Part: p.part} }

func (p port) newRequest(cmd command.Command, reply func(*command.Reply)) *request {
	if reply == nil {
		reply = func(*command.Reply) {}
	}
	return &request{id: command.ID(p.lastID.Add(1)), cmd: cmd, place: p.Place(), reply: reply}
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
	if err := p.deliver(r); err != nil {
		r.reply(&command.Reply{Err: err})
	}
}

func (p port) Cancel(id command.ID) { p.tell(cancelRequest(id)) }

func (e *entity) deliver(r *request) error {
	e.gate.RLock()
	defer e.gate.RUnlock()
	if e.closed == nil {
		e.ns.system.Root.Send(e.pid, r)
	}
	return e.closed
}

// tell sends the actor a message that needs no answer.
func (e *entity) tell(message any) {
	e.gate.RLock()
	defer e.gate.RUnlock()
	if !e.silent {
		e.ns.system.Root.Send(e.pid, message)
	}
}

func (e *entity) start(s *state) {
	a := &queueActor{entity: e, state: s, unanswered: map[command.ID]*request{}}
	props := actor.PropsFromProducer(func() actor.Actor { return a }, actor.WithDispatcher(e.ns.errands))
	e.gate.Lock() // an alarm may ring before Spawn has returned
	defer e.gate.Unlock()
	e.pid = e.ns.system.Root.Spawn(props)
}

// close has the actor finish the requests that it has, answer those who wait
// with reason, and stop. It closes e.stopped when it has.
func (e *entity) close(reason error) {
	e.gate.Lock()
	defer e.gate.Unlock()
	if e.closed == nil {
		e.closed = reason
		e.directory.endTerms()
		e.ns.system.Root.Send(e.pid, stopActor{reason})
	}
}

func (e *entity) isClosed() bool { return e.whyClosed() != nil }

func (e *entity) whyClosed() error {
	e.gate.RLock()
	defer e.gate.RUnlock()
	return e.closed
}

// isServiceBus reports whether it is a queue or a topic.
func (e *entity) isServiceBus() bool {
	return e.kind == journal.KindQueue || e.kind == journal.KindTopic
}

// silence reports whether this call was the one to end all sending.
func (e *entity) silence() bool {
	e.gate.Lock()
	defer e.gate.Unlock()
	was := e.silent
	e.silent = true
	return !was
}

func (e *entity) setHealth(cause error) {
	if cause == nil {
		e.ns.down.Delete(e)
	} else {
		e.ns.down.Store(e, cause)
	}
}
