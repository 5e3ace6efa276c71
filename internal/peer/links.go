package peer

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/marshal"
)

// Target says where on another node a command is to go.
type Target struct {
	Entity journal.EntityID
	Name   string
	Place  journal.Place
}

func (t Target) appendTo(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(b, uint64(t.Entity)), uint32(t.Place.Sub))
	return appendText(append(b, byte(t.Place.Part)), t.Name)
}

func readTarget(b []byte) (t Target, rest []byte, err error) {
	if len(b) < 13 {
		return t, nil, errMalformed
	}
	t.Entity = journal.EntityID(binary.BigEndian.Uint64(b))
	t.Place = journal.Place{Sub: journal.Sub(binary.BigEndian.Uint32(b[8:])), Part: journal.Part(b[12])}
	t.Name, rest, err = readText(b[13:])
	return t, rest, err
}

// Links is a node's way to the others. It has one link to each, so what one
// goroutine sends arrives in order. It is safe for concurrent use.
type Links struct {
	mesh    Mesh
	life    string // tells this process's links from those of an earlier one at its address
	dialing context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	links  map[string]*link
	serial uint64
	closed bool
}

// NewLinks dials nobody until it must.
func NewLinks(mesh Mesh) *Links {
	l := &Links{mesh: mesh, life: rand.Text(), links: map[string]*link{}}
	l.dialing, l.stop = context.WithCancel(context.Background())
	return l
}

type link struct {
	*wire
	address  string
	stopDial context.CancelFunc

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]waiter // nil once it has ended
}

type waiter struct {
	reply   func(*command.Reply)
	changes bool
}

// Sent is a command that is with another node.
type Sent struct {
	link *link
	id   uint64
}

// Send hands a command on, and does not wait. reply is called as by a
// [command.Port], but never before Send returns on the caller's own goroutine.
func (l *Links) Send(address string, to Target, cmd command.Command, reply func(*command.Reply)) Sent {
	sent := l.start(address, frameCommand, waiter{reply, !command.IsStream(cmd)}, func(dst []byte) ([]byte, error) {
		return marshal.AppendCommand(to.appendTo(dst), cmd)
	})
	if follow, ok := cmd.(*command.Follow); ok && follow.Reader.Next != nil {
		sent.report(follow.Reader.Next)
	}
	return sent
}

// report tells a hub's owner at each beat how far a reader has come, until its stream ends.
func (s Sent) report(next *atomic.Int64) {
	clockx.Real().At(clockx.Real().Now().Add(Beat), func() {
		s.link.mu.Lock()
		_, open := s.link.waiting[s.id]
		s.link.mu.Unlock()
		if open {
			s.link.send(frame{frameReached, s.id, func(dst []byte) []byte { return binary.BigEndian.AppendUint64(dst, uint64(next.Load())) }})
			s.report(next)
		}
	})
}

// Credit is [Links.Send] for the credit of the stream that s is.
func (s Sent) Credit(to Target, credit command.Credit) {
	credit.Stream = command.ID(s.id)
	s.link.send(frame{frameCommand, 0, func(dst []byte) []byte {
		dst, _ = marshal.AppendCommand(to.appendTo(dst), &credit) // it is only numbers
		return dst
	}})
}

// Cancel is [command.Port.Cancel].
func (s Sent) Cancel() { s.link.send(frame{kind: frameCancel, id: s.id}) }

// Call has another node's [Host.Do] carried out, and returns its error.
func (l *Links) Call(ctx context.Context, address, verb, argument string) error {
	result := make(chan error, 1)
	l.call(address, verb, argument, func(r *command.Reply) { result <- r.Err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, ctx.Err())
	}
}

// Tell is [Links.Call] with no wait, and no word of the outcome.
func (l *Links) Tell(address, verb, argument string) {
	l.call(address, verb, argument, func(*command.Reply) {})
}

