package logicapp

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/schema"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
	"github.com/peeklock/peeklock/internal/wire"
)

// What an operator can do to workflows and runs.

// Fire runs a trigger of any type by hand.
func (s *Service) Fire(ctx context.Context, workflow string, firing wire.WorkflowFiring) (wire.WorkflowStarted, error) {
	f, err := s.startable(workflow)
	if err != nil {
		return wire.WorkflowStarted{}, err
	}
	outputs := expr.NewObject("headers", expr.NewObject())
	if firing.Body != "" {
		body, err := expr.Parse([]byte(firing.Body))
		if err != nil {
			return wire.WorkflowStarted{}, wire.Invalid("body: it is not JSON text: %.200s", err)
		}
		outputs.Set("body", body)
	}
	if t := f.current.Trigger; t.Options.EnableSchemaValidation {
		if err := schema.Validate(t.Schema, expr.Field(outputs, "body")); err != nil {
			return wire.WorkflowStarted{}, wire.Invalid("body: %v", err)
		}
	}
	starts, err := f.splitByHand(outputs, false)
	if err != nil {
		return wire.WorkflowStarted{}, err
	}
	return f.openByHand(ctx, starts...)
}

func (f *flow) openByHand(ctx context.Context, starts ...turn.Start) (wire.WorkflowStarted, error) {
	started := wire.WorkflowStarted{Runs: []string{}}
	for _, start := range starts {
		started.Runs = append(started.Runs, start.ID)
	}
	return started, f.open(ctx, starts, true)
}

func loadRun(r *depot.Records, id string) (*turn.Run, error) {
	run := new(turn.Run)
	if !r.Load(turn.RunKey(id), run) {
		return nil, refusal(http.StatusNotFound, "there is no run %.60q: a run is kept for 90 days, and a stateless one until it ends", id)
	}
	return run, nil
}

// Resubmit starts a run of today's definition with the trigger outputs of an earlier one.
// If the trigger had failed on them, its conditions and splitOn apply.
func (s *Service) Resubmit(ctx context.Context, workflow, id string) (wire.WorkflowStarted, error) {
	f, err := s.startable(workflow)
	if err != nil {
		return wire.WorkflowStarted{}, err
	}
	start := turn.Start{ID: s.newID(f.now()), Resubmits: id}
	unsplit := false
	if err := f.depot.View(func(r *depot.Records) error {
		run, err := loadRun(r, id)
		if err != nil {
			return err
		}
		unsplit = !run.Begun && run.Error != nil && run.Error.Code == triggerFailed
		start.Source, start.TrackingID = run.Source, run.TrackingID
		if start.Secret = r.Load(turn.SecretKey(id, turn.Place{}, turn.Out), &start.Outputs); !start.Secret {
			r.Load(turn.ShownKey(id, turn.Place{}, turn.Out), &start.Outputs)
		}
		return nil
	}); err != nil {
		return wire.WorkflowStarted{}, err
	}
	if !unsplit {
		return f.openByHand(ctx, start)
	}
	starts, err := f.splitByHand(start.Outputs.Value, start.Secret)
	if err != nil {
		return wire.WorkflowStarted{}, err
	}
	for i := range starts {
		starts[i].Resubmits = id
	}
	return f.openByHand(ctx, starts...)
}

// Cancel returns once the run has ended.
func (s *Service) Cancel(ctx context.Context, workflow, id, by string) error {
	f, err := s.flow(workflow)
	if err != nil {
		return err
	}
	// A view, because the turns of a busy run would conflict with an update that reads it.
	if err := f.depot.View(func(r *depot.Records) error {
		run, err := loadRun(r, id)
		if err == nil && run.Status.Over() {
			return refusal(http.StatusConflict, "the run has ended as %s, so there is nothing to cancel", run.Status)
		}
		return err
	}); err != nil {
		return err
	}
	if err := f.depot.Update(ctx, func(tx *depot.Tx) error {
		tx.Send(message(id, turn.Event{Kind: turn.Cancel, By: by}, time.Time{}), f.turns)
		return nil
	}); err != nil {
		return err
	}
	return f.await(ctx, turn.RunKey(id), func(r *depot.Records) bool { return isOver(r, id) })
}

const (
	approved = "approved"
	rejected = "rejected"
)

// Decide answers an HttpWebhook in the approver's name, which the caller must have verified.
func (s *Service) Decide(ctx context.Context, workflow, id string, d wire.WorkflowDecision, approver string) (*wire.WorkflowDecided, error) {
	const maxComment = 4096
	f, err := s.flow(workflow)
	switch {
	case err != nil:
		return nil, err
	case d.Decision != approved && d.Decision != rejected:
		return nil, wire.Invalid("decision: %.40q is neither: use approved or rejected", d.Decision)
	case len(d.Comment) > maxComment:
		return nil, wire.Invalid("comment: it is over %d bytes: shorten it", maxComment)
	}
	var found []turn.Place
	if err := f.depot.View(func(r *depot.Records) error {
		found = gates(r, id, 2, func(p turn.Place) bool {
			return (d.Action == "" || strings.EqualFold(d.Action, p.Action)) && (d.Rounds == nil || slices.Equal(d.Rounds, p.Path))
		})
		_, err := loadRun(r, id)
		return err
	}); err != nil {
		return nil, err
	} else if len(found) == 0 {
		return nil, refusal(http.StatusConflict, "no such HttpWebhook waits in this run: its approvals list those that do")
	} else if len(found) > 1 {
		return nil, wire.Invalid("several actions wait: give the action and the rounds of one of the run's approvals")
	}

	decision := &turn.Decision{Approved: d.Decision == approved, By: approver, At: f.now(), Comment: d.Comment}
	stamp := expr.NewObject("decision", d.Decision, "approver", approver, "timestamp", expr.FormatTime(decision.At), "comment", d.Comment)
	// A call to the callback URL can give any body, but no "approval".
	outputs := expr.NewObject("headers", expr.NewObject(), "body", stamp, "approval", stamp)
	return decided(decision), f.answer(ctx, id, found[0], turn.Answer{Outputs: expr.JSON{Value: outputs}, Decision: decision})
}

// gates returns some of a run's HttpWebhooks that have no answer.
func gates(r *depot.Records, run string, limit int, matches func(turn.Place) bool) (found []turn.Place) {
	for key, value := range r.Scan(turn.GatesPrefix(run), "") {
		var p turn.Place
		if r.Decode(key, value, &p) && matches(p) && r.Get(turn.AnswerKey(run, p)) == nil {
			if found = append(found, p); len(found) == limit {
				break
			}
		}
	}
	return found
}

func decided(d *turn.Decision) *wire.WorkflowDecided {
	if d == nil {
		return nil
	}
	out := &wire.WorkflowDecided{Approver: d.By, Decision: rejected, Timestamp: d.At, Comment: d.Comment}
	if d.Approved {
		out.Decision = approved
	}
	return out
}
