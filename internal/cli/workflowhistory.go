package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/internal/wire"
)

func errorText(e *wire.WorkflowError) string {
	if e == nil {
		return ""
	}
	return e.Code + ": " + e.Message
}

func contentText(c *wire.WorkflowContent) string {
	if c == nil {
		return ""
	} else if c.Secure && c.JSON == "" {
		return "(hidden)"
	}
	return c.JSON
}

// historyOf is the query for a run's history, which --json wants whole.
func (a *app) historyOf(args []string) url.Values {
	query := runOf(args)
	if a.json {
		query.Set("bodyLimit", fmt.Sprint(1<<30))
	}
	return query
}

func (a *app) showRun(args []string) error {
	r, err := get[wire.WorkflowRun](a, "/workflow/run", a.historyOf(args))
	if err != nil {
		return err
	}
	return a.show(r, func(s *sheet) {
		s.field("run", r.ID)
		s.field("workflow", r.Workflow)
		s.field("status", r.Status)
		s.field("error", excerpt(errorText(r.Error)))
		s.field("started", r.Started)
		s.field("ended", r.Ended)
		s.field("tracking id", r.TrackingID)
		s.field("resubmits", r.Resubmits)
		s.field("cancelled by", r.CancelledBy)
		if m := r.Message; m != nil {
			s.field("started by", fmt.Sprintf("message %d of %s, with the id %s", m.SequenceNumber, m.Entity, m.MessageID))
		}
		for _, waiting := range r.Approvals {
			s.field("awaits a decision", inRounds(waiting.Action, waiting.Rounds))
		}
		s.troubles(r.Actions)
		if r.Trigger != nil && r.Trigger.Step != nil {
			s.field("trigger's outputs", excerpt(contentText(r.Trigger.Step.Outputs)))
		}
		s.field("outputs", excerpt(contentText(r.Outputs)))
		s.actionSteps(r.Actions)
	})
}

// inRounds names one execution of an action, as the commands take it.
func inRounds(action string, rounds []int) string {
	if len(rounds) == 0 {
		return action
	}
	return action + " --rounds " + joinRounds(rounds)
}

// troubles gives the errors that the table cuts, and leaves out the scopes and loops that only pass one on.
func (s *sheet) troubles(actions []wire.WorkflowAction) {
	failed := func(action wire.WorkflowAction) bool {
		return action.Step != nil && action.Step.Error != nil && (action.Step.Status == "Failed" || action.Step.Status == "TimedOut")
	}
	passesOn := map[string]bool{}
	for _, action := range actions {
		passesOn[action.Parent] = passesOn[action.Parent] || failed(action)
	}
	for _, action := range actions {
		switch step := action.Step; {
		case failed(action) && !passesOn[action.Name]:
			s.field("failed action", inRounds(action.Name, step.Rounds)+": "+excerpt(errorText(step.Error)))
		case step != nil && step.Ended.IsZero() && len(step.Retries) > 0:
			s.field("retried action", inRounds(action.Name, step.Rounds)+": "+excerpt(errorText(&step.Retries[len(step.Retries)-1].Error)))
		}
	}
}

func (s *sheet) actionSteps(actions []wire.WorkflowAction) {
	if len(actions) == 0 {
		return
	}
	s.row("")
	s.heading("ACTION,TYPE,STATUS,STARTED,TOOK,RETRIES,RESULT")
	for i, label := range outline(actions) {
		step := cmp.Or(actions[i].Step, &wire.WorkflowStep{})
		s.row(label, cut(actions[i].Type), step.Status, step.Started, took(step.Started, step.Ended), len(step.Retries), cut(stepResult(step)))
	}
}

// shownRounds is the round, of each loop around an action, that the run's own table shows.
func (a *app) shownRounds(args []string) (rounds []int, err error) {
	r, err := get[wire.WorkflowRun](a, "/workflow/run", runOf(args))
	name := args[2]
	for _, action := range slices.Backward(r.Actions) { // a parent comes before its children
		if !strings.EqualFold(action.Name, name) {
			continue
		}
		if isLoop := action.Type == "Foreach" || action.Type == "Until"; isLoop && !strings.EqualFold(name, args[2]) {
			step := cmp.Or(action.Step, &wire.WorkflowStep{})
			rounds = slices.Insert(rounds, 0, cmp.Or(step.Loop, &wire.WorkflowRepetitions{}).Shown)
		}
		name = action.Parent
	}
	return rounds, err
}

func (a *app) showAction(args []string, rounds []int) (err error) {
	if len(rounds) == 0 {
		if rounds, err = a.shownRounds(args); err != nil {
			return err
		}
	}
	query := a.historyOf(args)
	if query.Set("action", args[2]); len(rounds) > 0 {
		query.Set("rounds", joinRounds(rounds))
	}
	list, err := get[wire.WorkflowActionList](a, "/workflow/run/action", query)
	if err != nil {
		return err
	} else if len(list.Actions) == 0 {
		return fmt.Errorf("the server gave nothing for the action %.80q", args[2])
	}
	return a.show(list, func(s *sheet) {
		action := list.Actions[0]
		step := cmp.Or(action.Step, &wire.WorkflowStep{Status: "not begun"})
		s.field("action", action.Name)
		s.field("type", action.Type)
		s.field("rounds", joinRounds(step.Rounds))
		s.field("status", step.Status)
		s.field("error", excerpt(errorText(step.Error)))
		s.field("started", step.Started)
		if s.field("ended", step.Ended); step.Ended.IsZero() {
			s.field("due", step.Due)
		}
		for i, retry := range step.Retries {
			s.field(fmt.Sprint("try ", i+1), moment(retry.Started)+", "+excerpt(errorText(&retry.Error)))
		}
		if step.Loop != nil {
			s.field("loop", loopText(step.Loop))
			s.field("failed rounds", joinRounds(step.Loop.FailedRounds))
		}
		s.field("inputs", excerpt(contentText(step.Inputs)))
		s.field("outputs", excerpt(contentText(step.Outputs)))
		s.field("tracked", excerpt(step.Tracked))
		s.actionSteps(list.Actions[1:])
	})
}

func loopText(loop *wire.WorkflowRepetitions) string {
	if loop.Begun == 0 {
		return "0 rounds"
	}
	return fmt.Sprintf("%s, %d failed; round %d below", Quantity(loop.Begun, "round"), loop.Failed, loop.Shown)
}

func stepResult(step *wire.WorkflowStep) string {
	switch {
	case step.Error != nil:
		return errorText(step.Error)
	case step.Decision != nil:
		return step.Decision.Decision + " by " + step.Decision.Approver
	case step.Loop != nil:
		return loopText(step.Loop)
	case !step.Due.IsZero() && step.Ended.IsZero():
		return "due " + moment(step.Due)
	}
	return contentText(step.Outputs)
}
