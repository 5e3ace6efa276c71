package consumers

import (
	"sync"
	"sync/atomic"
	"time"
)

// A pool that may grow looks at its queue's depth once a second while it has
// work. It at most doubles at each look, so that a service downstream can say
// "too many" before it has had the whole quota. An idle pool does not look: the
// next handler to start wakes it.

const lookEvery = time.Second

// scaler is a run's size. It is nil in a pool that cannot grow.
type scaler struct {
	started chan struct{} // signalled if a handler has started since the last look
	running atomic.Int64

	mu      sync.Mutex
	least   int
	size    int
	follows []*slots // these grow and shrink with it
}

// startScaling makes the slots follow the queue's depth, in a pool that may grow.
// It must be called before any handler starts. wait returns once the run has
// stopped taking.
func (r *run) startScaling(follows ...*slots) (wait func()) {
	var looking sync.WaitGroup
	if least := r.config.Concurrency; r.config.MaxConcurrency > least {
		r.scaler = &scaler{started: make(chan struct{}, 1), least: least, size: least, follows: follows}
		looking.Go(r.scale)
	}
	return looking.Wait
}

func (r *run) scale() {
	for s := r.scaler; ; {
		select {
		case <-s.started:
		default:
			if s.running.Load() == 0 && !r.restUntilStart() {
				return
			}
		}
		r.look()
		if sleep(r.taking, r.clock, lookEvery) != nil {
			return
		}
	}
}

func (r *run) restUntilStart() bool {
	r.scaler.approach(0)
	select {
	case <-r.scaler.started:
		return true
	case <-r.taking.Done():
		return false
	}
}

func (r *run) look() {
	stats, err := r.queue.Stats(r.taking)
	if err != nil {
		r.absorbUnlessStopped(err)
		return
	}
	counts := stats.Counts
	switch r.queue.Name() {
	case r.queue.DeadLetters().Name():
		counts = stats.DeadLetters
	case r.queue.TransferDeadLetters().Name():
		counts = stats.TransferDeadLetters
	}
	if depth := counts.Active + counts.Locked; !r.holdsOff() {
		r.scaler.approach(min((depth-1)/r.config.BacklogPerWorker+1, r.config.MaxConcurrency))
	}
}

// approach moves the size towards what is wanted.
func (s *scaler) approach(wanted int) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	size := max(min(wanted, 2*s.size), s.least)
	for _, slots := range s.follows {
		slots.growBy(size - s.size)
	}
	s.size = size
}

func (s *scaler) handlerStarts() {
	if s != nil {
		s.running.Add(1)
		nudge(s.started)
	}
}

func (s *scaler) handlerEnds() {
	if s != nil {
		s.running.Add(-1)
	}
}
