package actors

import (
	"runtime"

	"github.com/peeklock/peeklock/internal/workers"
)

// dispatcher runs actors' turns and errands. Proto.Actor's own starts a goroutine at each wake-up.
type dispatcher struct{ pool *workers.Pool }

func newDispatcher() dispatcher { return dispatcher{workers.New(4 * runtime.GOMAXPROCS(0))} }

// Schedule implements actor.Dispatcher. It never waits.
func (d dispatcher) Schedule(f func()) { d.pool.Schedule(workers.Func(f)) }

// Throughput implements actor.Dispatcher: how many messages an actor takes before it yields.
func (dispatcher) Throughput() int { return 300 }
