package connector

import (
	"context"
	"slices"
	"sync"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

// maxLocked is how many unsettled messages a trigger's runs may hold. Without a
// bound it would lock a whole backlog, and the locks would expire before their turn.
const maxLocked = 1000

// holding is locks that some runs share: those of one firing, or of one session.
type holding struct {
	key     sessionKey
	session *actors.Session // or nil
	window  *window         // of the trigger that took it, or nil
	gone    chan struct{}   // closed when it is dropped

	users  map[string]bool // runs, and the trigger while it starts them
	locked []lock          // unsettled, oldest first
}

type sessionKey struct {
	path string // as the queue spells it
	id   broker.SessionID
}

type lock struct {
	token     broker.LockToken
	messageID string
}

// window counts the unsettled messages of a trigger's holdings.
type window struct {
	locked int
	freed  chan struct{} // has room for one signal
}

func (w *window) add(n int) {
	if w == nil {
		return
	} else if w.locked += n; n < 0 {
		select {
		case w.freed <- struct{}{}:
		default:
		}
	}
}

// holdings is only an index. The broker's tokens decide who has a lock.
type holdings struct {
	mu       sync.Mutex // guards the holdings and the windows too
	all      map[*holding]bool
	byRun    map[string][]*holding
	byToken  map[broker.LockToken]*holding
	sessions map[sessionKey]*holding
}

func newHoldings() *holdings {
	return &holdings{all: map[*holding]bool{}, byRun: map[string][]*holding{}, byToken: map[broker.LockToken]*holding{}, sessions: map[sessionKey]*holding{}}
}

// starting is the user that stands for a trigger. No run has that name.
const starting = ""

func (hs *holdings) open(user string, q *actors.Queue, session *actors.Session, w *window) *holding {
	h := &holding{session: session, window: w, gone: make(chan struct{}), users: map[string]bool{}}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.all[h] = true; session != nil {
		h.key = sessionKey{q.Name(), session.ID()}
		if expired := hs.sessions[h.key]; expired != nil {
			hs.forget(expired)
		}
		hs.sessions[h.key] = h
	}
	hs.admit(h, user)
	return h
}

func (hs *holdings) join(h *holding, run string) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.admit(h, run)
}

func (hs *holdings) admit(h *holding, user string) {
	if hs.all[h] && !h.users[user] {
		if h.users[user] = true; user != starting {
			hs.byRun[user] = append(hs.byRun[user], h)
		}
	}
}

// session returns a session's holding, or nil, and whether the run is among its users.
func (hs *holdings) session(key sessionKey, run string) (h *holding, uses bool) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h = hs.sessions[key]
	return h, h != nil && h.users[run]
}

// sessionsOf returns the sessions that a run holds.
func (hs *holdings) sessionsOf(run string) []*holding {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(hs.byRun[run]), func(h *holding) bool { return h.session == nil })
}

func (hs *holdings) took(h *holding, messages []*broker.ReceivedMessage) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.all[h] {
		for _, m := range messages {
			h.locked, hs.byToken[m.LockToken] = append(h.locked, lock{m.LockToken, m.MessageID}), h
		}
		h.window.add(len(messages))
	}
}

func (hs *holdings) settled(token broker.LockToken) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if h := hs.byToken[token]; h != nil {
		delete(hs.byToken, token)
		h.locked = slices.DeleteFunc(h.locked, func(l lock) bool { return l.token == token })
		h.window.add(-1)
	}
}

// findInSession finds a message by its token if that is given, and otherwise
// the oldest with that id in the run's sessions.
func (hs *holdings) findInSession(run, messageID string, token broker.LockToken) (*actors.Session, broker.LockToken) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if token != (broker.LockToken{}) {
		if h := hs.byToken[token]; h != nil {
			return h.session, token
		}
		return nil, token
	}
	for _, h := range hs.byRun[run] {
		if i := slices.IndexFunc(h.locked, func(l lock) bool { return l.messageID == messageID }); i >= 0 && h.session != nil {
			return h.session, h.locked[i].token
		}
	}
	return nil, token
}

// room waits until a trigger may lock more, and returns how many.
func (hs *holdings) room(ctx context.Context, w *window) (int, error) {
	for {
		hs.mu.Lock()
		free := maxLocked - w.locked
		hs.mu.Unlock()
		if free > 0 {
			return free, nil
		}
		select {
		case <-w.freed:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (hs *holdings) ended(run string) {
	hs.mu.Lock()
	held := slices.Clone(hs.byRun[run])
	hs.mu.Unlock()
	for _, h := range held {
		hs.leave(h, run)
	}
}

// leave frees a session once it has neither users nor unsettled messages. With
// some, its lock is left to expire: closing would count no delivery, and a
// message that fails every run would come back at once and for ever.
func (hs *holdings) leave(h *holding, user string) {
	hs.mu.Lock()
	hs.dismiss(h, user)
	last := hs.all[h] && len(h.users) == 0
	free := last && len(h.locked) == 0
	if last && !free {
		hs.forget(h)
	}
	hs.mu.Unlock()
	if free {
		_ = hs.close(context.Background(), h) // if it fails, the lock is lost already
	}
}

// close frees a holding's session, whoever else uses it.
func (hs *holdings) close(ctx context.Context, h *holding) (err error) {
	if h.session != nil {
		err = h.session.Close(ctx)
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.forget(h)
	return err
}

// closeAll closes what a trigger took.
func (hs *holdings) closeAll(w *window) {
	var held []*holding
	hs.mu.Lock()
	for h := range hs.all {
		if h.window == w {
			held = append(held, h)
		}
	}
	hs.mu.Unlock()
	for _, h := range held {
		_ = hs.close(context.Background(), h) // if it fails, the lock is lost already
	}
}

func (hs *holdings) dismiss(h *holding, user string) {
	delete(h.users, user)
	if hs.byRun[user] = slices.DeleteFunc(hs.byRun[user], func(other *holding) bool { return other == h }); len(hs.byRun[user]) == 0 {
		delete(hs.byRun, user)
	}
}

func (hs *holdings) forget(h *holding) {
	if !hs.all[h] {
		return
	}
	delete(hs.all, h)
	delete(hs.sessions, h.key)
	for user := range h.users {
		hs.dismiss(h, user)
	}
	for _, l := range h.locked {
		delete(hs.byToken, l.token)
	}
	h.window.add(-len(h.locked))
	h.locked = nil
	close(h.gone)
}
