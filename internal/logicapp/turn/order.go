package turn

import (
	"cmp"
	"slices"

	"github.com/peeklock/peeklock/internal/logicapp/definition"
)

// The order of actions: runAfter, and the statuses of blocks.

// openBlock starts the actions that run after nothing. Owner is nil for the outermost block.
func (t *turn) openBlock(owner *definition.Action, block definition.Block, path []int) {
	if len(block) == 0 {
		t.push(closingOf(owner, path))
	}
	for _, a := range block {
		if len(a.RunAfter) == 0 {
			t.push(Event{Kind: begin, Place: Place{a.Name, path}})
		}
	}
}

func closingOf(owner *definition.Action, path []int) Event {
	if owner == nil {
		return Event{Kind: closing}
	}
	return Event{Kind: closing, Place: Place{owner.Name, path}}
}

func (t *turn) blockOf(a *definition.Action) definition.Block {
	if a.Parent != nil {
		for _, block := range a.Parent.Blocks() {
			if slices.Contains(block, a) {
				return block
			}
		}
	}
	return t.workflow.Actions
}

// follow acts on the end of a step. Only the last of several to end finds that all have.
func (t *turn) follow(a *definition.Action, path []int) {
	if t.stopping > 0 {
		return
	}
	block, isLast := t.blockOf(a), true
	for _, next := range block {
		if slices.ContainsFunc(next.RunAfter, func(d definition.Dependency) bool { return d.Action == a }) {
			isLast = false
			t.consider(next, path)
		}
	}
	if isLast && !slices.ContainsFunc(lastOf(block), func(end *definition.Action) bool { return !t.hasEnded(end, path) }) {
		t.push(closingOf(a.Parent, path))
	}
}

func (t *turn) hasEnded(a *definition.Action, path []int) bool {
	step := t.step(Place{a.Name, path})
	return step != nil && step.Status.Over()
}

func (t *turn) consider(a *definition.Action, path []int) {
	e := Event{Kind: begin, Place: Place{a.Name, path}}
	for _, d := range a.RunAfter {
		if !t.hasEnded(d.Action, path) {
			return
		}
		step := t.step(Place{d.Action.Name, path})
		if !slices.Contains(d.Statuses, definition.Status(step.Status)) {
			e.Kind = skip
		}
		e.Spoiled = e.Spoiled || step.spoils()
	}
	t.push(e)
}

// spoils reports whether a branch that ends with this step has failed.
func (s *Step) spoils() bool { return s.Spoiled || s.Status != Succeeded && s.Status != Skipped }

// lastOf returns the actions that no other runs after.
func lastOf(block definition.Block) []*definition.Action {
	followed := map[*definition.Action]bool{}
	for _, a := range block {
		for _, d := range a.RunAfter {
			followed[d.Action] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(block), func(a *definition.Action) bool { return followed[a] })
}

// verdict returns why an ended block has failed, or nil.
func (t *turn) verdict(block definition.Block, path []int) *Error {
	for _, a := range lastOf(block) {
		if !t.step(Place{a.Name, path}).spoils() {
			continue
		}
		for t.step(Place{a.Name, path}).Status == Skipped {
			i := slices.IndexFunc(a.RunAfter, func(d definition.Dependency) bool { return t.step(Place{d.Action.Name, path}).spoils() })
			a = a.RunAfter[i].Action
		}
		step := t.step(Place{a.Name, path})
		if step.Error == nil {
			return failure("ActionFailed", "the action '%s' ended as %s", a.Name, step.Status)
		} else if step.Error.Code == "ActionFailed" && a.Static == nil && a.Type != definition.Foreach { // which names one within it
			return step.Error
		}
		return failure("ActionFailed", "the action '%s' ended as %s: %s", a.Name, step.Status, cmp.Or(step.Error.Message, step.Error.Code))
	}
	return nil
}

func (t *turn) closeBlock(owner *definition.Action, path []int) {
	switch {
	case owner == nil:
		if why := t.verdict(t.workflow.Actions, nil); why != nil {
			t.end(Failed, why)
		} else {
			t.end(Succeeded, nil)
		}
	case owner.IsLoop():
		if x := t.at(owner, path[:len(path)-1]); x.live() {
			x.closeRound(path[len(path)-1], t.verdict(owner.Actions, path))
		}
	default:
		if x := t.at(owner, path); x.live() {
			x.conclude(t.verdict(slices.Concat(owner.Blocks()...), path)) // the branches not taken are skipped
		}
	}
}

// skip marks an action and those within it. A loop that has no rounds has no steps within it.
func (t *turn) skip(a *definition.Action, path []int, spoiled bool) {
	t.setStep(Place{a.Name, path}, &Step{Status: Skipped, Code: "ActionSkipped", Started: t.Now, Ended: t.Now, Spoiled: spoiled})
	t.at(a, path).stopWithin()
}

// stopBlock cancels a block's steps that are under way, and skips those that have not begun.
func (t *turn) stopBlock(block definition.Block, path []int) {
	t.stopping++
	defer func() { t.stopping-- }()
	for _, a := range block {
		if x := t.at(a, path); x.Step == nil {
			t.skip(a, path, false)
		} else if x.live() {
			x.stop(Cancelled, &Error{"ActionCancelled", "the action was cancelled"})
		}
	}
}

func (x *execution) stopWithin() {
	if !x.action.IsLoop() {
		x.t.stopBlock(slices.Concat(x.action.Blocks()...), x.place.Path)
	}
	for _, round := range x.Active {
		x.t.stopBlock(x.action.Actions, x.inRound(round))
	}
}

// stop ends a step early, unless its end is already stored: messages may have been sent with that.
func (x *execution) stop(status Status, why *Error) {
	if x.takeNews(); x.live() {
		x.stopWithin()
		x.hangUp()
		x.finish(status, why)
	}
}
