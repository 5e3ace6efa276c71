// Package insight is what an entity tells an operator about itself: plain data,
// none of which is stored or decides anything.
package insight

import "time"

// State is where a message stands. As a set, zero means all.
type State uint8

// The states. A locked message is only Locked, whatever it was before.
const (
	Active State = 1 << iota
	Locked
	Delayed // abandoned with a delay that has not passed
	Deferred
	Scheduled
)

// Query asks for a page of messages.
type Query struct {
	From   int64 // the least sequence number
	Limit  int   // 250 at most
	States State

	// NoBodies gives only the properties that receivers and rules have changed, and
	// the reason of a dead letter. A page may then have 5,000.
	NoBodies bool
}

// Detail is what a receiver is not told of a message.
type Detail struct {
	State    State
	Due      time.Time // when a delay ends
	Holder   string    // who has it locked
	Until    time.Time // and until when
	Timeline []Event   // oldest first
}

// Event is one thing that happened to a message.
type Event struct {
	At   time.Time
	Kind EventKind
	Who  string
	Why  string // the reason of a dead letter
}

// EventKind names an event.
type EventKind string

// The kinds of event.
const (
	WasEnqueued     EventKind = "enqueued"
	WasLocked       EventKind = "locked"
	WasRenewed      EventKind = "renewed"
	LockExpired     EventKind = "lock-expired"
	HolderVanished  EventKind = "holder-vanished"
	WasAbandoned    EventKind = "abandoned"
	WasReleased     EventKind = "released"
	WasDeferred     EventKind = "deferred"
	WasDeadLettered EventKind = "dead-lettered"
	WasReplayed     EventKind = "replayed"
)

// Session describes one session.
type Session struct {
	ID        string
	Messages  int
	StateSize int
	Holder    string    // who has accepted it
	Until     time.Time // zero if nobody has
}

// Counters count what has happened to a queue or subscription since it was
// loaded. They leave out what receivers do in its dead-letter queue.
type Counters struct {
	Arrived, Duplicates, Delivered uint64
	Completed                      uint64 // received and deleted ones too
	Retried                        uint64 // deliveries that were abandoned or whose lock was lost
	LockExpiries                   uint64
	Expired, Forwarded, Replayed   uint64

	// DeadLettered is by reason. Past 20 reasons, further ones count as [OtherReasons].
	DeadLettered map[string]uint64

	ToCompletion Histogram // from the enqueued time
}

// OtherReasons stands for the reasons that were too many to count apart.
const OtherReasons = "(other)"

// Vitals are the figures of a queue, topic or subscription besides its counts.
type Vitals struct {
	Counters
	Oldest, OldestDead     time.Time // enqueued times of the first active or locked message, and of the first dead letter; or zero
	Receivers              int       // attached links and waiting calls
	DeadReceivers          int       // the same for its dead-letter queue
	Sessions, SessionsHeld int
}

// Traffic says how far an entity has come with its messages for others.
type Traffic struct {
	Shipped  int64 // the number of the last transfer
	Answered int64 // all up to this one have arrived or come back

	// Timed says that others depend on when things happen in it: it forwards, or is
	// a depot. Next is then its next deadline, if it has one.
	Timed bool
	Next  time.Time

	// Busy is how many of a depot's messages are with its consumers, or ready for
	// them. Moves rises whenever one arrives or is handed out.
	Busy  int
	Moves uint64
}
