package actors

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// dispatcher runs actors' turns and errands on goroutines that outlive them.
// Proto.Actor's own starts a goroutine at each wake-up, and growing its stack
// again costs more than most turns do.
type dispatcher struct {
	jobs    chan func() // unbuffered: a send succeeds only if a worker is idle
	quit    chan struct{}
	idle    atomic.Int32
	maxIdle int32
	workers sync.WaitGroup
}

func newDispatcher() *dispatcher {
	return &dispatcher{jobs: make(chan func()), quit: make(chan struct{}), maxIdle: int32(2 * runtime.GOMAXPROCS(0))}
}

// Schedule implements actor.Dispatcher. It never waits.
func (d *dispatcher) Schedule(job func()) {
	select {
	case d.jobs <- job:
	default:
		d.workers.Go(func() { d.work(job) })
	}
}

// Throughput implements actor.Dispatcher: how many messages an actor takes before it yields.
func (d *dispatcher) Throughput() int { return 300 }

func (d *dispatcher) work(job func()) {
	for {
		job()
		if d.idle.Add(1) > d.maxIdle {
			d.idle.Add(-1)
			return
		}
		select {
		case job = <-d.jobs:
			d.idle.Add(-1)
		case <-d.quit:
			return
		}
	}
}

// close waits for the jobs that are running. Every actor must have stopped.
func (d *dispatcher) close() {
	close(d.quit)
	d.workers.Wait()
}
