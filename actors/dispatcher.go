package actors

import (
	"runtime"
	"sync"
)

// dispatcher runs actors' turns and errands on goroutines that outlive them.
// Proto.Actor's own starts a goroutine at each wake-up, and growing its stack
// again costs more than most turns do.
type dispatcher struct {
	mu      sync.Mutex
	idle    []chan func() // the last to finish is the first to be used, while its stack is in the cache
	maxIdle int           // zero once it is closed
	workers sync.WaitGroup
}

func newDispatcher() *dispatcher { return &dispatcher{maxIdle: 2 * runtime.GOMAXPROCS(0)} }

// Schedule implements actor.Dispatcher. It never waits.
func (d *dispatcher) Schedule(job func()) {
	d.mu.Lock()
	last := len(d.idle) - 1
	if last < 0 {
		d.mu.Unlock()
		d.workers.Go(func() { d.work(job) })
		return
	}
	worker := d.idle[last]
	d.idle = d.idle[:last]
	d.mu.Unlock()
	worker <- job
}

// Throughput implements actor.Dispatcher: how many messages an actor takes before it yields.
func (d *dispatcher) Throughput() int { return 300 }

func (d *dispatcher) work(job func()) {
	for jobs := make(chan func(), 1); job != nil; job = <-jobs {
		if job(); !d.rest(jobs) {
			return
		}
	}
}

// rest reports whether there was room for another idle worker.
func (d *dispatcher) rest(worker chan func()) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.idle) >= d.maxIdle {
		return false
	}
	d.idle = append(d.idle, worker)
	return true
}

// close waits for the jobs that are running. Every actor must have stopped.
func (d *dispatcher) close() {
	d.mu.Lock()
	for _, worker := range d.idle {
		close(worker)
	}
	d.idle, d.maxIdle = nil, 0
	d.mu.Unlock()
	d.workers.Wait()
}
