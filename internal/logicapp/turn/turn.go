package turn

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// A turn stops at either bound, and leaves the rest of its agenda to the next.
const (
	turnEvents = 1000
	turnBytes  = 8 << 20
)

// replyTime is how long a stateless run's reply is kept for a caller who has gone.
const replyTime = 10 * time.Minute

type turn struct {
	*Book
	workflow *definition.Workflow
	run      *Run
	agenda   []Event
	steps    map[string]*Step // by key; nil if there is none
	dirty    map[string]bool
	values   map[string]expr.Value
	stopping int // while above zero, steps that end start nothing
}

func (b *Book) newTurn(w *definition.Workflow, run *Run) *turn {
	return &turn{Book: b, workflow: w, run: run, steps: map[string]*Step{}, dirty: map[string]bool{}, values: map[string]expr.Value{}}
}

// Turn takes in the events of a run's session. Workflow gives a version of the definition.
func (b *Book) Turn(id string, events []Event, workflow func(version string) (*definition.Workflow, error)) {
	run := new(Run)
	if exists := b.load(RunKey(id), run); !exists || run.Status.Over() {
		if slices.ContainsFunc(events, func(e Event) bool { return e.Kind == expire }) {
			if b.delete(ReplyKey(id)); exists {
				b.forget(run)
			}
		}
		return
	}
	w, err := workflow(run.Version)
	if err != nil {
		b.err = err
		return
	}
	t, agendaKey := b.newTurn(w, run), workPrefix(id)+"agenda"
	hadAgenda := b.load(agendaKey, &t.agenda)
	for _, e := range events {
		if e.Kind == Cancel || e.Kind == overdue { // these do not stand in line
			t.agenda = slices.Insert(t.agenda, 0, e)
		} else if e.Kind != resume {
			t.push(e)
		}
	}
	hadBegun := run.Begun
	for n := 0; len(t.agenda) > 0 && run.Ended.IsZero() && n < turnEvents && b.size < turnBytes; n++ {
		e := t.agenda[0]
		t.agenda = t.agenda[1:]
		t.handle(e)
	}
	for _, key := range slices.Sorted(maps.Keys(t.dirty)) {
		b.save(key, t.steps[key])
	}
	if !run.Ended.IsZero() {
		b.retire(run, w.Stateless)
		return
	}

	if len(t.agenda) > 0 {
		b.save(agendaKey, t.agenda)
		b.send(id, Event{Kind: resume}, time.Time{})
	} else if hadAgenda {
		b.delete(agendaKey)
	}
	if run.Begun && !hadBegun {
		b.send(id, Event{Kind: overdue}, b.Now.Add(maxLength))
	}
	if len(t.agenda) > 0 || run.Calls > 0 {
		b.setStatus(run, Running)
	} else {
		b.setStatus(run, Waiting)
	}
	b.save(RunKey(id), run)
}

// Abort fails a run whose turn cannot be taken. It leaves the steps as they are.
func (b *Book) Abort(id string, why *Error) {
	if run := new(Run); b.load(RunKey(id), run) && !run.Status.Over() {
		run.Ended, run.Error = b.Now, why
		b.setStatus(run, Failed)
		b.retire(run, false)
	}
}

// retire lets go of all that an ended run needs no more.
func (b *Book) retire(run *Run, stateless bool) {
	b.plan.Ended = append(b.plan.Ended, run.ID)
	b.plan.Letters = slices.DeleteFunc(b.plan.Letters, func(l Letter) bool { return l.Run == run.ID })
	if run.Limited {
		b.leave(run)
	}
	if run.Awaited && !run.Replied {
		b.save(ReplyKey(run.ID), Reply{Status: 502, Body: expr.JSON{Value: expr.NewObject("error", expr.NewObject(
			"code", "NoResponse", "message", "the run "+run.ID+" ended as "+string(run.Status)+" before a Response action: its history has the cause"))}})
	}
	if stateless {
		if b.forget(run); run.Awaited {
			b.send(run.ID, Event{Kind: expire}, b.Now.Add(replyTime))
		}
		return
	}
	run.Calls, run.Gates = 0, 0
	b.clear(workPrefix(run.ID))
	b.save(RunKey(run.ID), run)
	b.send(run.ID, Event{Kind: expire}, b.Now.Add(retention))
}

func (t *turn) push(e Event) { t.agenda = append(t.agenda, e) }

