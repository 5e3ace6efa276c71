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
	clock   *clockx.Shiftable // nil if they are off
	faults  *faults.Set       // the same
	handler http.Handler
	ordered bool // by servertest
}

// brokerClock returns the clock for the namespace. It wraps one that cannot be shifted.
func (t *testControls) brokerClock(ctx context.Context, config Config) clockx.Clock {
	if !config.Dev && controls.OrderIn(ctx) == nil {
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
		t.faults = c.Faults
	}
	if order := controls.OrderIn(ctx); order != nil {
		order.Controls, t.ordered = c, true
	}
	t.handler = controls.Handler(c, manager.Namespace().Clock(), config.Logger)
}

// before serves servertest's controls without a key, since the API would refuse
// them without Dev. It leaves all else to next.
func (t *testControls) before(next http.Handler) http.Handler {
	if !t.ordered {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if controls.Matches(r) {
			t.handler.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}
