package turn

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/recurrence"
)

// The actions that steer a run.

const maxFailedRounds = 100

func (t *turn) begin(x *execution) {
	x.Step = &Step{Status: Running, Started: t.Now}
	x.changed()
	if err := x.perform(); err != nil {
		x.stopWithin()
		x.finish(Failed, err)
	}
	if x.live() && x.action.Timeout > 0 {
		x.timer(timeout, t.Now.Add(x.action.Timeout))
	}
}

// perform ends the step, or sets off what will. After an error it has done neither.
func (x *execution) perform() *Error {
	a, s := x.action, x.scope()
	var inputs value
	if a.Inputs != nil {
		var err *Error
		if inputs, err = s.inputs(&a.Step); err != nil {
			return err
		}
		if err = x.record(In, inputs); err != nil {
			return err
		}
	}
	switch {
	case a.Static != nil:
		return x.pretend()
	case a.Call != nil || a.Type == definition.HTTP || a.Type == definition.HTTPWebhook:
		x.call(inputs, s)
		return nil
	}
	switch a.Type {
	case definition.Scope:
		x.t.openBlock(a, a.Actions, x.place.Path)
		return nil
	case definition.If, definition.Switch:
		return x.branch(s)
	case definition.Foreach:
		return x.foreach(s)
	case definition.Until:
		x.openRound()
		return nil
	case definition.Wait:
		return s.discreet(x.wait(inputs.real))
	case definition.Terminate:
		return s.discreet(x.terminate(inputs))
	}
	if err := x.compute(inputs.real, s); err != nil {
		return s.discreet(err)
	}
	x.finish(Succeeded, nil)
	return nil
}

// hear takes in an event about a step that is under way.
func (x *execution) hear(e Event) {
	switch {
	case e.Kind == timeout:
		x.stop(TimedOut, failure("ActionTimedOut", "the action did not end within its limit of %v", x.action.Timeout))
	case e.Kind != due:
		x.takeNews()
	case x.Phase != Pausing || e.Attempt != x.Attempt:
	case x.action.Type == definition.Wait:
		x.finish(Succeeded, nil)
	default:
		x.attempt()
	}
}

func (x *execution) pause(until time.Time) {
	if last := x.t.Now.Add(maxLength + time.Hour); until.After(last) { // the run ends first
		until = last
	}
	x.Status, x.Phase, x.Due = Waiting, Pausing, until
	x.changed()
	x.timer(due, until)
}

func (x *execution) pretend() *Error {
	static := x.action.Static
	if static.Outputs != nil {
		if err := x.record(Out, value{real: static.Outputs}); err != nil {
			return err
		}
	}
	var why *Error
	if Status(static.Status) == Failed || Status(static.Status) == TimedOut {
		why = &Error{cmp.Or(static.ErrorCode, static.Code, "ActionFailed"), cmp.Or(static.ErrorMessage, "the action's static result is "+string(static.Status))}
	}
	x.Code = static.Code
	x.stopWithin()
	x.finish(Status(static.Status), why)
	return nil
}

func (x *execution) branch(s *scope) *Error {
	a := x.action
	taken := a.Else
	var result expr.Value
	var err *Error
	if a.Type == definition.If {
		if result, err = s.holds(a.Condition); result == true {
			taken = a.Actions
		}
	} else {
		result, err = s.eval(a.Expression)
		if i := slices.IndexFunc(a.Cases, func(c definition.Case) bool { return expr.Equal(c.Value, result) }); i >= 0 {
			taken = a.Cases[i].Actions
		}
	}
	if err != nil {
		return err
	}
	if err := x.record(In, value{real: expr.NewObject("expressionResult", result), secret: s.touched()}); err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Concat(a.Blocks()...), func(b *definition.Action) bool { return slices.Contains(taken, b) })
	x.t.stopBlock(others, x.place.Path)
	x.t.openBlock(a, taken, x.place.Path)
	return nil
}

func (x *execution) inRound(round int) []int { return append(slices.Clip(x.place.Path), round) }

func itemKey(run string, loop *definition.Action, path []int) string {
	return workKey(run, "item", Place{loop.Name, path})
}

