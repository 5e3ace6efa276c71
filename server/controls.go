package server

import (
	"context"
	"net/http"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/controls"
	"github.com/peeklock/peeklock/internal/faults"
	"github.com/peeklock/peeklock/internal/manage"
)

// testControls are on under Dev, and for package servertest.
type testControls struct {
	clock   *clockx.Shiftable  // nil if they are off
	faults  *faults.Set        // the same
	steered func() uint64      // the same
	all     *controls.Controls // the same
	handler http.Handler
	ordered bool // by servertest, whose controls need no key
}

// brokerClock returns the clock for the namespace. It wraps one that cannot be shifted.
func (t *testControls) brokerClock(ctx context.Context, config Config) clockx.Clock {
	if config.Cluster != "" || !config.Dev && controls.OrderIn(ctx) == nil {
		return config.Clock
	}
	switch clock := config.Clock.(type) {
	case nil:
		t.clock = clockx.NewShiftable(clockx.Real())
	case *clockx.Shiftable:
		t.clock = clock
	default:
		t.clock = clockx.NewShiftable(clock)
	}
	return t.clock
}

func (t *testControls) start(ctx context.Context, config Config, manager *manage.Manager) {
	var c *controls.Controls
	if t.clock != nil {
		c = controls.New(manager, t.clock)
		t.all, t.faults, t.steered = c, c.Faults, c.Steered
	}
	if order := controls.OrderIn(ctx); order != nil {
		order.Controls, t.ordered = c, true
	}
	t.handler = controls.Handler(c, manager.Namespace().Clock(), config.Logger)
	if config.Cluster != "" {
		t.handler = controls.InCluster(t.handler)
	}
}

// afterReset has restart called whenever a reset has emptied the namespace.
func (t *testControls) afterReset(restart func(context.Context) error) {
	if t.all != nil {
		t.all.AfterReset = append(t.all.AfterReset, restart)
	}
}
