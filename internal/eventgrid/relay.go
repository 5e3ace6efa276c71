package eventgrid

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/wire"
)

// An event goes to a queue, topic or hub through the depot's outbox, in the commit
// that completes it, and so exactly once. What the entity refuses comes back, and
// takeBack makes a failed attempt of that.

const (
	outputIDProperty = "aeg-output-event-id"

	// An event that goes out this soon, and at the first attempt, has only Azure's
	// properties. Should it come back, it counts as published when it went.
	prompt = time.Minute
)

// relay sets each parcel's result, and returns the sends that make it true.
func (s *Subscription) relay(parcels []*parcel) func(*depot.Tx) {
	target, limits, err := s.target()
	var messages []broker.Message
	for _, p := range parcels {
		if err != nil {
			p.result = failure(notFound, err.Error())
			continue
		}
		m := s.messageOf(p)
		// One that could never be sent must not fail the commit of the others.
		switch err := fits(limits, m); {
		case errors.Is(err, broker.ErrMessageSizeExceeded):
			p.result = failure(payloadTooLarge, err.Error())
		case err != nil && limits.RequiresSession && m.SessionID == "":
			p.result = failure(noSession, "the queue has sessions: map a delivery attribute named SessionId")
		case err != nil:
			p.result = failure(badRequest, err.Error())
		default:
			p.result, messages = wire.GridAttempt{Outcome: forwarded}, append(messages, m)
		}
	}
	return func(tx *depot.Tx) {
		for _, m := range messages {
			tx.SendTo(target, m)
		}
	}
}

func fits(limits broker.QueueConfig, m broker.Message) error {
	envelopes, err := broker.Envelopes([]broker.Message{m})
	if err != nil {
		return err
	}
	return broker.CheckEnvelopes(limits, envelopes)
}

func (s *Subscription) target() (actors.Target, broker.QueueConfig, error) {
	d, namespace := s.Destination, s.topic.service.options.Namespace
	switch d.Type {
	case toQueue:
		if q, err := namespace.Queue(d.entity()); err == nil {
			return q, q.Config(), nil
		}
	case toTopic:
		if t, err := namespace.Topic(d.entity()); err == nil {
			return t, actors.QueueOf(t).Config(), nil
		}
	case toHub:
		if h, err := (actors.Plumbing{Namespace: namespace}).Hub(d.entity()); err == nil {
			return h, h.Config(), nil
		}
	case toInbox:
		if to, err := depot.Find(namespace, d.ResourceID); err == nil {
			return to.Target(), s.lane.Config(), nil // all depots have the same limits
		}
	}
	return nil, broker.QueueConfig{}, fmt.Errorf("there is no %s named %.100q: create it", d.Type, d.entity())
}

func (s *Subscription) messageOf(p *parcel) broker.Message {
	d := s.Destination
	m := broker.Message{
		Body: p.event.As(s.Schema).JSON(), ContentType: s.Schema.ContentType(), MessageID: p.message.MessageID, To: d.Lane,
		ApplicationProperties: map[string]any{},
	}
	if len(p.trail.Attempts) > 0 || s.topic.service.now().Sub(p.trail.Published) > prompt { // it may come back, and nothing else remembers
		m.ApplicationProperties = p.trail.properties()
	}
	m.ApplicationProperties[outputIDProperty] = p.message.MessageID
	fields := map[string]*string{"partitionkey": &m.PartitionKey}
	if d.Type != toHub {
		fields = map[string]*string{
			"partitionkey": &m.PartitionKey, "messageid": &m.MessageID, "sessionid": (*string)(&m.SessionID), "correlationid": &m.CorrelationID,
			"label": &m.Subject, "replyto": &m.ReplyTo, "replytosessionid": &m.ReplyToSessionID, "to": &m.To,
		}
	}
	for name, value := range d.headers(s.Name(), "Notification", p.event, p.trail.count()) {
		if field := fields[strings.ToLower(name)]; field != nil {
			*field = value
		} else {
			m.ApplicationProperties[name] = value
		}
	}
	return m
}

var refusalOutcomes = map[string]string{
	broker.ReasonTargetNotFound: notFound, broker.ReasonTargetDisabled: disabled, broker.ReasonTargetFull: full, broker.ReasonNoSession: noSession,
}

// takeBack returns a refused event to its subscription, with the refusal in its trail.
func (t *Topic) takeBack(ctx context.Context, m *broker.ReceivedMessage) error {
	name, _ := m.ApplicationProperties[subscriptionHeader].(string)
	id, _ := m.ApplicationProperties[outputIDProperty].(string)
	attempt := failure(cmp.Or(refusalOutcomes[m.DeadLetterReason], badRequest), m.DeadLetterDescription)
	attempt.At = t.service.now()
	trail := trailOf(m)
	trail.Attempts = append(trail.Attempts, attempt)
	body := m.Body
	if e, err := event.Read(body); err == nil { // the subscription's schema may change before the next attempt
		body = e.AsPublished(t.detail.Load().Schema).JSON()
	}

	s, deleted := t.Subscription(name)
	err := t.depot.Update(ctx, func(tx *depot.Tx) error {
		if tx.Complete(t.depot.Returned(), m); deleted == nil {
			tx.Send(broker.Message{MessageID: id, Body: body, ApplicationProperties: trail.properties()}, s.lane)
		}
		return nil
	})
	if err == nil && deleted == nil {
		s.tally.add(attempt.Outcome, 1)
	}
	return err
}
