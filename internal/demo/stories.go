package demo

import (
	"context"
	"errors"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
)

var stories = []story{{
	title:  "Redelivery: a lock lasts 10 s",
	config: broker.QueueConfig{LockDuration: 10 * time.Second},
	plot: func(s *stage) {
		s.send("invoice", broker.Message{})
		slow := s.receive("worker 1", s.queue)
		s.at(9 * time.Second)
		s.receive("worker 2", s.queue)
		s.at(10 * time.Second)
		quick := s.receive("worker 2", s.queue)
		s.settle("worker 1", broker.Complete, slow)
		s.settle("worker 2", broker.Complete, quick)
	},
	moral: "A worker that stalls or dies loses nothing, but the work may be done twice.",
}, {
	title:  "A poison message: 2 deliveries at most",
	config: broker.QueueConfig{MaxDeliveryCount: 2},
	plot: func(s *stage) {
		s.send("poison", broker.Message{})
		s.send("good order", broker.Message{})
		s.settle("the worker", broker.Abandon, s.receive("the worker", s.queue))
		s.settle("the worker", broker.Abandon, s.receive("the worker", s.queue))
		s.receive("the worker", s.queue)
		s.receive("an operator", s.queue.DeadLetters())
	},
	moral: "What cannot be handled is set aside with its reason, and the queue moves on.",
}, {
	title:  "A duplicate: ids are remembered for 60 s",
	config: broker.QueueConfig{RequiresDuplicateDetection: true, DuplicateDetectionWindow: time.Minute},
	plot: func(s *stage) {
		for _, t := range []time.Duration{0, 5 * time.Second, 70 * time.Second} {
			s.at(t)
			s.send("order-7", broker.Message{MessageID: "order-7"})
		}
	},
	moral: "A sender that missed its confirmation can safely try again, within the window.",
}, {
	title: "A schedule: three days in no time",
	plot: func(s *stage) {
		s.send("reminder", broker.Message{ScheduledEnqueueTime: s.start.Add(72 * time.Hour)})
		s.send("welcome", broker.Message{})
		s.settle("the worker", broker.Complete, s.receive("the worker", s.queue))
		s.at(71 * time.Hour)
		s.receive("the worker", s.queue)
		s.at(72 * time.Hour)
		s.receive("the worker", s.queue)
	},
	moral: "A scheduled message is never early, and never in the way.",
}, {
	title:  "Sessions: in order within, in parallel across",
	config: broker.QueueConfig{RequiresSession: true},
	plot: func(s *stage) {
		s.send("a1", broker.Message{SessionID: "A"})
		s.send("a2", broker.Message{SessionID: "A"})
		s.send("b1", broker.Message{SessionID: "B"})
		a1 := s.receive("worker 1", s.queue)
		s.receive("worker 2", s.queue)
		s.receive("worker 3", s.queue)
		s.settle("worker 1", broker.Complete, a1)
		s.receive("worker 3", s.queue)
	},
	moral: "Order costs parallelism: two sessions can keep only two workers busy.",
}, {
	title: "Push retry: waits of 0, 10 and 30 s",
	plot: func(s *stage) {
		s.push("a webhook that fails twice", 2)
		s.start = s.clock.Now()
		s.push("a webhook that always fails", 1000)
		s.say("retries give %s; with an idempotent handler, %s", consumers.ClassifyDelivery(true, false), consumers.ClassifyDelivery(true, true))
	},
	moral: "A lost reply looks just like a lost event, so the handler must expect repeats.",
}}

func (s *stage) push(to string, failures int) {
	s.say("an event is pushed to %s", to)
	ctx, finished := context.WithCancel(s.ctx)
	clockStopped := make(chan struct{})
	go func() { // skip ahead whenever the delivery goes to sleep
		defer close(clockStopped)
		for due, err := s.clock.NextTimer(ctx); err == nil; due, err = s.clock.NextTimer(ctx) {
			s.clock.Advance(due.Sub(s.clock.Now()))
		}
	}()
	policy := consumers.RetryPolicy{Schedule: []time.Duration{0, 10 * time.Second, 30 * time.Second}, MaxRetries: 3}
	report, err := consumers.DeliverWithRetry(ctx, s.clock, policy, func(context.Context) error {
		if failures--; failures >= 0 {
			return errors.New("503")
		}
		return nil
	})
	finished()
	<-clockStopped

	s.ok(err)
	for i, attempt := range report.Attempts {
		if attempt.Err != nil {
			s.sayAt(attempt.At, "attempt %d fails: %v", i+1, attempt.Err)
		} else {
			s.sayAt(attempt.At, "attempt %d succeeds", i+1)
		}
	}
	s.say("the event is %s", report.Outcome)
}
