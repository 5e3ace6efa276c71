package servicebus

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/payload"
)

// A client accepts a session by attaching a receiver with a session filter, and
// holds it for as long as that link lasts and it renews the lock.

const (
	sessionFilter     codec.Symbol = "com.microsoft:session-filter"
	sessionFilterCode uint64       = 0x137000000C

	defaultSessionWait = 65 * time.Second
)

// sessionRequest is what an attach asks of a queue with sessions.
type sessionRequest struct {
	id         *broker.SessionID // nil for the next one that has a message
	descriptor any               // the filter's, or nil if it was bare
	wait       time.Duration
}

// parseSessionRequest returns nil for a plain receiver. It refuses every other filter.
func parseSessionRequest(a *amqp.Attach) (*sessionRequest, error) {
	var wanted *sessionRequest
	for _, filter := range a.Source.Filter {
		if name, _ := codec.Text(filter.Key); name != string(sessionFilter) {
			return nil, errNotImplemented("The filter %.100q", name)
		}
		wanted = &sessionRequest{wait: milliseconds(a.Properties, "com.microsoft:timeout", defaultSessionWait)}
		value := filter.Value
		if described, ok := value.(codec.Described); ok {
			if described.Descriptor != any(sessionFilterCode) && described.Descriptor != any(sessionFilter) {
				return nil, errNotImplemented("A session filter of this kind, such as a non-exclusive one,")
			}
			wanted.descriptor, value = described.Descriptor, described.Value
		}
		if id, ok := codec.Text(value); ok {
			wanted.id = new(broker.SessionID(id))
		} else if value != nil {
			return nil, errArgument("The session filter holds a %v. It must be a session id, or null for any session.", codec.TypeOf(value))
		}
	}
	return wanted, nil
}

// milliseconds reads a client's time-out.
func milliseconds(properties codec.Map, name string, otherwise time.Duration) time.Duration {
	value, _ := properties.Get(name)
	if ms, ok := asInteger(value); ok {
		return time.Duration(min(max(ms, 0), math.MaxUint32)) * time.Millisecond
	}
	return otherwise
}

// acceptSession has a goroutine of its own, so that its wait holds up no other link.
func (r *receiver) acceptSession(ctx context.Context, wanted *sessionRequest) {
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.endWait()
	}()
	if r.strikeAccept(ctx) {
		return
	}
	var cmd command.Command = &command.AcceptNextSession{Wait: wanted.wait > 0, Who: r.who}
	if wanted.id != nil {
		cmd = &command.AcceptSession{Session: *wanted.id, Who: r.who}
	} else if wanted.wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, wanted.wait)
		defer cancel()
	}
	await := submit(ctx, r.port, cmd)
	reply, err := await()
	if errors.Is(err, command.ErrCanceled) {
		err = broker.ErrNoSession
	}
	if err != nil {
		r.link.Refuse(translate(err, r.link.Address()))
		r.end(false)
		return
	}

	// The id goes back in the form that it was asked in. No one form suits all SDKs.
	var filter any = string(reply.Session.ID)
	if wanted.descriptor != nil {
		filter = codec.Described{Descriptor: wanted.descriptor, Value: filter}
	}
	lockedUntil := payload.Ticks(r.conn.lead().toWire(reply.Session.LockedUntil))
	r.start(reply.Session, amqp.Reply{
		Filter:     codec.Map{{Key: sessionFilter, Value: filter}},
		Properties: codec.Map{{Key: codec.Symbol("com.microsoft:locked-until-utc"), Value: lockedUntil}},
	})
}

// endWait also lets go of the wait's context, which a link that is held for days need not keep.
func (r *receiver) endWait() {
	if r.stopWait != nil {
		r.stopWait()
		r.stopWait = nil
	}
}

// submit gives a queue a command, and await waits for its reply. If ctx ends first,
// the command is withdrawn, and either fails with command.ErrCanceled or has taken effect.
func submit(ctx context.Context, port command.Port, cmd command.Command) (await func() (*command.Reply, error)) {
	replies := make(chan *command.Reply, 1)
	id, err := port.Submit(ctx, cmd, func(r *command.Reply) { replies <- r })
	return func() (*command.Reply, error) {
		if err != nil && ctx.Err() != nil {
			return nil, command.ErrCanceled
		} else if err != nil {
			return nil, err
		}
		defer context.AfterFunc(ctx, func() { port.Cancel(id) })()
		reply := <-replies
		return reply, reply.Err
	}
}

func (r *receiver) closeSession() {
	if r.session != nil {
		r.conn.sessions.remove(r, r.session)
		r.conn.post(r.port, &command.CloseSession{Token: r.session.Token, Vanished: r.vanished}, nil)
		r.session = nil
	}
}

// heldSessions is the sessions that one connection holds. Their tokens never
// leave the server, so a management request finds its own here, by the
// session's id or by the name of its link.
type heldSessions struct {
	mu    sync.Mutex
	locks map[sessionKey]*broker.SessionLock
}

type sessionKey struct {
	queue  string
	byLink bool
	name   string
}

func sessionKeys(r *receiver, lock *broker.SessionLock) [2]sessionKey {
	return [...]sessionKey{{r.queue, false, string(lock.ID)}, {r.queue, true, r.link.Request.Name}}
}

func (h *heldSessions) add(r *receiver, lock *broker.SessionLock) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.locks == nil {
		h.locks = map[sessionKey]*broker.SessionLock{}
	}
	for _, key := range sessionKeys(r, lock) {
		h.locks[key] = lock
	}
}

func (h *heldSessions) remove(r *receiver, lock *broker.SessionLock) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, key := range sessionKeys(r, lock) {
		if h.locks[key] == lock { // another link may have accepted it since
			delete(h.locks, key)
		}
	}
}

func (h *heldSessions) find(key sessionKey) (broker.SessionLock, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if lock := h.locks[key]; lock != nil {
		return *lock, true
	}
	return broker.SessionLock{}, false
}
