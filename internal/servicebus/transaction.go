package servicebus

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/payload"
)

// A transaction's parts wait here until it commits as one command, so a rollback
// only forgets them. Each part is checked and answered as it comes.
//
// A part that fails dooms the whole. The Java SDK takes any answer to a
// transactional send for success, and would otherwise commit without the message.

const (
	transactionTime = 2 * time.Minute // on the broker's clock, from the first part

	// Limits for each connection.
	maxTransactions     = 4096
	maxTransactionBytes = 128 << 20

	settlementWeight = 256 // about what one costs besides its properties
)

var (
	errUnknownTransaction = amqp.Errorf(amqp.UnknownTransaction,
		"The transaction is not declared on this connection, or is already over. Start another.")
	errTransactionTimeout = amqp.Errorf(amqp.TransactionTimeout,
		"The transaction was rolled back, because it lasted more than %v. Start another.", transactionTime)
	errPartUnderWay = amqp.Errorf(amqp.NotAllowed,
		"A request in it had not been answered. Wait for every reply before the commit.")
	errPartLost = amqp.Errorf(amqp.DetachForced,
		"A send or a settlement in it came after its link had ended. Attach the link again, and start another.")
)

// transactions is those of one connection. Its lock also guards each of them.
type transactions struct {
	clock clockx.Clock

	mu    sync.Mutex
	open  map[string]*transaction
	bytes int
}

type transaction struct {
	all         *transactions
	id          []byte
	coordinator *coordinator

	via      *actors.Queue // in cross-entity mode, where sends go unless a part has fixed the home
	deadline time.Time
	timer    clockx.Timer
	underWay int   // parts that have been enlisted and are not done
	failure  error // why it can take no more parts, and cannot commit
	work
}

// work is what a transaction will do, or one part of that.
type work struct {
	home        *actors.Queue // the queue or topic that must commit it, or nil for any
	settlements []command.PlacedSettlement
	states      []command.PlacedState
	cancels     []broker.SequenceNumber
	sends       []plannedSend
	onCommit    []func()

	messages, bytes int
}

type plannedSend struct {
	to        *actors.Queue
	envelopes []payload.Envelope
}

func (all *transactions) declare(by *coordinator) (*transaction, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.open) >= maxTransactions {
		// Those that failed were kept only to tell their discharge why.
		all.endWhere(func(t *transaction) bool { return t.failure != nil })
	}
	if len(all.open) >= maxTransactions {
		return nil, amqp.Errorf(amqp.ResourceLimitExceeded,
			"The connection has %d open transactions, which is the limit. Commit or roll back some.", maxTransactions)
	}
	t := &transaction{all: all, id: []byte(payload.NewID()), coordinator: by}
	all.open[string(t.id)] = t
	return t, nil
}

// enlist starts a part, for which the caller must call done. It runs on the
// reader, so that no discharge can overtake the part unseen.
func (all *transactions) enlist(id []byte) (*transaction, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	t := all.open[string(id)]
	if t == nil {
		return nil, errUnknownTransaction
	}
	if err := t.check(); err != nil {
		return nil, err
	}
	if t.timer == nil {
		t.deadline = all.clock.Now().Add(transactionTime)
		t.timer = all.clock.At(t.deadline, func() { t.fail(errTransactionTimeout) })
	}
	t.via = t.coordinator.session.via
	t.underWay++
	return t, nil
}

// failPart dooms the transaction, if there is one, of a part that could not even start.
func (all *transactions) failPart(id []byte, cause error, path string) {
	if t, err := all.enlist(id); err == nil {
		t.done(cause, path)
	}
}

// discharge ends a transaction, and returns its work unless it cannot commit.
func (all *transactions) discharge(id []byte) (work, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	t := all.open[string(id)]
	if t == nil {
		return work{}, errUnknownTransaction
	}
	defer t.end()
	if t.underWay > 0 {
		t.abort(rolledBack(errPartUnderWay, ""))
	}
	err := t.check()
	t.home = cmp.Or(t.home, t.via)
	return t.work, err
}

// rollBack ends the transactions of a coordinator whose link is gone.
func (all *transactions) rollBack(of *coordinator) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.endWhere(func(t *transaction) bool { return t.coordinator == of })
}

func (all *transactions) endWhere(match func(*transaction) bool) {
	for _, t := range all.open {
		if match(t) {
			t.end()
		}
	}
}

