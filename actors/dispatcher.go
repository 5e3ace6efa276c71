package actors

import (
	"runtime"
	"sync"
)

// dispatcher runs actors' turns and errands on goroutines that outlive them.
// Proto.Actor's own starts a goroutine at each wake-up, and growing its stack
// again costs more than most turns do.
//
// One commit may wake a thousand actors, and one worker had best serve them all.
// But a job may also block. So while any job waits, exactly one more worker is on
// its way, and whoever gets to the job first takes it.
type dispatcher struct {
	mu      sync.Mutex
	jobs    []job
	next    int             // the first of jobs that has not been taken
	coming  bool            // a worker is on its way
	idle    []chan struct{} // the last to finish is the first to be used, while its stack is in the cache
	maxIdle int             // zero once it is closed
	workers sync.WaitGroup
}

func newDispatcher() *dispatcher { return &dispatcher{maxIdle: 4 * runtime.GOMAXPROCS(0)} }

// Schedule implements actor.Dispatcher. It never waits.
func (d *dispatcher) Schedule(f func()) { d.schedule(errand(f)) }

// job is an errand, or a mailbox that has messages.
type job interface{ run() }

type errand func()

func (f errand) run() { f() }

func (d *dispatcher) schedule(job job) {
	d.mu.Lock()
	if d.next > len(d.jobs)/2 {
		left := copy(d.jobs, d.jobs[d.next:])
		clear(d.jobs[left:])
		d.jobs, d.next = d.jobs[:left], 0
	}
	d.jobs = append(d.jobs, job)
	d.summonAndUnlock()
}

// Throughput implements actor.Dispatcher: how many messages an actor takes before it yields.
func (d *dispatcher) Throughput() int { return 300 }

func (d *dispatcher) summonAndUnlock() {
	if d.coming || d.next == len(d.jobs) {
		d.mu.Unlock()
		return
	}
	d.coming = true
	last := len(d.idle) - 1
	if last < 0 {
		d.mu.Unlock()
		d.workers.Go(d.work)
		return
	}
	worker := d.idle[last]
	d.idle = d.idle[:last]
	d.mu.Unlock()
	worker <- struct{}{}
}

func (d *dispatcher) work() {
	summons := make(chan struct{}, 1)
	for summoned := true; summoned; _, summoned = <-summons {
		d.mu.Lock()
		for d.coming = false; d.next < len(d.jobs); d.mu.Lock() {
			job := d.jobs[d.next]
			d.jobs[d.next] = nil
			d.next++
			d.summonAndUnlock()
			job.run()
		}
		if len(d.idle) < d.maxIdle {
			d.idle = append(d.idle, summons)
		} else {
			close(summons)
		}
		d.mu.Unlock()
	}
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
