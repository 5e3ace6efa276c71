package consumers

import (
	"context"
	"errors"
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
	room := newSlots(r.config.Concurrency + r.config.Prefetch)
	workers := newSlots(r.config.Concurrency)
	defer r.startScaling(workers, room)()
	line := make(chan fetched, r.config.MaxConcurrency+r.config.Prefetch)
	go r.fetch(line, room)

	var handlers sync.WaitGroup
	for f := range line {
		if !r.awaitWorker(f, workers) {
			r.giveBack(f)
			room.free()
			continue
		}
		result := r.start(f.lease.ctx, f.lease, f.message)
		handlers.Go(func() {
			failure := <-result
			f.lease.end()
			if !errors.Is(failure, Settled) {
				r.settle(&r.queue.Receiver, f.message, failure)
			}
			workers.free()
			room.free()
		})
	}
	handlers.Wait()
}

// fetch keeps the room full, and closes the line when the run stops taking.
func (r *run) fetch(line chan<- fetched, room *slots) {
	defer close(line)
	for room.await(r.taking) && r.sitOutHold() {
		var messages []*broker.ReceivedMessage
		var faults int64
		r.persist(func() (err error) {
			faults = r.faults.Load()
			messages, err = r.queue.ReceiveBatch(r.taking, actors.ReceiveOptions{Max: max(room.spare(), 1)})
			return err
		})
		fit := room.takeUpTo(len(messages)) // the pool may have shrunk during the receive
		for _, m := range messages[:fit] {
			line <- fetched{m, r.keep(m.LockedUntil, faults, broker.ErrMessageLockLost, func(ctx context.Context) (time.Time, error) {
				return r.queue.RenewLock(ctx, m, 0)
			})}
		}
		r.release(&r.queue.Receiver, messages[fit:]...)
	}
}

// awaitWorker reports whether it has taken a worker that may start on f.
func (r *run) awaitWorker(f fetched, workers *slots) bool {
	if workers.takeUpTo(1) == 0 {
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
		workers.free()
		return false
	}
	return true
}

// giveBack releases a message. If its lock is lost, that is how OnError hears of it.
func (r *run) giveBack(f fetched) {
	f.lease.end()
	r.release(&r.queue.Receiver, f.message)
}
