package turn

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// The actions that call out. A turn asks for an attempt, and a later one takes in its outcome.

const (
	pollInterval = 20 * time.Second // without a Retry-After
	keptRetries  = 100
)

func (x *execution) call(inputs value, s *scope) {
	t := x.t
	call := &Call{Inputs: expr.JSON{Value: inputs.real}, Secret: s.secret, Secrets: s.keys}
	if x.action.Type == definition.HTTPWebhook {
		call.Inputs.Value = expr.Field(inputs.real, "subscribe")
		call.Unsubscribe.Value = expr.Field(inputs.real, "unsubscribe")
		t.run.Gates++
		t.save(GatesPrefix(t.run.ID)+x.place.String(), x.place)
	}
	t.save(CallKey(t.run.ID, x.place), call)
	x.attempt()
}

func (x *execution) work() Work { return Work{Run: x.t.run.ID, Place: x.place, Attempt: x.Attempt} }

func (x *execution) attempt() {
	x.Status, x.Phase, x.Due = Running, Calling, time.Time{}
	x.Attempt++
	x.changed()
	x.t.run.Calls++
	x.t.plan.Work = append(x.t.plan.Work, x.work())
}

// takeNews takes in a step's outcome and its answer, if they are there.
func (x *execution) takeNews() {
	t := x.t
	var call Call
	if x.Phase == "" || !t.load(CallKey(t.run.ID, x.place), &call) {
		return
	}
	var outcome *Outcome
	if x.Phase == Calling {
		if !t.load(OutcomeKey(t.run.ID, x.place), &outcome) || outcome.Attempt != x.Attempt {
			return // an answer waits for the subscription's outcome
		}
		t.delete(OutcomeKey(t.run.ID, x.place))
		t.run.Calls--
		x.Status, x.Phase = Waiting, Listening
		x.changed()
	}
	if answer := new(Answer); x.action.Type == definition.HTTPWebhook && t.load(AnswerKey(t.run.ID, x.place), answer) {
		x.takeAnswer(&call, answer)
	} else if outcome != nil {
		x.takeOutcome(&call, outcome)
	}
}

func (x *execution) takeOutcome(call *Call, o *Outcome) {
	t, a := x.t, x.action
	why := o.Error
	if why == nil && o.Status >= 300 {
		why = failure(StatusCode(o.Status), "the answer has the status %d", o.Status)
	} else if why != nil && (x.Inputs.Secret && (call.Secret || a.SecureInputs || a.Call != nil) || call.repeats(why.Message)) {
		why, call.Secret = &Error{why.Code, hiddenMessage}, true // a connector's outputs repeat its message
	}
	switch {
	case why != nil && (o.Passing || Passing(o.Status)) && x.Tries < a.Retry.Count && a.Retry.Type != definition.RetryNone:
		x.Tries++
		x.Retries = append(x.Retries[max(len(x.Retries)-keptRetries+1, 0):], Retry{o.Started, t.Now, *why})
		x.pause(later(t.Now.Add(t.delay(a.Retry, x.Tries)), o.After))
	case why == nil && a.Type == definition.HTTPWebhook: // it listens
	case o.Status == http.StatusAccepted && cmp.Or(o.Location, call.Poll) != "" && !a.Options.DisableAsyncPattern && !t.workflow.Stateless:
		call.Poll, x.Tries = cmp.Or(o.Location, call.Poll), 0
		t.save(CallKey(t.run.ID, x.place), call)
		x.pause(later(t.Now.Add(time.Second), cmp.Or(o.After, t.Now.Add(pollInterval))))
	default:
		if o.Status != 0 {
			x.Code = StatusCode(o.Status)
		}
		x.endCall(call, o.Outputs.Value, why)
	}
}

func (x *execution) takeAnswer(call *Call, answer *Answer) {
	var why *Error
	if x.Decision = answer.Decision; x.Decision != nil && !x.Decision.Approved {
		why = &Error{"Rejected", "rejected by " + x.Decision.By}
	}
	x.endCall(call, answer.Outputs.Value, why)
}

func (x *execution) endCall(call *Call, outputs expr.Value, why *Error) {
	if outputs != nil {
		why = cmp.Or(x.record(Out, value{real: outputs, secret: call.Secret || call.repeats(outputs)}), why)
	}
	x.hangUp()
	x.conclude(why)
}

// hangUp lets go of a step's call, if it has one.
func (x *execution) hangUp() {
	t := x.t
	var call Call
	if !t.load(CallKey(t.run.ID, x.place), &call) {
		return
	}
	t.delete(CallKey(t.run.ID, x.place))
	if x.Phase == Calling {
		t.run.Calls--
		t.plan.Dropped = append(t.plan.Dropped, x.work())
	}
	if x.action.Type != definition.HTTPWebhook {
		return
	}
	t.run.Gates--
	t.delete(GatesPrefix(t.run.ID) + x.place.String())
	t.delete(AnswerKey(t.run.ID, x.place))
	if call.Unsubscribe.Value != nil {
		t.plan.Work = append(t.plan.Work, Work{Run: t.run.ID, Place: x.place, Request: call.Unsubscribe})
	}
}

// repeats reports whether an answer holds one of the call's keys.
func (c *Call) repeats(answer expr.Value) bool {
	if len(c.Secrets) == 0 {
		return false
	}
	text := expr.Marshal(answer)
	if _, data, ok := expr.AsBinary(expr.Field(answer, "body")); ok {
		text = append(text, data...)
	}
	return slices.ContainsFunc(c.Secrets, func(secret string) bool {
		quoted := expr.Marshal(secret)
		return secret != "" && (bytes.Contains(text, []byte(secret)) || bytes.Contains(text, quoted[1:len(quoted)-1]))
	})
}

// delay is the pause before retry n, from 1. An exponential one is drawn from a range that doubles.
func (t *turn) delay(policy definition.Retry, n int) time.Duration {
	if policy.Type == definition.RetryFixed {
		return policy.Interval
	}
	low, high := time.Duration(0), policy.Interval
	for ; n > 1 && low < policy.Maximum; n-- {
		low, high = high, 2*high
	}
	return min(max(low+time.Duration(t.random.Float64()*float64(high-low)), policy.Minimum), policy.Maximum)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Passing reports whether an HTTP status is worth a retry.
func Passing(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= 500
}

// StatusCode is Azure's code for an HTTP status, such as NotFound.
func StatusCode(status int) string {
	return cmp.Or(strings.NewReplacer(" ", "", "-", "", "'", "").Replace(http.StatusText(status)), strconv.Itoa(status))
}
