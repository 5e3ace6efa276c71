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
)

// deadLetter moves an unlocked message to the dead-letter queue, where it keeps
// its sequence number and its records. Only its header is written again.
func (q *Queue) deadLetter(m *message, cause journal.Cause) {
	q.leave(m)
	m.standing, m.session, m.cause = active, 0, cause
	q.dead.enter(m)
	q.dead.store(m)
}

// explanation returns the properties that the queue's own causes stand for.
// They are made on the way out, so a million expired messages store no text.
func (d *Delivery) explanation() []byte {
	switch d.cause {
	case journal.DeliveryLimit:
		return explain(ReasonMaxDeliveryCount, fmt.Sprintf("Message could not be consumed after %d delivery attempts.", d.failures))
	case journal.Expired:
		return explain(ReasonExpired, "The message expired and was dead lettered.")
	}
	return nil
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
