package command

import (
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// Operation is a command of an operator's. It does not count as a use of the
// entity, and works on one that is disabled. The reply has Findings.
type Operation interface {
	Command
	operation()
}

type isOperation struct{ is }

func (isOperation) operation() {}

// Browse shows a page of messages. The reply has Deliveries, and its Findings have Details and Next.
type Browse struct {
	isOperation
	Query insight.Query
}

// BrowseSessions shows a page of sessions, or the one with the ID. Its Findings
// have Sessions, and the reply's Count is how many there are.
type BrowseSessions struct {
	isOperation
	ID          *broker.SessionID
	Skip, Limit int
}

// Examine asks, through any port, about a queue or a topic with all its
// subscriptions. Its Findings have Reports.
type Examine struct{ isOperation }

// Track asks how far an entity has come with its messages for others. Its Findings have Traffic.
type Track struct{ isOperation }

// Replay replaces dead letters, all or none, by messages in the queue or
// subscription that they died in. It goes to the dead-letter queue's port, and
// the reply has Receipts.
type Replay struct {
	isOperation
	Who       string
	Numbers   []broker.SequenceNumber
	Envelopes []payload.Envelope // one for each
}

// Discard deletes unlocked messages, all or none. The reply has Count.
type Discard struct {
	isOperation
	Numbers []broker.SequenceNumber
}

// Purge begins to delete all of a queue's messages. The reply has Count. They
// are gone for good once a later command has been answered.
type Purge struct{ isOperation }

// Reset is [Purge] for all of an entity, with its sessions' states and its duplicate history.
type Reset struct{ isOperation }

// SetNote keeps a note, or with a zero At removes the one for its reason.
type SetNote struct {
	isOperation
	Note journal.Note
}

// Findings is the part of a reply that only an [Operation] has.
type Findings struct {
	Details  []insight.Detail
	Next     broker.SequenceNumber // zero at the end
	Last     broker.SequenceNumber // the highest in the queue that was browsed
	Sessions []insight.Session
	Reports  []Report
	Traffic  insight.Traffic
}

// Report is the figures of a queue, topic or subscription.
type Report struct {
	Entity       string // the queue's or topic's name
	IsTopic      bool
	Subscription string // empty for the entity itself
	Stats        broker.Stats
	insight.Vitals
}