// foreach gives each item a record, so that a round reads only its own.
func (x *execution) foreach(s *scope) *Error {
	items, err := s.array(x.action.Expression, "foreach")
	if err != nil {
		return err
	}
	encoded, size := make([][]byte, len(items)), 0
	for i, item := range items {
		encoded[i] = expr.Marshal(item)
		if size += len(encoded[i]); size > MaxValue {
			return tooLarge(size)
		}
	}
	for i, item := range encoded {
		x.t.put(itemKey(x.t.run.ID, x.action, x.inRound(i)), item)
	}
	x.Items, x.SecretItems = len(items), s.touched() || x.action.SecureInputs
	x.refill()
	return nil
}

func (x *execution) refill() {
	for len(x.Active) < x.action.Concurrency && x.Rounds < x.Items {
		x.openRound()
	}
	switch {
	case len(x.Active) > 0:
	case x.Failures > 0:
		first := slices.Min(x.FailedRounds)
		why := x.t.verdict(x.action.Actions, x.inRound(first))
		x.finish(Failed, failure("ActionFailed", "%d of %d repetitions failed; in round %d, %s", x.Failures, x.Items, first, why.Message))
	default:
		x.finish(Succeeded, nil)
	}
}

func (x *execution) openRound() {
	x.Active = append(x.Active, x.Rounds)
	x.t.openBlock(x.action, x.action.Actions, x.inRound(x.Rounds))
	x.Rounds++
}

func (x *execution) closeRound(round int, why *Error) {
	x.changed()
	x.Active = slices.DeleteFunc(x.Active, func(r int) bool { return r == round })
	if why != nil {
		if x.Failures++; len(x.FailedRounds) < maxFailedRounds {
			x.FailedRounds = append(x.FailedRounds, round)
		}
	}
	a := x.action
	if a.Type == definition.Foreach {
		x.t.delete(itemKey(x.t.run.ID, a, x.inRound(round)))
		x.refill()
		return
	}
	// An Until has the status of its last round. Its limits do not cut a round short.
	switch done, err := x.t.scope(a, x.inRound(round)).holds(a.Condition); {
	case err != nil || done:
		x.conclude(cmp.Or(err, why))
	case x.Rounds < a.Limit.Count && x.t.Now.Before(x.Started.Add(a.Limit.Timeout)):
		x.openRound()
	case a.Options.FailWhenLimitsReached:
		x.finish(Failed, failure("ActionLimitReached", "the condition did not hold within %d rounds or %v", a.Limit.Count, a.Limit.Timeout))
	default:
		x.conclude(why)
	}
}

func (x *execution) wait(inputs expr.Value) *Error {
	var until time.Time
	var err error
	if interval := expr.Field(inputs, "interval"); interval != nil {
		var i recurrence.Interval
		if i, err = recurrence.ParseInterval(interval); err == nil {
			until = i.After(x.t.Now)
		}
	} else {
		until, err = expr.ParseTime(expr.Text(expr.Field(inputs, "until", "timestamp")))
	}
	switch {
	case err != nil:
		return failure(badRequest, "the time to wait cannot be read: %v", err)
	case until.After(x.t.Now):
		x.pause(until.UTC())
	default:
		x.finish(Succeeded, nil)
	}
	return nil
}

func (x *execution) terminate(inputs value) *Error {
	name := expr.Text(expr.Field(inputs.real, "runStatus"))
	statuses := []Status{Succeeded, Failed, Cancelled}
	i := slices.IndexFunc(statuses, func(s Status) bool { return strings.EqualFold(string(s), name) })
	if i < 0 {
		return failure(badRequest, "runStatus is %.60q: use Succeeded, Failed or Cancelled", name)
	}
	var why *Error
	if statuses[i] == Failed {
		text := func(key, fallback string) string {
			if inputs.secret && inputs.shown == nil && expr.Field(inputs.real, "runError", key) != nil {
				return Hidden
			}
			return cut(cmp.Or(expr.Text(expr.Field(inputs.visible(), "runError", key)), fallback), maxMessage)
		}
		why = &Error{text("code", "Terminated"), text("message", "the action '"+x.action.Name+"' ended the run")}
	}
	x.finish(Succeeded, nil)
	x.t.end(statuses[i], why)
	return nil
}
