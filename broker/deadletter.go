package broker

import (
	"fmt"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// The reasons for which the queue itself dead-letters a message, in Azure's words.
const (
	ReasonMaxDeliveryCount = "MaxDeliveryCountExceeded"
	ReasonExpired          = "TTLExpiredException"
	ReasonNoSession        = "Session id is null."
	ReasonFilterError      = "FilterException"
	ReasonHopLimit         = "MaxTransferHopCountExceeded"
)

// The reasons for a message that another entity would not take. Azure's words
// for them are not documented, so these are the names of its errors.
const (
	ReasonTargetNotFound = "MessagingEntityNotFound"
	ReasonTargetDisabled = "MessagingEntityDisabled"
	ReasonTargetFull     = "QuotaExceeded"
	ReasonTargetRefused  = "MessageRefused"
)

// deadLetter moves an unlocked message to the dead-letter queue, where it keeps
// its sequence number and its records. Only its header is written again.
func (q *Queue) deadLetter(m *message, cause journal.Cause) {
	q.leave(m)
	q.bury(m, cause)
}

// bury dead-letters a message that is in no queue.
func (f *family) bury(m *message, cause journal.Cause) {
	m.cause = cause
	f.noteBurial(m)
	if target := f.config.ForwardDeadLetteredMessagesTo; target != "" {
		f.ship(m, journal.ForwardedDeadLetter, target)
	} else {
		f.dead.lodge(m)
	}
}

// lodge puts a message that is in no queue into a dead-letter queue.
func (q *Queue) lodge(m *message) {
	m.standing, m.session = active, 0
	q.enter(m)
	q.store(m)
}

var explanations = map[journal.Cause][]byte{
	journal.Expired:        explain(ReasonExpired, "The message expired and was dead lettered."),
	journal.NoSession:      explain(ReasonNoSession, "Session enabled entity doesn't allow a message whose session identifier is null."),
	journal.HopLimit:       explain(ReasonHopLimit, fmt.Sprintf("The maximum number of allowed hops when forwarding between queues has been exceeded. This value is set to %d.", maxHops)),
	journal.TargetMissing:  explain(ReasonTargetNotFound, "The entity that the message was on its way to does not exist."),
	journal.TargetDisabled: explain(ReasonTargetDisabled, "Sending is disabled on the entity that the message was on its way to."),
	journal.TargetFull:     explain(ReasonTargetFull, "The entity that the message was on its way to is full."),
	journal.TargetRefused:  explain(ReasonTargetRefused, "The message is too large for the entity that it was on its way to, breaks its partition key rules, or is damaged."),
}

// explanation returns the properties that the queue's own causes stand for.
// They are made on the way out, so a million expired messages store no text.
func explanation(cause journal.Cause, failures uint32) []byte {
	switch cause {
	case journal.Alive:
		return nil
	case journal.DeliveryLimit:
		return explain(ReasonMaxDeliveryCount, fmt.Sprintf("Message could not be consumed after %d delivery attempts.", failures))
	}
	return explanations[cause]
}

// explain encodes a reason and a description, leaving out an empty one.
func explain(reason, description string) []byte {
	if reason == "" && description == "" {
		return nil
	}
	properties := map[string]any{}
	if reason != "" {
		properties[payload.DeadLetterReason] = reason
	}
	if description != "" {
		properties[payload.DeadLetterDescription] = description
	}
	section, _ := payload.AppendProperties(nil, properties) // strings always encode
	return section
}
