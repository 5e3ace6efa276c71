package wire

import (
	"encoding/json"
	"time"
)

// Routes about messages also take the path of a dead-letter queue, such as
// "orders/$DeadLetterQueue" or "orders/$Transfer/$DeadLetterQueue".

// Properties are typed values. A string, a boolean, null, a whole number (a long)
// and any other number (a double) are plain JSON. Everything else, and a long
// that JavaScript could not hold, is {"type": "timestamp", "value": "..."}.
type Properties map[string]json.RawMessage

// Addressing is the fields that a correlation filter can match.
type Addressing struct {
	MessageID        string `json:"messageId,omitempty"`
	CorrelationID    string `json:"correlationId,omitempty"`
	SessionID        string `json:"sessionId,omitempty"`
	Subject          string `json:"subject,omitempty"`
	ContentType      string `json:"contentType,omitempty"`
	To               string `json:"to,omitempty"`
	ReplyTo          string `json:"replyTo,omitempty"`
	ReplyToSessionID string `json:"replyToSessionId,omitempty"`
}

// Message is what a sender sends. It has one of the three bodies at most. An
// answer has Body if the bytes are UTF-8, and otherwise BodyBase64.
type Message struct {
	Body       *string         `json:"body,omitempty"`
	BodyBase64 []byte          `json:"bodyBase64,omitempty"`
	Value      json.RawMessage `json:"value,omitempty"` // an AMQP value, written as a property is
	Addressing
	PartitionKey string     `json:"partitionKey,omitempty"`
	TimeToLive   string     `json:"timeToLive,omitempty"`
	ScheduledAt  time.Time  `json:"scheduledAt,omitzero"`
	Properties   Properties `json:"properties,omitempty"`
}

// Sending is the body of POST /messages?path=, which stores all or none.
type Sending struct {
	Messages []Message `json:"messages"`
}

// Sent answers a [Sending], with 201.
type Sent struct {
	Receipts []Receipt `json:"receipts"`
}

// Receipt is the answer to one sent message.
type Receipt struct {
	SequenceNumber int64 `json:"sequenceNumber"`
	Duplicate      bool  `json:"duplicate,omitempty"`
}

// Stored is a message in a queue. GET /message?path=&sequence= answers one with
// its whole body, its Timeline and its Diagnosis.
type Stored struct {
	Message
	Truncated      bool      `json:"truncated,omitempty"`   // the body is cut to bodyLimit
	Undecodable    string    `json:"undecodable,omitempty"` // why it has no fields; the body is then the stored bytes
	SequenceNumber int64     `json:"sequenceNumber"`
	State          string    `json:"state"` // active, locked, delayed, deferred or scheduled
	DeliveryCount  int       `json:"deliveryCount"`
	Size           int       `json:"size"`
	EnqueuedAt     time.Time `json:"enqueuedAt"`
	ExpiresAt      time.Time `json:"expiresAt,omitzero"`
	DelayedUntil   time.Time `json:"delayedUntil,omitzero"`
	LockedBy       string    `json:"lockedBy,omitempty"`
	LockedUntil    time.Time `json:"lockedUntil,omitzero"`
	LockToken      string    `json:"lockToken,omitempty"` // only from a receive

	DeadLetterReason      string `json:"deadLetterReason,omitempty"`
	DeadLetterDescription string `json:"deadLetterDescription,omitempty"`
	DeadLetterSource      string `json:"deadLetterSource,omitempty"`
	ContractVersion       string `json:"contractVersion,omitempty"`

	Timeline  []Event `json:"timeline,omitempty"`
	Diagnosis string  `json:"diagnosis,omitempty"` // why it is where it is, and what would move it
}

// Event is one line of a timeline. Its kinds are those of insight.EventKind, and "forwarded".
type Event struct {
	At     time.Time `json:"at"`
	Kind   string    `json:"kind"`
	Who    string    `json:"who,omitempty"`
	Detail string    `json:"detail,omitempty"`
}

// Page answers GET /messages?path=&state=&from=&limit=&bodyLimit=, which locks
// nothing, and also takes the fields of a [Filter] as parameters. State may be
// several, with commas. A page may be short or empty before the end.
//
// It also answers POST /messages/receive?path=&max=&wait=&session=, which locks
// them, and gives no Next.
type Page struct {
	Now      time.Time `json:"now"`
	Messages []Stored  `json:"messages"`
	Next     int64     `json:"next,omitempty"` // the next page's from; absent at the end
}

