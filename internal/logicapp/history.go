package logicapp

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
	"github.com/peeklock/peeklock/internal/wire"
)

// history reads one run for an operator. It reads only the records that may be shown.
type history struct {
	*depot.Records
	flow      *flow
	run       *turn.Run
	workflow  *definition.Workflow
	bodyLimit int
	room      int // for all content in the answer
}

func (s *Service) read(workflow, id string, bodyLimit int, read func(*history) error) error {
	f, err := s.flow(workflow)
	if err != nil {
		return err
	}
	return f.depot.View(func(r *depot.Records) (err error) {
		h := &history{Records: r, flow: f, bodyLimit: bodyLimit, room: 2 * turn.MaxValue}
		if h.run, err = loadRun(r, id); err != nil {
			return err
		}
		if h.workflow, err = f.version(r, h.run.Version); err != nil {
			return err
		}
		return read(h)
	})
}

// Run returns a run with its graph. Of each loop it shows one round.
func (s *Service) Run(workflow, id string, bodyLimit int) (run wire.WorkflowRun, err error) {
	const maxApprovals = 100
	err = s.read(workflow, id, bodyLimit, func(h *history) error {
		t := h.workflow.Trigger
		run = h.flow.headingOf(h.run)
		run.Trigger = &wire.WorkflowAction{Name: t.Name, Type: string(t.Type), Description: t.Description, Step: h.step(turn.Place{})}
		run.Outputs = h.content(turn.OutputsKey(id), false)
		for _, a := range h.workflow.Actions {
			run.Actions = h.tree(run.Actions, a, nil, nil, false)
		}
		for _, p := range gates(h.Records, id, maxApprovals, func(turn.Place) bool { return true }) {
			run.Approvals = append(run.Approvals, wire.WorkflowApproval{Action: p.Action, Rounds: p.Path})
		}
		return nil
	})
	return run, err
}

// Action returns an action of a run, and those within it. Rounds has one for each
// loop around the action, and if the action is a loop, it may have one for that.
func (s *Service) Action(workflow, id, action string, rounds []int, bodyLimit int) (list wire.WorkflowActionList, err error) {
	err = s.read(workflow, id, bodyLimit, func(h *history) error {
		a := h.workflow.Action(action)
		if a == nil {
			return refusal(http.StatusNotFound, "the run has no action %.100q", action)
		}
		depth := len(a.Loops())
		if len(rounds) != depth && (len(rounds) != depth+1 || !a.IsLoop()) {
			return wire.Invalid("rounds: give one for each loop around the action, the outermost first: that is %d", depth)
		}
		for i, loop := range append(a.Loops(), a)[:len(rounds)] {
			var step turn.Step
			if h.Load(turn.StepKey(id, turn.Place{Action: loop.Name, Path: rounds[:i]}), &step) && (step.Status.Over() || step.Items > 0) {
				if n := max(step.Items, step.Rounds, 1); rounds[i] >= n {
					return refusal(http.StatusNotFound, "the loop %q has no round %d: give one from 0 to %d", loop.Name, rounds[i], n-1)
				}
			}
		}
		list.Actions = h.tree(nil, a, rounds[:depth], rounds[depth:], false)
		return nil
	})
	return list, err
}

// tree appends an action and those within it. Passed says that a loop around it has ended with no round.
func (h *history) tree(nodes []wire.WorkflowAction, a *definition.Action, path, round []int, passed bool) []wire.WorkflowAction {
	node := nodeOf(a)
	if node.Step = h.step(turn.Place{Action: a.Name, Path: path}); passed {
		node.Step = &wire.WorkflowStep{Status: string(turn.Skipped)}
	}
	if a.IsLoop() {
		shown := 0
		if step := node.Step; step != nil && step.Loop == nil {
			step.Loop, passed = &wire.WorkflowRepetitions{}, turn.Status(step.Status).Over()
		} else if step != nil {
			if a.Type == definition.Until {
				shown = step.Loop.Begun - 1
			}
			shown = slices.Concat(round, step.Loop.Active, step.Loop.FailedRounds, []int{shown})[0]
			step.Loop.Shown = shown
		}
		path = append(slices.Clip(path), shown)
	}
	nodes = append(nodes, node)
	for _, child := range slices.Concat(a.Blocks()...) {
		nodes = h.tree(nodes, child, path, nil, passed)
	}
	return nodes
}

func nodeOf(a *definition.Action) wire.WorkflowAction {
	node := wire.WorkflowAction{Name: a.Name, Type: string(a.Type), Description: a.Description}
	for _, d := range a.RunAfter {
		edge := wire.WorkflowEdge{Action: d.Action.Name}
		for _, status := range d.Statuses {
			edge.Statuses = append(edge.Statuses, string(status))
		}
		node.RunAfter = append(node.RunAfter, edge)
	}
	if a.Parent == nil {
		return node
	}
	switch node.Parent = a.Parent.Name; a.Parent.Type {
	case definition.If:
		node.Branch = strconv.FormatBool(slices.Contains(a.Parent.Actions, a))
	case definition.Switch:
		node.Branch = "default"
		for _, c := range a.Parent.Cases {
			if slices.Contains(c.Actions, a) {
				node.Branch = c.Name
			}
		}
	}
	return node
}

func (h *history) step(p turn.Place) *wire.WorkflowStep {
	var s turn.Step
	if !h.Load(turn.StepKey(h.run.ID, p), &s) {
		return nil
	}
	step := &wire.WorkflowStep{
		Rounds: p.Path, Status: string(s.Status), Code: s.Code, Started: s.Started, Ended: s.Ended, Due: s.Due,
		Error: (*wire.WorkflowError)(s.Error), Decision: decided(s.Decision),
		Inputs:  h.content(turn.ShownKey(h.run.ID, p, turn.In), s.Inputs.Secret),
		Outputs: h.content(turn.ShownKey(h.run.ID, p, turn.Out), s.Outputs.Secret),
	}
	if s.Tracked.Value != nil {
		step.Tracked = string(expr.Marshal(s.Tracked.Value))
	}
	for _, retry := range s.Retries {
		step.Retries = append(step.Retries, wire.WorkflowRetry{Started: retry.Started, Ended: retry.Ended, Error: wire.WorkflowError(retry.Error)})
	}
	if s.Rounds > 0 {
		step.Loop = &wire.WorkflowRepetitions{Items: s.Items, Begun: s.Rounds, Failed: s.Failures, FailedRounds: s.FailedRounds, Active: s.Active}
	}
	return step
}

func (h *history) content(key string, secure bool) *wire.WorkflowContent {
	data := h.Get(key)
	if data == nil && !secure {
		return nil
	}
	n := min(len(data), h.bodyLimit, h.room)
	h.room -= n
	return &wire.WorkflowContent{JSON: strings.ToValidUTF8(string(data[:n]), ""), Size: len(data), Cut: n < len(data), Secure: secure}
}
