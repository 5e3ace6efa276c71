// Package workers runs short jobs on goroutines that outlive them. A new goroutine must
// grow its stack, and one that has slept among a thousand finds its stack out of the
// processor's cache. Either costs more than most jobs do.
package workers

import "sync"

// Job is what a [Pool] runs.
type Job interface{ Run() }

// Func is a function as a Job.
type Func func()

// Run implements Job.
func (f Func) Run() { f() }

// Pool starts its jobs in order. One commit may bring a thousand, and one worker had best
// serve them all. But a job may also block. So while any job waits, exactly one more worker
// is on its way, and whoever gets to the job first takes it.
type Pool struct {
	mu      sync.Mutex
	jobs    []Job
	next    int             // the first of jobs that has not been taken
	coming  bool            // a worker is on its way
	idle    []chan struct{} // the last to finish is the first to be used, while its stack is in the cache
	maxIdle int             // zero once it is closed
	workers sync.WaitGroup
}

// New returns a pool that keeps up to maxIdle workers while there are no jobs.
func New(maxIdle int) *Pool { return &Pool{maxIdle: maxIdle} }

// Schedule never waits.
func (p *Pool) Schedule(job Job) {
	p.mu.Lock()
	if p.next > len(p.jobs)/2 {
		left := copy(p.jobs, p.jobs[p.next:])
		clear(p.jobs[left:])
		p.jobs, p.next = p.jobs[:left], 0
	}
	p.jobs = append(p.jobs, job)
	p.summonAndUnlock()
}

func (p *Pool) summonAndUnlock() {
	if p.coming || p.next == len(p.jobs) {
		p.mu.Unlock()
		return
	}
	p.coming = true
	last := len(p.idle) - 1
	if last < 0 {
		p.workers.Go(p.work) // under the lock, so that it is counted before any job can lead to Close
		p.mu.Unlock()
		return
	}
	worker := p.idle[last]
	p.idle = p.idle[:last]
	p.mu.Unlock()
	worker <- struct{}{}
}

func (p *Pool) work() {
	summons := make(chan struct{}, 1)
	for summoned := true; summoned; _, summoned = <-summons {
		p.mu.Lock()
		for p.coming = false; p.next < len(p.jobs); p.mu.Lock() {
			job := p.jobs[p.next]
			p.jobs[p.next] = nil
			p.next++
			p.summonAndUnlock()
			job.Run()
		}
		if len(p.idle) < p.maxIdle {
			p.idle = append(p.idle, summons)
		} else {
			close(summons)
		}
		p.mu.Unlock()
	}
}

// Close waits for the jobs that are running. Only they may schedule more.
func (p *Pool) Close() {
	p.mu.Lock()
	for _, worker := range p.idle {
		close(worker)
	}
	p.idle, p.maxIdle = nil, 0
	p.mu.Unlock()
	p.workers.Wait()
}
