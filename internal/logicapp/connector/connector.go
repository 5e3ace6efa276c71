// Package connector is Logic Apps' Service Bus and Event Grid connectors, over
// this server's own entities. It stores nothing: it remembers only locks, which
// the broker forgets in a restart too. docs/logic-app-connectors.md has the operations.
package connector

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/plug"
	"github.com/peeklock/peeklock/internal/realtime"
)

// Connectors is [plug.Connectors]. It runs no goroutine of its own.
type Connectors struct {
	namespace *actors.Namespace
	held      *holdings

	grid    *eventgrid.Service
	inboxes []eventgrid.Inbox // set at the start
}

// New returns the connectors of a namespace.
func New(namespace *actors.Namespace, grid *eventgrid.Service) *Connectors {
	return &Connectors{namespace: namespace, held: newHoldings(), grid: grid}
}

// Operate makes one attempt at an action. One that has begun is seen through, since it
// waits only for the store, and a settlement that was made cannot be made again.
func (c *Connectors) Operate(ctx context.Context, call plug.Call) (plug.Result, error) {
	if err := ctx.Err(); err != nil {
		return plug.Result{}, err
	}
	ctx = context.WithoutCancel(ctx)
	if call.Step.Call.Connector == definition.EventGrid {
		return succeeded(nil), explain(c.publish(ctx, call))
	}
	result, err := c.serviceBus(ctx, call)
	return result, explain(err)
}

// Listen runs a trigger until ctx ends.
func (c *Connectors) Listen(ctx context.Context, trigger plug.Trigger) error {
	if trigger.Workflow().Trigger.Call.Connector == definition.EventGrid {
		return c.listenToEventGrid(ctx, trigger)
	}
	return c.listenToServiceBus(ctx, trigger)
}

// Ended lets go of what only that run was holding.
func (c *Connectors) Ended(run string) { c.held.ended(run) }

func succeeded(body expr.Value) plug.Result {
	return plug.Result{Outputs: expr.NewObject("statusCode", http.StatusOK, "body", body)}
}

func badRequest(format string, args ...any) error {
	return &plug.Failure{Status: http.StatusBadRequest, Code: "BadRequest", Message: fmt.Sprintf(format, args...)}
}

// failures is searched in order. The engine retries only 429 and 5xx, and takes any other error for a 500.
var failures = []struct {
	kind   error
	status int
	code   string
}{
	{broker.ErrOutcomeUnknown, http.StatusInternalServerError, "OutcomeUnknown"},
	{broker.ErrUnavailable, http.StatusServiceUnavailable, "ServiceUnavailable"},
	{broker.ErrServerBusy, http.StatusTooManyRequests, "ServerBusy"},
	{broker.ErrMessageLockLost, http.StatusBadRequest, "MessageLockLost"},
	{broker.ErrSessionLockLost, http.StatusBadRequest, "SessionLockLost"},
	{broker.ErrSessionCannotBeLocked, http.StatusConflict, "SessionCannotBeLocked"},
	{broker.ErrMessageNotFound, http.StatusNotFound, "MessageNotFound"},
	{broker.ErrEntityNotFound, http.StatusNotFound, "MessagingEntityNotFound"},
	{broker.ErrEntityDisabled, http.StatusForbidden, "MessagingEntityDisabled"},
	{broker.ErrMessageSizeExceeded, http.StatusRequestEntityTooLarge, "MessageSizeExceeded"},
	{broker.ErrQuotaExceeded, http.StatusForbidden, "QuotaExceeded"},
	{broker.ErrNotAllowed, http.StatusBadRequest, "BadRequest"},
	{broker.ErrInvalidArgument, http.StatusBadRequest, "BadRequest"},
}

func explain(err error) error {
	for _, f := range failures {
		if errors.Is(err, f.kind) {
			return &plug.Failure{Status: f.status, Code: f.code, Message: err.Error()}
		}
	}
	return err
}

// troublePause is in real time, so that a trigger recovers while the broker's clock stands still.
const troublePause = 200 * time.Millisecond

// persist calls attempt until ctx ends, and shows each of its errors as the trigger's problem.
func persist(ctx context.Context, trigger plug.Trigger, attempt func() error) error {
	for ctx.Err() == nil {
		if err := attempt(); err != nil && ctx.Err() == nil {
			trigger.Report(err)
			_ = realtime.Sleep(ctx, troublePause) // fails only with its context
		}
	}
	return nil
}
