package consumers

import (
	"context"
	"sync"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

// Competing consumers are a line with two doors:
//
//	queue ──fetch──▶ line ──compete──▶ handler ──▶ settle
//
// A message needs room to be fetched, and a worker to be handled. There is
// Prefetch more room than there are workers.

// fetched is a locked message that no handler has seen.
type fetched struct {
	message *broker.ReceivedMessage
	lease   *lease
}

func (r *run) compete() {
	room := make(slots, r.config.Concurrency+r.config.Prefetch)
	workers := make(slots, r.config.Concurrency)
	line := make(chan fetched, cap(room))
	go r.fetch(line, room)

	var handlers sync.WaitGroup
	for f := range line {
		if !r.awaitWorker(f, workers) {
			r.giveBack(f)
			room.free(1)
			continue
		}
		result := r.start(f.lease.ctx, f.lease, f.message)
		handlers.Go(func() {
			failure := <-result
			f.lease.end()
			r.settle(&r.queue.Receiver, f.message, failure)
			workers.free(1)
			room.free(1)
		})
	}
	handlers.Wait()
}

// fetch keeps the room full, and closes the line when the run stops taking.
func (r *run) fetch(line chan<- fetched, room slots) {
	defer close(line)
	for room.take(r.taking) {
		wanted := 1
		for room.tryTake() {
			wanted++
		}
		var messages []*broker.ReceivedMessage
		var faults int64
		r.persist(func() (err error) {
			faults = r.faults.Load()
			messages, err = r.queue.ReceiveBatch(r.taking, actors.ReceiveOptions{Max: wanted})
			return err
		})
		for _, m := range messages {
			line <- fetched{m, r.keep(m.LockedUntil, faults, broker.ErrMessageLockLost, func(ctx context.Context) (time.Time, error) {
				return r.queue.RenewLock(ctx, m, 0)
			})}
		}
		room.free(wanted - len(messages))
	}
}

// awaitWorker reports whether it has taken a worker that may start on f.
func (r *run) awaitWorker(f fetched, workers slots) bool {
	if !workers.tryTake() {
		// Handlers that are stuck must not keep a message from other pools for longer
		// than its first lock would have. The first in line has waited longest.
		ctx, cancel := context.WithCancel(r.taking)
		defer cancel()
		defer r.clock.At(f.message.LockedUntil, cancel).Stop()
		if !workers.take(ctx) {
			return false
		}
	}
	if !r.admit(f.lease) {
		workers.free(1)
		return false
	}
	return true
}

// giveBack releases a message. If its lock is lost, that is how OnError hears of it.
func (r *run) giveBack(f fetched) {
	f.lease.end()
	r.release(&r.queue.Receiver, f.message)
}

// slots is a semaphore.
type slots chan struct{}

func (s slots) take(ctx context.Context) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s slots) tryTake() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) free(n int) {
	for range n {
		<-s
	}
}
