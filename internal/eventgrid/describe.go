package eventgrid

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/wire"
)

// What an operator is shown.

const maxPage = 250

// tally counts since the server started.
type tally struct {
	matched atomic.Uint64

	mu       sync.Mutex
	outcomes map[string]uint64
}

func (t *tally) add(outcome string, n uint64) {
	if outcome == "" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outcomes == nil {
		t.outcomes = map[string]uint64{}
	}
	t.outcomes[outcome] += n
}

// Describe returns the topic and its subscriptions with their figures, as of one moment.
func (t *Topic) Describe(ctx context.Context) (wire.GridTopic, error) {
	settings := t.Settings()
	out := wire.GridTopic{
		Name: t.name, ID: t.ID(), Kind: settings.Kind, InputSchema: settings.InputSchema,
		Published: t.published.Load(), Unmatched: t.unmatched.Load(), Subscriptions: []wire.GridSubscription{},
	}
	reports, err := t.depot.Examine(ctx)
	byLane := map[string]command.Report{}
	for _, r := range reports {
		byLane[strings.ToLower(r.Subscription)] = r
	}
	for _, s := range t.Subscriptions() {
		out.Subscriptions = append(out.Subscriptions, s.describe(byLane[strings.ToLower(s.Name())]))
	}
	return out, err
}

// Describe returns the subscription with its figures.
func (s *Subscription) Describe(ctx context.Context) (wire.GridSubscription, error) {
	reports, err := s.topic.depot.Examine(ctx)
	for _, r := range reports {
		if strings.EqualFold(r.Subscription, s.Name()) {
			return s.describe(r), err
		}
	}
	return s.describe(command.Report{}), err
}

func (s *Subscription) describe(r command.Report) wire.GridSubscription {
	out := wire.GridSubscription{
		Name: s.Name(), Properties: s.Redacted(), State: s.state(s.topic.service.now()),
		Pending: r.Stats.Active, InFlight: r.Stats.Locked, Retrying: r.Stats.Delayed, DeadLetters: r.Stats.DeadLetters.Total(),
		Oldest: r.Oldest, Matched: s.tally.matched.Load(), Outcomes: map[string]uint64{}, DeadReasons: map[string]uint64{},
	}
	switch problem := cmp.Or(s.unvalidated.Load(), s.unwritten.Load()); {
	case out.State == awaitingManual:
		out.Problem = "its webhook is not validated, so its events wait: " + errNoConsent[s.Schema].Error()
	case out.State == failed:
		out.Problem = "nobody visited its validation URL within 10 minutes, so it takes no events: update it for a new handshake"
	case problem != nil:
		out.Problem = *problem
	}
	for reason, n := range r.DeadLettered {
		out.DeadReasons[azureReason(reason)] += n
	}
	s.tally.mu.Lock()
	defer s.tally.mu.Unlock()
	maps.Copy(out.Outcomes, s.tally.outcomes)
	return out
}

// Browse shows a page of its undelivered events, or of its dead letters, from a
// sequence number on. The limit is 1 to 250, and a page ends at 4 MiB.
func (s *Subscription) Browse(ctx context.Context, dead bool, from int64, limit int) (wire.GridEvents, error) {
	out, queue := wire.GridEvents{Events: []wire.GridEvent{}}, s.lane.Queue
	if dead {
		queue = queue.DeadLetters()
	}
	if err := within("limit", &limit, 1, maxPage); err != nil {
		return out, err
	}
	messages, err := queue.Peek(ctx, broker.SequenceNumber(max(from, 0)), limit)
	if len(messages) == 0 {
		return out, err
	}
	for _, m := range messages {
		out.Events = append(out.Events, s.show(m, dead))
	}
	more, err := queue.Peek(ctx, messages[len(messages)-1].SequenceNumber+1, 1)
	if len(more) > 0 {
		out.Next = int64(more[0].SequenceNumber)
	}
	return out, err
}

func (s *Subscription) show(m *broker.ReceivedMessage, dead bool) wire.GridEvent {
	t := trailOf(m)
	out := wire.GridEvent{
		SequenceNumber: int64(m.SequenceNumber), PublishTime: t.Published, Attempts: append([]wire.GridAttempt{}, t.Attempts...), Deliveries: t.count(),
	}
	if s.Pull != nil {
		out.Deliveries = m.DeliveryCount
	} else if !dead {
		out.NextAttempt, _ = s.retry.next(t, s.topic.service.now())
	}
	if dead {
		out.Reason, out.Written = azureReason(m.DeadLetterReason), m.State == broker.StateDeferred
	}
	if e, err := event.Read(m.Body); err == nil { // a damaged one can still be found and discarded
		out.ID, out.Type, out.Subject, out.Event = e.ID, e.Type, e.Subject, m.Body
		if dead {
			out.Event, _ = s.deadLetter(m, e)
		}
	}
	return out
}
