package command

import (
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/journal"
)

// An event hub takes these, and also [Arrive], [Track] and [Reset].

// Append stores batches of events. The reply has Hub.Receipts.
type Append struct {
	is
	Batches []eventlog.Batch
}

// Follow starts a stream, as [Attach] does, that needs no credit. Its first reply
// has Hub.Admitted. That and each later one has Hub.Extent: how much of the
// partition may now be read from the store.
type Follow struct {
	is
	Reader eventlog.Reader // the actor gives it its ID
	Start  eventlog.Position
}

// SurveyHub asks what each partition holds, and who reads it. The reply has Hub.Partitions.
type SurveyHub struct{ is }

// UpdateHub gives a hub new settings.
type UpdateHub struct {
	is
	Settings *journal.Hub
	Profile  journal.Profile
}

// HubReply is the part of a reply that only a hub has.
type HubReply struct {
	Receipts   []eventlog.Receipt
	Admitted   bool
	Extent     eventlog.Extent
	Partitions []eventlog.Figures
}
