package logicapp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/plug"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
)

func (f *flow) nextWork(ctx context.Context) (job, error) {
	m, err := f.work.Receive(ctx)
	return func(int) error {
		var work turn.Work
		err := json.Unmarshal(m.Body, &work)
		switch {
		case err != nil:
			f.log.Error("a workflow's call cannot be read, and is set aside", "cause", err)
			return f.work.DeadLetter(ctx, m, "Unreadable", "")
		case work.Request.Value != nil:
			err = f.unsubscribe(ctx, m, work)
		default:
			err = f.attempt(ctx, m, work)
		}
		if err != nil {
			rest(ctx, faultPause)
			_ = f.work.Abandon(context.WithoutCancel(ctx), m) // it fails only if the lock has gone
		}
		return err
	}, err
}

// unsubscribe tells an HttpWebhook's endpoint that the action has ended. The run does not wait for that.
func (f *flow) unsubscribe(ctx context.Context, m *broker.ReceivedMessage, work turn.Work) error {
	const attempts, pause = 5, 15 * time.Second
	o := f.request(ctx, &turn.Call{Inputs: work.Request}, nil)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case (o.Passing || turn.Passing(o.Status)) && m.DeliveryCount < attempts:
		return f.work.Settle(ctx, broker.Settlement{Outcome: broker.Abandon, Delay: pause}, m)
	case o.Error != nil || o.Status >= http.StatusMultipleChoices:
		f.log.Warn("an HttpWebhook could not unsubscribe", "run", work.Run, "action", work.Place.Action, "status", o.Status)
	}
	return f.work.Complete(ctx, m)
}

// wanted reads the call that an attempt is for, unless its action has moved on.
func wanted(r *depot.Records, work turn.Work, call *turn.Call) bool {
	var step turn.Step
	if !r.Load(turn.StepKey(work.Run, work.Place), &step) || step.Phase != turn.Calling || step.Attempt != work.Attempt {
		return false
	}
	if call == nil {
		return r.Get(turn.CallKey(work.Run, work.Place)) != nil
	}
	return r.Load(turn.CallKey(work.Run, work.Place), call)
}

// attempt makes a call, and stores its outcome together with the messages that it sends.
func (f *flow) attempt(ctx context.Context, m *broker.ReceivedMessage, work turn.Work) error {
	flight := f.flights.join(ctx, work) // first, so that an action that ends from now on cuts it short
	var (
		run  turn.Run
		call turn.Call
		w    *definition.Workflow
	)
	if err := f.depot.View(func(r *depot.Records) (err error) {
		if wanted(r, work, &call) && r.Load(turn.RunKey(work.Run), &run) {
			w, err = f.version(r, run.Version)
		}
		return err
	}); isLasting(err) { // the turn that follows meets the same fault, and ends the run
		f.flights.drop(work)
		return f.record(ctx, m, work, turn.Outcome{}, nil)
	} else if err != nil {
		return err
	}
	if w == nil {
		f.flights.drop(work)
		return f.work.Complete(ctx, m)
	}
	flight.once.Do(func() {
		started := f.now()
		if step := &w.Action(work.Place.Action).Step; step.Call != nil {
			flight.outcome, flight.sends = f.operate(flight.ctx, plug.Call{Workflow: w, Step: step, Run: run.ID, Inputs: call.Inputs.Value, Source: (*plug.Source)(run.Source)})
		} else if step.Options.SuppressWorkflowHeaders {
			flight.outcome = f.request(flight.ctx, &call, nil)
		} else {
			flight.outcome = f.request(flight.ctx, &call, &run)
		}
		flight.outcome.Attempt, flight.outcome.Started = work.Attempt, started
	})
	if flight.outcome.Error != nil && ctx.Err() != nil {
		return ctx.Err()
	}

	ctx = context.WithoutCancel(ctx) // a call that was made is recorded, even as the server stops
	err := f.record(ctx, m, work, flight.outcome, flight.sends)
	if status := refusedSend(err); status != 0 && len(flight.sends) > 0 {
		o := failed(&plug.Failure{Status: status, Code: turn.StatusCode(status), Message: err.Error()})
		o.Attempt, o.Started = work.Attempt, flight.outcome.Started
		err = f.record(ctx, m, work, o, nil)
	}
	if err == nil {
		f.flights.drop(work)
	}
	return err
}

