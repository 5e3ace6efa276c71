package logicapp

import (
	"context"
	"errors"
	"strings"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/plug"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
)

// An Event Grid trigger's events arrive on a lane of the workflow's own depot, so
// one update takes them and opens their runs.

// triggerFailed is the code of a run that holds an event for which splitOn or a condition has failed.
const triggerFailed = "WorkflowTriggerFailed"

func (f *flow) subscribes() bool {
	return f.enabled() && f.current.Trigger.Call != nil && f.current.Trigger.Call.Operation == definition.Subscribe
}

// subscribe comes before the server serves, so that no event is missed.
func (s *Service) subscribe(ctx context.Context) error {
	if s.options.Connectors == nil {
		return nil
	}
	var triggers []plug.Trigger
	for _, f := range s.flows {
		if !f.subscribes() {
			continue
		} else if _, err := f.depot.OpenLane(ctx, inboxLane, depot.LaneConfig{}); err != nil {
			return err
		} else if t, why := f.newListener(); why == nil { // or else listen reports it
			f.subscriber, triggers = t, append(triggers, t)
		}
	}
	if err := s.options.Connectors.Subscribe(ctx, triggers); err != nil {
		return err
	}
	for _, f := range s.flows {
		if problem := f.subscriptionProblem(ctx); problem != nil {
			f.log.Warn("a workflow's trigger cannot start runs", "cause", problem)
		}
	}
	return nil
}

// subscriptionProblem is asked for each time, since topics come and go without word.
func (f *flow) subscriptionProblem(ctx context.Context) error {
	if f.subscriber == nil {
		return nil
	}
	return f.subscriber.discreet(f.service.options.Connectors.Problem(ctx, f.subscriber))
}

func (t *listener) Inbox() plug.Inbox {
	return plug.Inbox{Name: strings.TrimPrefix(t.depot.Name(), depotPrefix), Depot: t.depot.Name(), Lane: inboxLane}
}

func (t *listener) Drain(ctx context.Context, outputs func(body []byte) expr.Value) error {
	const atOnce = 64
	lane, err := t.depot.Lane(inboxLane)
	if err != nil {
		return err
	}
	messages, err := lane.ReceiveBatch(ctx, actors.ReceiveOptions{Max: atOnce})
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // these locks never expire
	release := func(messages []*broker.ReceivedMessage) {
		_ = lane.Settle(ctx, broker.Settlement{Outcome: broker.Release}, messages...) // it fails only if the locks have gone
	}
	var starts []turn.Start
	refusals := map[string]*turn.Error{}
	for i, m := range messages {
		firing := plug.Firing{Outputs: outputs(m.Body)}
		more, err := t.split(firing, false)
		if failure, ok := errors.AsType[*plug.Failure](err); ok {
			more = []turn.Start{{ID: t.service.newID(t.now()), Outputs: expr.JSON{Value: firing.Outputs}}}
			refusals[more[0].ID] = &turn.Error{Code: triggerFailed, Message: failure.Message}
		}
		if i > 0 && len(starts)+len(more) > runsAtOnce {
			release(messages[i:])
			messages = messages[:i]
			break
		}
		starts = append(starts, more...)
	}
	if err = t.commit(ctx, maxTurns, func(tx *depot.Tx, book *turn.Book) error {
		tx.Complete(lane, messages...)
		for _, start := range starts {
			if book.Open(t.current, start); refusals[start.ID] != nil {
				book.Abort(start.ID, refusals[start.ID])
			}
		}
		return nil
	}); err != nil {
		release(messages)
	}
	return err
}
