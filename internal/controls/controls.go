// Package controls is what a test may do to a server: move its clock, empty it,
// and make it fail. The JSON API and package servertest both come through here.
package controls

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/faults"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/triage"
)

// maxLead is how far the clock may be ahead of the system's, over all advances
// and restarts. A time.Duration ends at 292 years.
const maxLead = 36500 * 24 * time.Hour

// Controls steers one server.
type Controls struct {
	Clock  *clockx.Shiftable // the namespace's own
	Faults *faults.Set

	// AfterReset lets services start afresh. It is set before any control is used.
	AfterReset []func(context.Context) error

	manager  *manage.Manager
	plumbing actors.Plumbing
	turn     *semaphore.Weighted // one advance or reset at a time
	steered  atomic.Uint64
}

// New returns the controls of a namespace that runs on clock.
func New(manager *manage.Manager, clock *clockx.Shiftable) *Controls {
	return &Controls{
		Clock: clock, Faults: new(faults.Set),
		manager: manager, plumbing: actors.Plumbing{Namespace: manager.Namespace()}, turn: semaphore.NewWeighted(1),
	}
}

// Advance moves the clock, and returns once everything that came due has
// happened. If it fails later than its checks, the clock may have gone part of the way.
func (c *Controls) Advance(ctx context.Context, by time.Duration) error {
	if by < 0 {
		return fmt.Errorf("%w: cannot advance by %v: time never goes back", broker.ErrInvalidArgument, by)
	}
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.turn.Release(1)
	if left := maxLead - max(clockx.Offset(c.plumbing.Namespace.Clock()), 0); by > left {
		return fmt.Errorf("%w: the clock can be at most 100 years ahead of the system's: advance it by %v or less, or start with an empty store",
			broker.ErrInvalidArgument, left.Truncate(time.Second))
	}
	defer c.steered.Add(1)
	return c.plumbing.Advance(ctx, by, c.Clock.Advance)
}

// Reset removes the faults, and all messages, events, runs, session state and
// duplicate history. It returns how many messages. The clock stays as it is.
func (c *Controls) Reset(ctx context.Context) (int, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer c.turn.Release(1)
	defer c.steered.Add(1)
	c.Faults.Clear()
	messages, err := c.plumbing.Reset(ctx)
	for _, restart := range c.AfterReset {
		err = errors.Join(err, restart(ctx))
	}
	return messages, err
}

// Steered returns how many advances and resets have ended.
func (c *Controls) Steered() uint64 { return c.steered.Load() }

// AddFault is faults.Set.Add for a fault whose entity has yet to be checked.
func (c *Controls) AddFault(f faults.Fault) (faults.Fault, error) {
	if f.Entity == "" {
		return c.Faults.Add(f)
	}
	abilities := faults.Abilities{Send: true}
	if hub, err := c.manager.FindHub(f.Entity); err == nil {
		f.Entity = hub.Name
	} else if q, err := triage.Find(c.manager, f.Entity); err == nil {
		f.Entity, abilities = q.Name(), abilitiesOf(q)
	} else {
		return faults.Fault{}, err
	}
	if err := f.CheckEntity(abilities); err != nil {
		return faults.Fault{}, err
	}
	return c.Faults.Add(f)
}

func abilitiesOf(q triage.Queue) faults.Abilities {
	if q.HoldsDeadLetters() {
		return faults.Abilities{Receive: true}
	}
	return faults.Abilities{Send: q.Entity.Kind != manage.Subscription, Receive: q.Entity.Kind != manage.Topic, Sessions: q.Entity.RequiresSession}
}

// Order is how package servertest gets a server's controls without Dev, and
// without an exported way to ask. It travels in the context of the server's start.
type Order struct{ Controls *Controls }

type orderKey struct{}

// WithOrder returns a context that carries an order for the server to fill.
func WithOrder(ctx context.Context, order *Order) context.Context {
	return context.WithValue(ctx, orderKey{}, order)
}

// OrderIn returns the order in ctx, or nil.
func OrderIn(ctx context.Context) *Order {
	order, _ := ctx.Value(orderKey{}).(*Order)
	return order
}