func (t *turn) handle(e Event) {
	a := t.workflow.Action(e.Place.Action)
	switch e.Kind {
	case admit:
		t.run.Begun, t.run.Ticket = true, 0
		t.openBlock(nil, t.workflow.Actions, nil)
	case Cancel:
		t.run.CancelledBy = e.By
		t.end(Cancelled, nil)
	case overdue:
		t.end(TimedOut, &Error{"WorkflowRunTimedOut", "the run has lasted for 90 days, which is the limit"})
	case closing:
		t.closeBlock(a, e.Place.Path)
	case begin, skip:
		if t.step(e.Place) != nil { // its scope was stopped meanwhile
			return
		}
		if t.run.Steps++; t.run.Steps > maxSteps {
			t.end(Failed, failure("ActionCountExceeded", "the run has executed %d actions, which is the limit: split its loops over several runs", maxSteps))
		} else if e.Kind == begin {
			t.begin(t.at(a, e.Place.Path))
		} else {
			t.skip(a, e.Place.Path, e.Spoiled)
			t.follow(a, e.Place.Path)
		}
	default:
		if x := t.at(a, e.Place.Path); x.live() {
			x.hear(e)
		}
	}
}

// end stops what is under way, skips the rest, and gives the run its status.
func (t *turn) end(status Status, why *Error) {
	t.stopBlock(t.workflow.Actions, nil)
	if status == Succeeded {
		if why = t.giveOutputs(); why != nil {
			status = Failed
		}
	}
	t.run.Ended, t.run.Error = t.Now, why
	t.setStatus(t.run, status)
}

func (t *turn) giveOutputs() *Error {
	outputs := expr.NewObject()
	for _, output := range t.workflow.Outputs {
		s := t.scope(nil, nil)
		v, err := s.eval(output.Value)
		if err != nil {
			return err
		}
		if output.Secure || s.touched() {
			v = Hidden
		}
		outputs.Set(output.Name, v)
	}
	if data := expr.Marshal(outputs); len(data) > MaxValue {
		return tooLarge(len(data))
	} else if outputs.Len() > 0 {
		t.put(OutputsKey(t.run.ID), data)
	}
	return nil
}

func (t *turn) step(p Place) *Step {
	key := StepKey(t.run.ID, p)
	step, ok := t.steps[key]
	if !ok {
		t.load(key, &step)
		t.steps[key] = step
	}
	return step
}

func (t *turn) setStep(p Place, step *Step) {
	key := StepKey(t.run.ID, p)
	t.steps[key], t.dirty[key] = step, true
}

// execution is an action at a place. Its Step is nil until it has begun.
type execution struct {
	*Step
	t      *turn
	action *definition.Action
	place  Place
}

func (t *turn) at(a *definition.Action, path []int) *execution {
	p := Place{a.Name, path}
	return &execution{t.step(p), t, a, p}
}

func (x *execution) live() bool    { return x.Step != nil && !x.Status.Over() }
func (x *execution) changed()      { x.t.setStep(x.place, x.Step) }
func (x *execution) scope() *scope { return x.t.scope(x.action, x.place.Path) }

func (x *execution) timer(kind Kind, at time.Time) {
	x.t.send(x.t.run.ID, Event{Kind: kind, Place: x.place, Attempt: x.Attempt}, at)
}

// conclude ends a step as failed, or with no error as succeeded.
func (x *execution) conclude(err *Error) {
	if err != nil {
		x.finish(Failed, err)
	} else {
		x.finish(Succeeded, nil)
	}
}

// finish ends a step, and starts what follows it.
func (x *execution) finish(status Status, why *Error) {
	x.Status, x.Error, x.Ended, x.Phase, x.Due, x.Active = status, why, x.t.Now, "", time.Time{}, nil
	if why != nil {
		x.Code = cmp.Or(x.Code, why.Code)
	}
	x.Code = cmp.Or(x.Code, "OK")
	x.changed()
	if x.action.Tracked != nil && (status == Succeeded || status == Failed) {
		x.track()
	}
	x.t.follow(x.action, x.place.Path)
}

func (x *execution) track() {
	s := x.scope()
	switch v, err := s.eval(x.action.Tracked); {
	case err != nil && x.Status == Succeeded:
		x.Status, x.Code, x.Error = Failed, "TrackedPropertiesEvaluationFailed", err
	case err != nil:
	case s.touched():
		x.Tracked.Value = Hidden
	case len(expr.Marshal(v)) > maxMessage:
		x.Tracked.Value = cut(expr.Text(v), maxMessage)
	default:
		x.Tracked.Value = v
	}
}
