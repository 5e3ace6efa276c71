package model

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"
)

// Queue is a queue and its dead-letter queue.
type Queue struct {
	config   Config
	now      time.Duration
	last     int64
	messages []message // by number, dead letters among them
	holders  map[string]holder
	states   map[string]Blob
	accepted map[string]sighting // by partition and message id
	issued   map[Token]bool      // every token so far, and whether it was a session's or under one
	offered  []Token             // for the operation under way

	// These are set in a Namespace.
	entitySize func() int // what counts toward MaxSize, in place of its own size
	died       []int64    // dead letters to forward, in the order of their deaths
}

type message struct {
	Delivery
	dead         bool
	session      Token // what its lock was taken under, if anything
	delayedUntil time.Duration

	id, key string
	ownTTL  time.Duration // what its sender asked for
	body    int64         // the number that it came into this entity with; copies share it
	hops    int
}

type holder struct {
	token Token
	until time.Duration
}

type sighting struct {
	at     time.Duration
	number int64
}

const (
	active    = "active"
	deferred  = "deferred"
	scheduled = "scheduled"
)

// New returns an empty queue at time zero.
func New(config Config) *Queue {
	return &Queue{
		config: config, holders: map[string]holder{}, states: map[string]Blob{},
		accepted: map[string]sighting{}, issued: map[Token]bool{},
	}
}

// Clone returns a queue that changes apart from q. Property maps are shared:
// they are replaced, never changed.
func (q *Queue) Clone() *Queue {
	c := *q
	c.messages = slices.Clone(q.messages)
	c.holders, c.states = maps.Clone(q.holders), maps.Clone(q.states)
	c.accepted, c.issued = maps.Clone(q.accepted), maps.Clone(q.issued)
	return &c
}

// Hash is the same for equal queues, and differs for most others.
func (q *Queue) Hash(seed maphash.Seed) (sum uint64) {
	for _, m := range q.messages {
		sum += maphash.Comparable(seed, [...]any{m.Body, m.Number, m.Deliveries, m.Enqueued, m.Lock, m.Until, m.delayedUntil, m.dead, m.State})
	}
	for _, h := range q.holders {
		sum += maphash.Comparable(seed, h)
	}
	return sum
}

// Apply carries out op and returns the one right result. Tokens are random, so
// the model takes them from those offered, but never takes one twice.
func (q *Queue) Apply(op Op, offered []Token) Result {
	q.offered = offered
	result := q.apply(op)
	q.offered = nil
	q.actOnDeadlines()
	return result
}

func (q *Queue) apply(op Op) Result {
	switch op.Kind {
	case Send:
		return q.send(op)
	case Cancel:
		return q.cancel(op)
	case Receive:
		return q.receive(op)
	case ReceiveDeferred:
		return q.receiveDeferred(op)
	case Complete, Abandon, Defer, DeadLetter, Release:
		return Result{Err: q.settle(op)}
	case Renew:
		return q.renew(op)
	case Peek:
		return q.peek(op)
	case DeleteBatch:
		return q.deleteBatch(op)
	case ListSessions:
		return q.listSessions()
	case Count:
		return Result{Stats: q.stats()}
	case Accept, AcceptNext:
		return q.accept(op)
	case RenewSession, CloseSession, AbandonSession, GetState, SetState:
		return q.useSession(op)
	case Advance:
		q.now += op.Duration
	case Restart:
		clear(q.holders)
		for _, m := range q.where(func(m *message) bool { return m.Lock != "" }) {
			m.release()
		}
	default:
		panic("model: unknown operation " + op.Kind)
	}
	return Result{}
}

func (q *Queue) newToken(session bool) Token {
	if len(q.offered) == 0 {
		return "a token"
	}
	token := q.offered[0]
	q.offered = q.offered[1:]
	if _, used := q.issued[token]; used {
		return "a token never used before"
	}
	q.issued[token] = session
	return token
}

// where returns the messages that match, in order. The pointers are good until
// a message is added or removed.
func (q *Queue) where(match func(*message) bool) (found []*message) {
	for i := range q.messages {
		if match(&q.messages[i]) {
			found = append(found, &q.messages[i])
		}
	}
	return found
}

func (q *Queue) remove(numbers ...int64) {
	q.messages = slices.DeleteFunc(q.messages, func(m message) bool { return slices.Contains(numbers, m.Number) })
}

// lookUp returns the unlocked messages that op names, each once, if all are in the state.
func (q *Queue) lookUp(op Op, state string) (found []*message, ok bool) {
	for _, number := range op.Numbers {
		match := q.where(func(m *message) bool {
			return m.Number == number && m.dead == op.DeadLetters && m.State == state && m.Lock == ""
		})
		if match == nil {
			return nil, false
		}
		if !slices.Contains(found, match[0]) {
			found = append(found, match[0])
		}
	}
	return found, true
}

func (q *Queue) peek(op Op) (r Result) {
	if op.Max < 1 {
		return Result{Err: Invalid}
	}
	if q.config.ReceiveDisabled {
		return Result{Err: Disabled}
	}
	for _, m := range q.messages {
		inScope := m.dead == op.DeadLetters && (op.Session == "" || m.SessionID == op.SessionID)
		if inScope && m.Number >= op.From && len(r.Deliveries) < min(op.Max, 250) {
			m.Lock, m.Until = "", 0
			r.Deliveries = append(r.Deliveries, m.Delivery)
		}
	}
	return r
}

func (q *Queue) stats() (s Stats) {
	for _, m := range q.messages {
		counts := &s.Queue
		if m.dead {
			counts = &s.DeadLetters
		}
		switch {
		case m.Lock != "":
			counts.Locked++
		case m.delayedUntil != 0:
			counts.Delayed++
		case m.State == deferred:
			counts.Deferred++
		case m.State == scheduled:
			counts.Scheduled++
		default:
			counts.Active++
		}
		s.Size += m.Size
	}
	for _, state := range q.states {
		s.Size += state.Len()
	}
	return s
}

func (q *Queue) hasRoom(growth int) bool {
	size := q.stats().Size
	if q.entitySize != nil {
		size = q.entitySize()
	}
	return growth <= 0 || size+growth <= q.config.MaxSize
}