func (l *Links) call(address, verb, argument string, reply func(*command.Reply)) {
	l.start(address, frameCall, waiter{reply, true}, func(dst []byte) ([]byte, error) { return append(appendText(dst, verb), argument...), nil })
}

func (l *Links) start(address string, kind byte, w waiter, encode func([]byte) ([]byte, error)) Sent {
	l.mu.Lock()
	defer l.mu.Unlock()
	k := l.links[address]
	if k == nil {
		k = l.open(address)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lastID++
	id := k.lastID
	k.waiting[id] = w
	k.send(frame{kind, id, func(dst []byte) []byte {
		encoded, err := encode(dst)
		if err != nil { // the other end refuses an empty frame, but could not say why
			k.answer(id, true, &command.Reply{Err: fmt.Errorf("%w: it cannot be sent to another node: %w", broker.ErrInvalidArgument, err)})
			return dst
		}
		return encoded
	}})
	return Sent{k, id}
}

// open needs the lock. A link is in the map for as long as it takes waiters.
func (l *Links) open(address string) *link {
	k := &link{wire: newWire(), address: address, waiting: map[uint64]waiter{}}
	var dialing context.Context
	dialing, k.stopDial = context.WithTimeout(l.dialing, silence)
	l.serial++
	k.send(frame{frameHello, l.serial, func(dst []byte) []byte { return append(appendText(dst, l.mesh.Self()), l.life...) }})
	l.links[address] = k
	closed, spawn := l.closed, l.running.Go
	if closed {
		spawn = func(f func()) { go f() } // which only answers
	}
	spawn(func() {
		reached, err := false, broker.ErrClosed
		if !closed {
			reached, err = l.run(dialing, k)
		}
		k.stopDial()
		l.mu.Lock()
		delete(l.links, address)
		l.mu.Unlock()
		k.end(reached, err)
	})
	return k
}

func (l *Links) run(dialing context.Context, k *link) (reached bool, _ error) {
	conn, err := l.mesh.Dial(dialing, k.address, purpose)
	if err != nil {
		return false, err
	}
	return true, k.run(conn, func(kind byte, id uint64, payload []byte) error {
		if kind != frameReply && kind != frameLast {
			return nil // a later release's
		}
		reply, err := marshal.ReadReply(payload)
		if err == nil {
			k.answer(id, kind == frameLast, reply)
		}
		return err
	})
}

func (k *link) answer(id uint64, last bool, reply *command.Reply) {
	k.mu.Lock()
	w, ok := k.waiting[id]
	if last {
		delete(k.waiting, id)
	}
	k.mu.Unlock()
	if ok {
		w.reply(reply)
	}
}

// end answers those who still wait. The cause is only told, since it must not be taken for one of the broker's.
func (k *link) end(reached bool, cause error) {
	k.finish()
	k.mu.Lock()
	waiting := k.waiting
	k.waiting = nil
	k.mu.Unlock()
	for _, w := range waiting {
		kind := broker.ErrUnavailable
		if reached && w.changes {
			kind = broker.ErrOutcomeUnknown
		}
		w.reply(&command.Reply{Err: fmt.Errorf("%w: the node %s does not answer: %s", kind, k.address, cause.Error())})
	}
}

// HasOtherName reports whether a node cannot be called because of [ErrOtherName].
func (l *Links) HasOtherName(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, Beat)
	defer cancel()
	conn, err := l.mesh.Dial(ctx, address, purpose)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, ErrOtherName)
}

// StopDialing fails what waits to reach any node but these, so that it can be tried at
// its new home. Links that are open stay, since a node that leaves still answers.
func (l *Links) StopDialing(but []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for address, k := range l.links {
		if !slices.Contains(but, address) {
			k.stopDial()
		}
	}
}

// Drop ends the links that there are, as a failure would. It does not wait.
func (l *Links) Drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, k := range l.links {
		k.finish()
	}
}

// Close writes what is queued, and returns once every link has ended.
func (l *Links) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.Drop()
	l.stop()
	l.running.Wait()
}
