// Package command is the language of a queue's actor. The handles of package
// actors speak it, and so do the protocol fronts, which cannot spare a
// goroutine for each call. Commands and replies are plain data.
package command

import (
	"fmt"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/shipment"
)

// Command is a pointer to one of this package's command types. Once it is
// submitted, it and everything that it refers to belong to the actor.
type Command interface{ command() }

// IsStream reports whether a command has many replies, of which only the last has Err.
func IsStream(cmd Command) bool {
	switch cmd.(type) {
	case *Attach, *Follow:
		return true
	}
	return false
}

// Describes reports whether a command may change what a look-up of its entity finds.
func Describes(cmd Command) bool {
	switch cmd.(type) {
	case *Update, *UpdateHub, *CreateSubscription, *DeleteSubscription, *SetNote:
		return true
	}
	return false
}

type is struct{}

func (is) command() {}

// Send adds messages, all or none. The reply has Receipts.
type Send struct {
	is
	Envelopes []payload.Envelope

	// To, if set, names another entity that the messages are for. This one takes
	// them on its behalf (send-via), and gives no receipts.
	To string
}

// SendEach is several sends, each of which succeeds or fails alone. The reply has Errs.
type SendEach struct {
	Send
	Counts []int // how many of the envelopes belong to each send
}

// CancelScheduled deletes scheduled messages, all or none.
type CancelScheduled struct {
	is
	Numbers []broker.SequenceNumber
}

// Receive asks for 1 to Max messages. The reply has Deliveries. If none is
// ready it fails with broker.ErrNoMessage or, with Wait, joins the line.
type Receive struct {
	is
	Receiver broker.Receiver
	Max      int
	Wait     bool
	Who      string // see [Attach]
}

// ReceiveDeferred asks for deferred messages, all or none. The reply has Deliveries.
type ReceiveDeferred struct {
	is
	Receiver broker.Receiver
	Numbers  []broker.SequenceNumber
	Who      string // see [Attach]
}

// Attach starts a stream: a receiver that is pushed messages while it has
// [Credit], of which it starts with none. Unlike any other command it has many
// replies, each with Deliveries or Drained, and then a last one with Err:
// [ErrCanceled] after Port.Cancel, or else why the queue ended the stream.
//
// Deliveries may arrive until that last reply. Their locks outlive the stream,
// so release those that cannot be passed on, or else use [PutBack].
type Attach struct {
	is
	Receiver broker.Receiver
	Who      string // how an operator is shown the holder of its locks; empty for this process
}

// Credit lets a stream have messages until, counted from its start, it has had
// Messages of them or at least Bytes of their sizes. Totals, unlike increments,
// can be repeated or lowered without a race with deliveries on their way.
// Credit for a stream that has ended is no error.
type Credit struct {
	is
	Stream          ID
	Messages, Bytes uint64

	// Drain takes away what credit is left once the ready messages are handed
	// out. The stream is then told Drained, after those deliveries.
	Drain bool
}

// PutBack undoes receive-and-deletes whose deliveries could not be passed on.
// They keep their sequence numbers. Post it to the port that they came from, once.
type PutBack struct {
	is
	Deliveries []broker.Delivery
}

// Peek shows messages without locking them. The reply has Deliveries.
type Peek struct {
	is
	From    broker.SequenceNumber
	Limit   int
	Session *broker.SessionID // nil for the whole queue
}

// Settle ends deliveries, in order and each on its own. The reply has Errs.
type Settle struct {
	is
	Settlements []Settlement
}

// Settlement is one item of a [Settle].
type Settlement struct {
	Token broker.LockToken
	broker.Settlement
}

// RenewLock renews message locks in order, and stops at the first that is lost.
// The reply has LockedUntil.
type RenewLock struct {
	is
	Tokens   []broker.LockToken
	Duration time.Duration // zero for the queue's own
}

// AcceptSession locks the named session. The reply has Session.
type AcceptSession struct {
	is
	Session broker.SessionID
	Who     string // see [Attach]
}

// AcceptNextSession locks a session that has a message ready. The reply has
// Session. If there is none it fails with broker.ErrNoSession or, with Wait, joins the line.
type AcceptNextSession struct {
	is
	Wait bool
	Who  string // see [Attach]
}

// RenewSessionLock renews a session lock. The reply has one LockedUntil.
type RenewSessionLock struct {
	is
	Token    broker.LockToken
	Duration time.Duration // zero for the queue's own
}

// GetSessionState reads a session's state. The reply has State.
type GetSessionState struct {
	is
	Token broker.LockToken
}

// SetSessionState stores a session's state, or clears it if State is empty.
type SetSessionState struct {
	is
	Token broker.LockToken
	State []byte
}

// CloseSession frees a session, and ends its streams with broker.ErrSessionLockLost.
type CloseSession struct {
	is
	Token    broker.LockToken
	Vanished bool // the holder did not say goodbye: its unsettled deliveries have failed
}

// Stats counts messages. The reply has Stats.
type Stats struct{ is }

// DeleteMessages deletes waiting messages. The reply has Count.
type DeleteMessages struct {
	is
	Query broker.DeleteQuery
}

// ListSessions lists sessions. The reply has Sessions.
type ListSessions struct {
	is
	Query broker.SessionQuery
}

// Transact commits a transaction, through any port of its entity. The reply has
// the Receipts of the sends without a To, in order.
type Transact struct {
	is
	Settlements []PlacedSettlement
	States      []PlacedState
	Cancels     []broker.SequenceNumber
	Sends       []Send

	// These are only for a depot.
	Edit   *journal.Edit
	Clears []Clear

	// DryRun changes nothing, and only says whether it would commit now.
	DryRun bool
}

// Clear deletes a session's unlocked messages, or only its scheduled ones.
type Clear struct {
	Place         journal.Place
	Session       broker.SessionID
	ScheduledOnly bool
}

// ErrSpansEntities refuses, in Azure's words, work that would need two entities' commits.
var ErrSpansEntities = fmt.Errorf("%w: Local transactions cannot span multiple top-level entities such as queue or topic", broker.ErrNotAllowed)

// PlacedSettlement is a settlement with the Port.Place of its message.
type PlacedSettlement struct {
	Place journal.Place
	Settlement
}

// PlacedState is a session's new state, with the Port.Place of the session.
type PlacedState struct {
	Place journal.Place
	SetSessionState
}

// Reserve promises sequence numbers to messages that a transaction will
// schedule on this entity. The reply has Receipts, for each Envelope's Reserved.
type Reserve struct {
	is
	Count int
}

// Arrive offers another entity's transfers. The reply has Verdict.
type Arrive struct {
	is
	Source   journal.EntityID
	Arrivals []shipment.Arrival

	// Offer is the source's epoch and a count, in a cluster. An offer that the source
	// has given up on may still arrive, and must not be taken after a later one.
	Offer [2]int64
}

// Reply answers a command. If Err is set, nothing else is.
type Reply struct {
	Err error

	Receipts    []broker.Receipt
	Deliveries  []broker.Delivery
	Drained     bool
	Errs        []error // one for each settlement or send, or nil if all succeeded
	LockedUntil []time.Time
	Session     *broker.SessionLock
	State       journal.Blob
	Stats       *broker.Stats
	Usage       *journal.Usage
	Count       int
	Sessions    []broker.SessionID
	Rules       []broker.Rule
	Verdict     *shipment.Verdict
	Findings    *Findings
	Hub         *HubReply
}

// ErrOf returns the error of one item of a [Settle] or a [SendEach].
func (r *Reply) ErrOf(i int) error {
	if r.Errs != nil {
		return r.Errs[i]
	}
	return r.Err
}
