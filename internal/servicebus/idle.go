package servicebus

import (
	"sync"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
)

// Azure ends senders and receivers that go unused, and connections without
// links. The SDKs then attach or connect again when they next need to. These
// times are real, so that moving the broker's clock drops no client.
const (
	linkIdleTime       = 10 * time.Minute
	firstLinkWait      = time.Minute
	connectionIdleTime = 5 * time.Minute

	// sweepInterval is how late any of them may be. A message only sets a flag,
	// which the next sweep finds.
	sweepInterval = 30 * time.Second
)

// idler is a link's Value if the link can be idle.
type idler interface {
	// wasUsed reports whether it is in use, or has been since the last call.
	wasUsed() bool
}

// idleWatch knows a connection's links, but for those to $cbs, which every SDK
// may keep for good.
type idleWatch struct {
	engine *amqp.Conn

	mu       sync.Mutex
	lastUsed map[*amqp.Link]time.Time
	byName   map[string]*amqp.Link
	closeAt  time.Time // if it has no links
	timer    clockx.Timer
}

func (w *idleWatch) start(engine *amqp.Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := clockx.Real().Now()
	w.engine, w.lastUsed, w.byName = engine, map[*amqp.Link]time.Time{}, map[string]*amqp.Link{}
	w.closeAt, w.timer = now.Add(firstLinkWait), clockx.Real().At(now.Add(sweepInterval), w.sweep)
}

func (w *idleWatch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.timer = nil
}

func (w *idleWatch) add(l *amqp.Link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastUsed[l] = clockx.Real().Now()
	if _, ok := l.Value.(idler); ok {
		w.byName[l.Request.Name] = l
	}
}

func (w *idleWatch) forget(l *amqp.Link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(l)
}

func (w *idleWatch) remove(l *amqp.Link) {
	if _, known := w.lastUsed[l]; !known {
		return
	}
	delete(w.lastUsed, l)
	if w.byName[l.Request.Name] == l {
		delete(w.byName, l.Request.Name)
	}
	w.closeAt = clockx.Real().Now().Add(connectionIdleTime)
}

// touch counts a management request as a use of the link that it names.
func (w *idleWatch) touch(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l := w.byName[name]; l != nil {
		w.lastUsed[l] = clockx.Real().Now()
	}
}

func (w *idleWatch) sweep() {
	idle, over := w.look()
	for _, l := range idle {
		dismiss(l, amqp.Errorf(amqp.DetachForced, "The link was unused for %v, and is detached. Attach it again.", linkIdleTime))
	}
	if over {
		w.engine.Close(amqp.Errorf(amqp.ConnectionForced, "The connection was closed, because it had no active links. Connect again."))
	}
}

// look returns the links that are idle, and whether the connection is.
func (w *idleWatch) look() (idle []*amqp.Link, over bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer == nil {
		return nil, false
	}
	now := clockx.Real().Now()
	w.timer = clockx.Real().At(now.Add(sweepInterval), w.sweep)
	for l, last := range w.lastUsed {
		if end, ok := l.Value.(idler); !ok || end.wasUsed() {
			w.lastUsed[l] = now
		} else if now.Sub(last) >= linkIdleTime {
			w.remove(l)
			idle = append(idle, l)
		}
	}
	return idle, len(w.lastUsed) == 0 && !now.Before(w.closeAt)
}

func (s *sender) wasUsed() bool { return s.used.Swap(false) }

// A receiver is in use for as long as it has credit, or holds or awaits a session.
func (r *receiver) wasUsed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.used.Swap(false) || r.limit > r.count || (r.stopWait != nil || r.session != nil) && !r.ended
}