func (f *flow) record(ctx context.Context, m *broker.ReceivedMessage, work turn.Work, o turn.Outcome, sends []plug.Send) error {
	return f.depot.Update(ctx, func(tx *depot.Tx) error {
		if tx.Complete(f.work, m); wanted(&tx.Records, work, nil) {
			tx.Save(turn.OutcomeKey(work.Run, work.Place), o)
			tx.Send(message(work.Run, turn.Event{Kind: turn.Called, Place: work.Place}, time.Time{}), f.turns)
			for _, send := range sends {
				tx.SendTo(send.To, send.Messages...)
			}
		}
		return nil
	})
}

// refusedSend returns the status for an error that is the messages' fault, or 0.
func refusedSend(err error) int {
	switch is := func(kind error) bool { return errors.Is(err, kind) }; {
	case is(broker.ErrOutcomeUnknown) || is(broker.ErrUnavailable):
	case is(broker.ErrEntityNotFound):
		return http.StatusNotFound
	case is(broker.ErrMessageSizeExceeded):
		return http.StatusRequestEntityTooLarge
	case slices.ContainsFunc([]error{broker.ErrEntityDisabled, broker.ErrQuotaExceeded}, is):
		return http.StatusForbidden
	case isLasting(err):
		return http.StatusBadRequest
	}
	return 0
}

var errNoConnectors = &plug.Failure{Status: http.StatusBadRequest, Code: "NoConnectors", Message: "this server has no connectors"}

func (f *flow) operate(ctx context.Context, call plug.Call) (turn.Outcome, []plug.Send) {
	if f.service.options.Connectors == nil {
		return failed(errNoConnectors), nil
	}
	result, err := f.service.options.Connectors.Operate(ctx, call)
	if failure, ok := errors.AsType[*plug.Failure](err); ok {
		return failed(failure), nil
	} else if err != nil {
		return failed(&plug.Failure{Status: http.StatusInternalServerError, Code: "InternalServerError", Message: err.Error()}), nil
	}
	return turn.Outcome{Outputs: expr.JSON{Value: result.Outputs}}, result.Sends
}

func failed(f *plug.Failure) turn.Outcome {
	return turn.Outcome{
		Status: f.Status, Error: &turn.Error{Code: f.Code, Message: f.Message},
		Outputs: expr.JSON{Value: expr.NewObject("statusCode", f.Status, "body", expr.NewObject("code", f.Code, "message", f.Message))},
	}
}

// flight is an attempt whose outcome is not stored yet. If the depot reloads and
// hands its message out again, the second worker takes that outcome and makes no second call.
type flight struct {
	ctx    context.Context
	cancel context.CancelFunc

	once    sync.Once
	outcome turn.Outcome
	sends   []plug.Send
}

type flights struct {
	mu   sync.Mutex
	runs map[string]map[string]*flight
}

func flightKey(work turn.Work) string { return work.Place.String() + "#" + strconv.Itoa(work.Attempt) }

func (fs *flights) join(ctx context.Context, work turn.Work) *flight {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.runs[work.Run] == nil {
		fs.runs[work.Run] = map[string]*flight{}
	}
	f := fs.runs[work.Run][flightKey(work)]
	if f == nil {
		f = new(flight)
		f.ctx, f.cancel = context.WithCancel(ctx)
		fs.runs[work.Run][flightKey(work)] = f
	}
	return f
}

func (fs *flights) drop(work turn.Work) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.runs[work.Run][flightKey(work)]; f != nil {
		f.cancel()
		if delete(fs.runs[work.Run], flightKey(work)); len(fs.runs[work.Run]) == 0 {
			delete(fs.runs, work.Run)
		}
	}
}

func (fs *flights) dropRun(run string) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, f := range fs.runs[run] {
		f.cancel()
	}
	delete(fs.runs, run)
}

// dropAll is for when no worker runs.
func (fs *flights) dropAll() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.runs = map[string]map[string]*flight{}
}