func (t *transaction) end() {
	t.abort(errUnknownTransaction)
	delete(t.all.open, string(t.id))
}

// check looks at the clock itself, since timers run late.
func (t *transaction) check() error {
	if t.timer != nil && !t.all.clock.Now().Before(t.deadline) {
		t.abort(errTransactionTimeout)
	}
	return t.failure
}

func (t *transaction) abort(why error) {
	if t.timer != nil {
		t.timer.Stop()
	}
	t.all.bytes -= t.bytes
	t.work, t.failure = work{}, cmp.Or(t.failure, why)
}

// The methods from here on take the lock themselves.

func (t *transaction) fail(why error) {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	t.abort(why)
}

// done ends a part on the entity at path. err is how it went.
func (t *transaction) done(err error, path string) {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	if t.underWay--; err != nil {
		t.abort(rolledBack(err, path))
	}
}

func rolledBack(cause error, path string) error {
	return amqp.Errorf(amqp.TransactionRollback, "The transaction was rolled back. %s", translate(cause, path).Description)
}

// send adds messages that have been checked. via is the link's, or nil.
func (t *transaction) send(to, via *actors.Queue, envelopes []payload.Envelope) error {
	part := work{home: via, sends: []plannedSend{{to, envelopes}}, messages: len(envelopes)}
	for i := range envelopes {
		part.bytes += len(envelopes[i].Data)
	}
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	if via == nil && t.via == nil {
		part.home = to
	}
	return t.add(part)
}

func (t *transaction) cancel(on *actors.Queue, numbers []broker.SequenceNumber) error {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	return t.add(work{home: on, cancels: numbers, messages: len(numbers)})
}

func (t *transaction) setState(home *actors.Queue, s command.PlacedState) error {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	return t.add(work{home: home, states: []command.PlacedState{s}, bytes: len(s.State)})
}

// settle adds a settlement of a message of the entity home. onCommit may be nil.
func (t *transaction) settle(home *actors.Queue, s command.PlacedSettlement, onCommit func()) error {
	properties, _ := payload.AppendProperties(nil, s.Properties) // only to weigh them; the entity judges them
	part := work{home: home, settlements: []command.PlacedSettlement{s}, messages: 1}
	part.bytes = settlementWeight + len(properties) + len(s.Reason) + len(s.Description)
	if onCommit != nil {
		part.onCommit = []func(){onCommit}
	}
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	// A client may repeat an outcome as it settles the delivery.
	if slices.ContainsFunc(t.settlements, func(old command.PlacedSettlement) bool { return old.Token == s.Token && old.Outcome == s.Outcome }) {
		return nil
	}
	return t.add(part)
}

// add needs the lock.
func (t *transaction) add(part work) error {
	switch {
	case t.failure != nil:
		return t.failure
	case t.home != nil && part.home != nil && !sameEntity(t.home, part.home):
		return command.ErrSpansEntities
	case t.messages+max(part.messages, 1) > broker.MaxTransactionSize:
		return amqp.Errorf(amqp.ResourceLimitExceeded, "Cannot send more than %d messages in a single transaction. Split it.", broker.MaxTransactionSize)
	case t.all.bytes+part.bytes > maxTransactionBytes:
		return amqp.Errorf(amqp.ResourceLimitExceeded,
			"The connection's open transactions would hold more than %d bytes, which is the limit. Use smaller or fewer ones.", maxTransactionBytes)
	}
	t.home = cmp.Or(t.home, part.home)
	t.settlements = append(t.settlements, part.settlements...)
	t.states = append(t.states, part.states...)
	t.cancels = append(t.cancels, part.cancels...)
	t.sends = append(t.sends, part.sends...)
	t.onCommit = append(t.onCommit, part.onCommit...)
	t.messages += max(part.messages, 1) // so that empty parts are bounded too
	t.bytes += part.bytes
	t.all.bytes += part.bytes
	return nil
}

func sameEntity(a, b *actors.Queue) bool {
	return actors.PortOf(a).Entity() == actors.PortOf(b).Entity()
}

func (w *work) command() *command.Transact {
	cmd := &command.Transact{Settlements: w.settlements, States: w.states, Cancels: w.cancels}
	for _, planned := range w.sends {
		send := command.Send{Envelopes: planned.envelopes}
		if !sameEntity(w.home, planned.to) {
			send.To = planned.to.Name()
		}
		cmd.Sends = append(cmd.Sends, send)
	}
	return cmd
}
