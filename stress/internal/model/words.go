// Package model is a Service Bus queue written to be obviously right: one slice
// of messages, scanned from the start for every question. It imports nothing
// of Peeklock, so the real queue cannot pass by sharing a mistake with it.
// A [Namespace] joins such queues by topics, forwards and transactions.
//
// All times are durations since the clock's start, and a zero time means none.
package model

import "time"

// Config is a queue's settings, with no defaults.
type Config struct {
	Lock           time.Duration
	MaxDeliveries  int
	Sessions       bool
	Window         time.Duration // of duplicate detection; zero for none
	TTL            time.Duration // zero for unlimited
	KeepExpired    bool          // as dead letters
	MaxSize        int
	MaxMessageSize int

	// These need a Namespace.
	SendDisabled, ReceiveDisabled bool
	ForwardTo, ForwardDeadTo      string
	Partitioned                   bool // on a subscription, as on its topic
	IgnoreFilterErrors            bool
}

// Kind names an operation.
type Kind string

// The operations. Advance and Restart happen to a queue; the rest are calls.
const (
	Send            Kind = "send"
	Cancel          Kind = "cancel"
	Receive         Kind = "receive"
	ReceiveDeferred Kind = "receive deferred"
	Complete        Kind = "complete"
	Abandon         Kind = "abandon"
	Defer           Kind = "defer"
	DeadLetter      Kind = "dead-letter"
	Release         Kind = "release"
	Renew           Kind = "renew"
	Peek            Kind = "peek"
	Count           Kind = "count"
	Accept          Kind = "accept"
	AcceptNext      Kind = "accept next"
	RenewSession    Kind = "renew session"
	CloseSession    Kind = "close session"
	AbandonSession  Kind = "abandon session"
	GetState        Kind = "get state"
	SetState        Kind = "set state"
	Advance         Kind = "advance"
	Restart         Kind = "restart"
)

// The operations that only a Namespace offers.
const (
	CreateQueue  Kind = "create queue"
	CreateTopic  Kind = "create topic"
	Subscribe    Kind = "subscribe"
	Update       Kind = "update"
	Remove       Kind = "remove"
	AddRule      Kind = "add rule"
	RemoveRule   Kind = "remove rule"
	Commit       Kind = "commit"
	DeleteBatch  Kind = "delete batch"
	ListSessions Kind = "list sessions"
)

// Token proves a lock. The empty one is none.
type Token string

// Op is an operation with its arguments. Each kind reads only those it needs.
type Op struct {
	Kind        Kind
	Path        string // in a Namespace: "queue", "topic" or "topic/subscription"
	DeadLetters bool   // address the dead-letter queue
	Stranded    bool   // with DeadLetters: the transfer dead-letter queue

	Lock      Token // a message's
	Session   Token // an accepted session's
	SessionID string

	Messages []Message
	Numbers  []int64
	From     int64
	Max      int
	Delete   bool // receive and delete
	Wait     bool // block until there is something; the model answers as if it were false

	Duration   time.Duration // of an advance, a renewal or an abandon's delay
	Reason     string
	Properties map[string]string
	State      Blob

	Before time.Duration // a batch delete spares what was enqueued then or later
	Config Config
	Rules  []Rule
	Parts  []Op // of a transaction: settlements, cancels and sends
}

// Blob stands for Text followed by Padding zero bytes, so that a large one prints small.
type Blob struct {
	Text    string
	Padding int
}

// Len is the blob's size in bytes.
func (b Blob) Len() int { return len(b.Text) + b.Padding }

// Message is what a sender sends.
type Message struct {
	Body        Blob
	ID          string
	Key         string // of its partition
	SessionID   string
	TTL         time.Duration
	ScheduledAt time.Duration
	Properties  map[string]string
	Size        int // once encoded, which the model must be told
}

// Delivery is a message as a receiver or a peeker sees it.
type Delivery struct {
	Body              Blob
	SessionID         string
	Properties        map[string]string
	Size              int
	Number            int64
	State             string // "active", "deferred" or "scheduled"
	Deliveries        int
	Enqueued, Expires time.Duration
	Origin            int64  // the number that it had first, if it has been copied or forwarded
	DiedIn            string // the path that last forwarded it as a dead letter

	Lock  Token
	Until time.Duration
}

// Receipt answers one sent message.
type Receipt struct {
	Number    int64
	Duplicate bool
}

// Counts says how many messages stand where.
type Counts struct{ Active, Locked, Delayed, Deferred, Scheduled int }

// Stats is the answer to Count.
type Stats struct {
	Queue, DeadLetters, Stranded Counts
	Transfers, Size              int
}

// Result is everything that an operation tells its caller.
type Result struct {
	Err        Failure
	Receipts   []Receipt
	Deliveries []Delivery
	Session    Token
	SessionID  string
	Until      time.Duration
	State      Blob
	Stats      Stats
	Deleted    int
	SessionIDs []string // sorted
}

// Tokens returns the tokens that the result hands out.
func (r Result) Tokens() (tokens []Token) {
	if r.Session != "" {
		tokens = append(tokens, r.Session)
	}
	for _, d := range r.Deliveries {
		if d.Lock != "" {
			tokens = append(tokens, d.Lock)
		}
	}
	return tokens
}

// Failure is why an operation was refused. The empty one is success.
type Failure string

// The refusals.
const (
	LockLost        Failure = "lock lost"
	SessionLockLost Failure = "session lock lost"
	SessionTaken    Failure = "session taken"
	NotFound        Failure = "message not found"
	TooLarge        Failure = "too large"
	Full            Failure = "queue full"
	NotAllowed      Failure = "not allowed"
	Invalid         Failure = "invalid"
	NoMessage       Failure = "no message"
	NoSession       Failure = "no session"
	Disabled        Failure = "disabled"
	NoEntity        Failure = "entity not found"
	NoRule          Failure = "rule not found"
	Exists          Failure = "already exists"
)

// The properties that explain a dead letter.
const (
	ReasonProperty      = "DeadLetterReason"
	DescriptionProperty = "DeadLetterErrorDescription"
)
