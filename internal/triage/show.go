// Package triage is an operator's work with messages: finding and showing them,
// saying why one is stuck, and replaying or discarding dead letters. Every call
// does a bounded part of the work, and says where to go on.
package triage

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/wire"
)

// Queue is an entity's own messages, or one of its dead-letter queues.
type Queue struct {
	*actors.Queue
	Entity manage.Entity

	plumbing actors.Plumbing
}

// Of returns an entity's own queue.
func Of(m *manage.Manager, e manage.Entity) Queue {
	return Queue{e.Handle, e, actors.Plumbing{Namespace: m.Namespace()}}
}

// Find returns the queue at a path, such as "orders" or "orders/$DeadLetterQueue".
func Find(m *manage.Manager, path string) (Queue, error) {
	name, part, hasPart := strings.Cut(path, "/$")
	e, err := m.Find(name)
	q := Of(m, e)
	switch {
	case err != nil || !hasPart:
	case strings.EqualFold(part, "Transfer/$DeadLetterQueue"):
		q.Queue = e.Handle.TransferDeadLetters()
	case strings.EqualFold(part, "DeadLetterQueue"):
		return q.Dead()
	default:
		err = fmt.Errorf("%w: %.300q: end the path in /$DeadLetterQueue or /$Transfer/$DeadLetterQueue", broker.ErrEntityNotFound, path)
	}
	return q, err
}

// Dead returns the dead-letter queue, unless q is one of the two kinds already.
func (q Queue) Dead() (Queue, error) {
	if q.HoldsDeadLetters() {
		return q, nil
	} else if q.Entity.Kind == manage.Topic {
		return q, wire.Invalid("%q is a topic, which has no dead letters: name one of its subscriptions", q.Name())
	}
	q.Queue = q.DeadLetters()
	return q, nil
}

// isTransfer reports whether q is the transfer dead-letter queue.
func (q Queue) isTransfer() bool { return q.Name() == q.TransferDeadLetters().Name() }

// States has the names of the states.
var States = map[string]insight.State{
	"active": insight.Active, "locked": insight.Locked, "delayed": insight.Delayed, "deferred": insight.Deferred, "scheduled": insight.Scheduled,
}

// item is a message as a browse found it.
type item struct {
	*broker.Delivery
	insight.Detail
}

// Received shows a message that a receive has locked.
func (q Queue) Received(d *broker.Delivery, who string) wire.Stored {
	s := q.show(item{d, insight.Detail{State: insight.Locked, Holder: who, Until: d.LockedUntil}}, wholeBody)
	s.LockToken = d.LockToken.String()
	return s
}

// wholeBody is a body limit that cuts nothing.
const wholeBody = 1 << 30

func (q Queue) show(m item, bodyLimit int) wire.Stored {
	s := wire.Stored{
		SequenceNumber: int64(m.SequenceNumber), DeliveryCount: m.DeliveryCount, Size: m.Size, LockedBy: m.Holder,
		EnqueuedAt: shown(m.EnqueuedTime), ExpiresAt: shown(m.ExpiresAt), DelayedUntil: shown(m.Due), LockedUntil: shown(m.Until),
	}
	for name, state := range States {
		if state == m.State {
			s.State = name
		}
	}
	s.DeadLetterReason, s.DeadLetterDescription = q.explanation(m.Delivery)
	content := broker.ContentOf(m.Delivery)
	f, err := content.Decode()
	if err != nil {
		s.Undecodable = err.Error()
		s.Truncated = s.ShowBytes(content.Data, bodyLimit)
		return s
	}
	sections, _ := content.Sections() // Decode has split them
	s.Addressing = wire.Addressing{
		MessageID: f.MessageID, CorrelationID: f.CorrelationID, SessionID: f.SessionID, Subject: f.Subject,
		ContentType: f.ContentType, To: f.To, ReplyTo: f.ReplyTo, ReplyToSessionID: f.ReplyToSessionID,
	}
	s.PartitionKey, s.ScheduledAt, s.DeadLetterSource = f.PartitionKey, shown(f.ScheduledAt), f.Origin.DeadLetterSource
	s.Properties, s.ContractVersion = wire.PropertiesOf(sections.ApplicationProperties), contractVersion(f.Properties)
	if !m.ExpiresAt.IsZero() {
		s.TimeToLive = m.ExpiresAt.Sub(m.EnqueuedTime).String()
	}
	if f.Value == nil {
		s.Truncated = s.ShowBytes(f.Body, bodyLimit)
	} else {
		s.Truncated = s.ShowValue(sections, bodyLimit)
	}
	return s
}

// explanation takes a dead letter's reason from its changes alone, which is all
// that counting the reasons reads. Elsewhere it is one that was forwarded.
func (q Queue) explanation(d *broker.Delivery) (reason, description string) {
	content := broker.ContentOf(d)
	if q.HoldsDeadLetters() {
		return payload.Explanation(content.Changes)
	}
	sections, _ := content.Sections() // a damaged message has none
	return payload.Explanation(sections.ApplicationProperties)
}

// shown brings a time within the years that JSON can hold.
func shown(t time.Time) time.Time {
	if t = t.UTC(); t.Year() > 9999 {
		return time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	} else if t.Year() < 1 {
		return time.Time{}
	}
	return t
}

// versionNames are the properties that may hold a contract's version, the likeliest first.
var (
	versionNames = []string{"contractversion", "schemaversion", "messageversion", "eventversion", "dataversion", "version"}
	separators   = strings.NewReplacer("-", "", "_", "", ".", "")
)

func contractVersion(properties map[string]any) (version string) {
	best := len(versionNames)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		rank := slices.Index(versionNames, separators.Replace(strings.TrimPrefix(strings.ToLower(name), "x-")))
		if rank < 0 || rank >= best {
			continue
		}
		switch v := properties[name].(type) {
		case string, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64:
			best, version = rank, fmt.Sprint(v)
		}
	}
	return version
}
