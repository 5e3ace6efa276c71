package actors

import (
	"runtime"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
)

// mailbox is an actor.Mailbox that lies inside its entity. Proto.Actor's own is eight
// objects away from a PID, and among a thousand actors each of them is a cache miss.
//
// It also has a door. What reaches an actor that has stopped is dropped, and the caller
// would wait for ever. So no request is taken after the message that tells it to stop.
type mailbox struct {
	mu      sync.Mutex
	idle    bool  // it has started, and its job is neither scheduled nor running
	silent  bool  // nothing at all is taken any more
	closed  error // if not nil, why no request is taken
	waiting []any
	workers dispatcher

	actor   actor.MessageInvoker
	emptied []any // the last list taken, to be the next waiting; the job's alone

	firstRoom [2][2]any // for those two lists, until they outgrow it
}

// lifecycle is one of Proto.Actor's own messages. They wait in line like any other.
type lifecycle struct{ message any }

// maxKeptMessages keeps an entity that was flooded once from holding a long list for good.
const maxKeptMessages = 1024

// deliver posts a request, or returns why it cannot.
func (m *mailbox) deliver(r *request) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed == nil {
		m.post(r)
	}
	return m.closed
}

// tell posts a message that needs no answer.
func (m *mailbox) tell(message any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.silent {
		m.post(message)
	}
}

// closeWith posts a last message after all requests. It reports whether this call was the one to close.
func (m *mailbox) closeWith(last any, reason error) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed != nil {
		return false
	}
	m.closed = reason
	m.post(last)
	return true
}

func (m *mailbox) whyClosed() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.closed
}

// silence reports whether this call was the one to end all sending.
func (m *mailbox) silence() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	was := m.silent
	m.silent = true
	return !was
}

// post needs mu held.
func (m *mailbox) post(message any) {
	if m.waiting = append(m.waiting, message); m.idle {
		m.idle = false
		m.workers.pool.Schedule(m)
	}
}

// Run is the job. It gives the actor one message at a time, until none is left.
func (m *mailbox) Run() {
	for turns := 0; ; {
		m.mu.Lock()
		taken := m.waiting
		if m.idle = len(taken) == 0; m.idle {
			m.mu.Unlock()
			return
		}
		m.waiting = m.emptied
		m.mu.Unlock()

		for i, message := range taken {
			taken[i] = nil
			m.invoke(message)
			if turns++; turns%m.workers.Throughput() == 0 {
				runtime.Gosched()
			}
		}
		if m.emptied = taken[:0]; cap(taken) > maxKeptMessages {
			m.emptied = nil
		}
	}
}

func (m *mailbox) invoke(message any) {
	if own, ok := message.(lifecycle); ok {
		m.actor.InvokeSystemMessage(own.message)
	} else {
		m.actor.InvokeUserMessage(message)
	}
}

// RegisterHandlers implements actor.Mailbox, as do the methods below.
func (m *mailbox) RegisterHandlers(invoker actor.MessageInvoker, workers actor.Dispatcher) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.actor, m.workers = invoker, workers.(dispatcher)
	m.waiting, m.emptied = append(m.firstRoom[0][:0], m.waiting...), m.firstRoom[1][:0]
}

func (m *mailbox) Start() { m.workers.pool.Schedule(m) }

func (m *mailbox) PostUserMessage(message any) { m.tell(message) }

func (m *mailbox) PostSystemMessage(message any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.post(lifecycle{message})
}

func (m *mailbox) UserMessageCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.waiting)
}
