// Package plug is what the Logic Apps engine and its connectors know of each other.
package plug

import (
	"context"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// Connectors carries out the operations and the triggers of Service Bus and Event Grid.
type Connectors interface {
	// Operate makes one attempt at an action. ctx ends if the action is cancelled
	// or times out. An error that is no [*Failure] counts as one with status 500.
	Operate(ctx context.Context, call Call) (Result, error)

	// Subscribe is told at the start of all the Event Grid triggers, even if there are none.
	Subscribe(ctx context.Context, triggers []Trigger) error

	// Problem says why one of them gets no events now, as when its topic is missing.
	Problem(ctx context.Context, trigger Trigger) error

	// Listen runs a trigger until ctx ends, as it does at a stop or a reset. If it
	// returns an error before that, the error is shown as the trigger's problem,
	// and Listen is called again after a pause.
	Listen(ctx context.Context, trigger Trigger) error

	// Ended says that a run is over, or will never begin. It may be told twice, and
	// of runs that it has not heard of. It is not told at a stop or a reset.
	Ended(run string)
}

// Call is an attempt at an action.
type Call struct {
	Workflow *definition.Workflow // as the run started with it
	Step     *definition.Step
	Run      string // unique among all workflows
	Inputs   expr.Value
	Source   *Source // of the run, or nil
}

// Result is a successful attempt's.
type Result struct {
	Outputs expr.Value // what outputs() gives: an object with "statusCode" and "body"

	// Sends are committed with the action's checkpoint, so they happen exactly
	// once. If the broker refuses them there, the action fails.
	Sends []Send
}

// Send is messages for one entity.
type Send struct {
	To       actors.Target
	Messages []broker.Message
}

// Failure is why an attempt failed. With status 408, 429 or 5xx the action's retry policy applies.
type Failure struct {
	Status        int // of HTTP
	Code, Message string
}

func (f *Failure) Error() string { return f.Message }

// Trigger is a workflow's trigger, and its way to start runs.
type Trigger interface {
	Workflow() *definition.Workflow

	// Inputs returns the trigger's evaluated inputs.
	Inputs() expr.Value

	// Report sets the problem that operators are shown, or clears it with nil.
	Report(problem error)

	// Room waits until a run may start under concurrency.runs, and returns how many
	// may. Without a limit that is math.MaxInt. Runs beyond it wait their turn.
	Room(ctx context.Context) (int, error)

	// Start applies the trigger's conditions and splitOn, and returns once the runs
	// are stored. If with is not nil, it adds the runs to that transaction and
	// commits it, even if there are none: both happen, or neither. A [*Failure] says
	// that the firing can never start a run, and that nothing was committed.
	Start(ctx context.Context, firing Firing, with *actors.Transaction) error

	// Inbox says where an Event Grid trigger's events are to go.
	Inbox() Inbox

	// Drain waits for events there, and takes some in the commit that stores their
	// runs. One that cannot start a run is kept in a run that has failed.
	Drain(ctx context.Context, outputs func(body []byte) expr.Value) error
}

// Inbox is a lane of a workflow's depot.
type Inbox struct {
	Name        string // unique among all workflows, and fit to name a lane
	Depot, Lane string
}

// Firing is what a trigger has seen.
type Firing struct {
	Outputs expr.Value // what triggerOutputs() gives: an object with "body"

	// Sources has the messages behind it. If splitOn gives as many items, each run
	// links to its own, and otherwise to the first.
	Sources []Source

	// Claim, if set, is told of each run before that can begin. Item counts through
	// splitOn's array, and is 0 without one. It is not called for what a condition turns down.
	Claim func(run string, item int)
}

// Source is a message that started a run.
type Source struct {
	Path      string // of its queue or subscription, as actors.Queue.Name gives it
	MessageID string
	SessionID string
	Sequence  int64
	Enqueued  time.Time // by the broker's clock
}