// Settling is the body of POST /messages/settle?path=, which answers 204.
type Settling struct {
	LockTokens  []string `json:"lockTokens"`
	Outcome     string   `json:"outcome"` // complete, abandon, release, defer or dead-letter
	Reason      string   `json:"reason,omitempty"`
	Description string   `json:"description,omitempty"`
}

// Deleted answers POST /purge?path= and POST /reset.
type Deleted struct {
	Messages int `json:"messages"`
}

// SessionList answers GET /sessions?path=&skip=&limit=. Those that are held come first.
type SessionList struct {
	Now      time.Time `json:"now"`
	Total    int       `json:"total"`
	Sessions []Session `json:"sessions"`
}

// Session is one session.
type Session struct {
	ID          string    `json:"id"`
	Messages    int       `json:"messages"`
	StateSize   int       `json:"stateSize"`
	LockedBy    string    `json:"lockedBy,omitempty"`
	LockedUntil time.Time `json:"lockedUntil,omitzero"`
}

// Filter picks the messages that agree with every field that is set.
type Filter struct {
	Reason          *string   `json:"reason,omitempty"` // empty for dead letters without one
	MessageID       string    `json:"messageId,omitempty"`
	CorrelationID   string    `json:"correlationId,omitempty"`
	ContractVersion string    `json:"contractVersion,omitempty"`
	Since           time.Time `json:"since,omitzero"` // of the enqueued time
	Before          time.Time `json:"before,omitzero"`
	Where           string    `json:"where,omitempty"` // a SQL filter
}

// Reasons answers GET /dead-letters?path=&from=, for a queue or subscription. It
// covers a bounded part of a long queue, and the caller adds the parts up.
type Reasons struct {
	Total  int     `json:"total"` // of the whole queue
	Groups []Group `json:"groups"`
	Notes  []Note  `json:"notes"`
	Next   int64   `json:"next,omitempty"`
}

// Group is the dead letters that have one reason.
type Group struct {
	Reason      string    `json:"reason"`
	Description string    `json:"description,omitempty"` // of the first
	Count       int       `json:"count"`
	Oldest      time.Time `json:"oldest"`
	Newest      time.Time `json:"newest"`
}

// Note is the body of PUT /dead-letters/note?path=. DELETE with &reason= removes it.
type Note struct {
	Reason string    `json:"reason"`
	Owner  string    `json:"owner,omitempty"`
	Replay string    `json:"replay,omitempty"` // safe or unsafe
	Text   string    `json:"text,omitempty"`
	By     string    `json:"by,omitempty"` // a name to go with the caller's key; the answer has both
	At     time.Time `json:"at,omitzero"`  // set by the server
}

// Triage is the body of POST /dead-letters/replay?path= and /dead-letters/discard?path=.
// It has either SequenceNumbers, which are done all or none, or All, narrowed by
// Filter. Then one call does a bounded part, and the caller repeats it with From
// and Through from the answer until that has no Next.
type Triage struct {
	SequenceNumbers []int64 `json:"sequenceNumbers,omitempty"`
	All             bool    `json:"all,omitempty"`
	Filter          Filter  `json:"filter,omitzero"`
	From            int64   `json:"from,omitempty"`
	Through         int64   `json:"through,omitempty"` // so that a replay that dies again is not taken twice
	Edit            *Edit   `json:"edit,omitempty"`
	DryRun          bool    `json:"dryRun,omitempty"`
	By              string  `json:"by,omitempty"`
}

// Edit changes replayed messages. What it leaves out stays, byte for byte. A body needs a single message.
type Edit struct {
	Message
	RemoveProperties []string `json:"removeProperties,omitempty"`
}

// Triaged answers a [Triage].
type Triaged struct {
	SequenceNumbers []int64 `json:"sequenceNumbers"`      // of the dead letters
	ReplayedAs      []int64 `json:"replayedAs,omitempty"` // their new ones
	Locked          int     `json:"locked,omitempty"`     // passed over, because a receiver has them
	Next            int64   `json:"next,omitempty"`
	Through         int64   `json:"through,omitempty"`
	Skipped         []Skip  `json:"skipped,omitempty"` // passed over, because they cannot be replayed as they are
}

// Skip is a dead letter that a replay of all has left where it was.
type Skip struct {
	SequenceNumber int64  `json:"sequenceNumber"`
	Why            string `json:"why"`
}
