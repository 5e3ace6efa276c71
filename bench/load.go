package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// load describes the traffic. Producers take turns over the sending links, and
// each receiving link has a consumer.
type load struct {
	size        int // of a body
	producers   int
	inFlight    int // unconfirmed sends, of all producers together
	prefetch    int
	connections int // for sending, and as many for receiving
	senders     int // links, spread over the connections and the queues
	receivers   int // the same, or over the subscriptions or the sessions

	queues        int
	subscriptions int  // of one topic, in place of the queues
	sessions      bool // each receiver holds one
	modeSecond    bool // the broker confirms each settlement
	sdk           bool

	partitions int // of a log, in place of the queues; a broker without partitions has one stream
	batch      int // events in each append to it

	sendsFirst bool    // time each send, and receive only afterwards
	perSecond  float64 // send on a schedule, and time each message from when it was due
}

var standardLoad = load{size: 1024, producers: 4, inFlight: 256, prefetch: 256, connections: 4, senders: 4, receivers: 4, queues: 1}

func (l load) readers() int { return max(l.subscriptions, 1) }

// sources is how many queues or subscriptions there are to receive from.
func (l load) sources() int { return max(l.subscriptions, l.queues) }

// instance is a broker that is ready for one load.
type instance struct {
	*process
	dial    func(context.Context) (connection, error)
	dialLog func(context.Context) (logClient, error)

	// finish gives the instance up, and fails if the broker still holds a message.
	finish func(context.Context) error
}

// connection is a client of any broker. Queues and subscriptions go by number.
type connection interface {
	sender(ctx context.Context, queue int) (sendFunc, error)
	receiver(ctx context.Context, source int, session string) (consumeFunc, error)
	Close() error
}

type (
	// sendFunc starts a send, and confirm waits for the broker to accept it.
	sendFunc func(ctx context.Context, body []byte, session string) (confirm func() error, err error)

	// consumeFunc settles messages, and reports each, until ctx ends.
	consumeFunc func(ctx context.Context, settled func(body []byte, received time.Time)) error
)

// run is one load on one instance, for one round.
type run struct {
	load
	ledger    *ledger
	opened    []connection
	sends     []sendFunc
	consumers []consumeFunc
	sendTimes []float64
}

// drive applies the load for d, and waits for every message. The server is
// charged from the first send until it is quiet again, but not for connecting.
func drive(ctx context.Context, server *instance, l load, d time.Duration) (sample, error) {
	ctx, fail := context.WithCancelCause(ctx)
	r := &run{load: l, ledger: newLedger(l.size, l.readers())}
	r.ledger.timed = l.perSecond > 0
	var consuming sync.WaitGroup
	defer func() {
		fail(nil)
		consuming.Wait()
		for _, c := range r.opened {
			c.Close()
		}
	}()
	if err := r.connect(ctx, server); err != nil {
		return nil, err
	}
	consume := sync.OnceFunc(func() {
		for i, consumer := range r.consumers {
			consuming.Go(func() {
				fail(consumer(ctx, func(body []byte, at time.Time) { r.ledger.arrive(i%l.readers(), body, at) }))
			})
		}
	})
	if !l.sendsFirst {
		consume()
	}

	serverBefore := server.settle(ctx, 50*time.Millisecond)
	clientBefore, start := cpuOf(os.Getpid()), now()
	if err := r.produce(ctx, start, d); err != nil {
		fail(err)
		return nil, context.Cause(ctx)
	}
	if l.sendsFirst {
		if err := r.attachReceivers(ctx); err != nil {
			return nil, err
		}
		consume()
	}
	end, err := r.ledger.await(ctx, 20*time.Second)
	if err != nil {
		return nil, err
	}
	client := cpuOf(os.Getpid()) - clientBefore
	used := server.settle(ctx, 200*time.Millisecond) - serverBefore
	if _, err := r.ledger.await(ctx, 0); err != nil { // a duplicate may have come meanwhile
		return nil, err
	}

	n := float64(r.ledger.made.Load())
	s := sample{messages: n, throughput: n / end.Sub(start).Seconds(), serverCPU: micros(used) / n, clientCPU: micros(client) / n}
	if times := slices.Concat(r.sendTimes, r.ledger.latencies); len(times) > 0 {
		maps.Copy(s, percentiles(times))
	}
	return s, context.Cause(ctx)
}

func (r *run) connect(ctx context.Context, server *instance) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for range 2 * r.connections {
		c, err := server.dial(ctx)
		if err != nil {
			return fmt.Errorf("connect: %w", err)
		}
		r.opened = append(r.opened, c)
	}
	for i := range r.senders {
		send, err := r.opened[i%r.connections].sender(ctx, i%r.queues)
		if err != nil {
			return fmt.Errorf("attach a sender: %w", err)
		}
		r.sends = append(r.sends, send)
	}
	if r.sendsFirst {
		return nil
	}
	return r.attachReceivers(ctx)
}

func (r *run) attachReceivers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for i := range r.receivers {
		consume, err := r.opened[r.connections+i%r.connections].receiver(ctx, i%r.sources(), r.session(i))
		if err != nil {
			return fmt.Errorf("attach a receiver: %w", err)
		}
		r.consumers = append(r.consumers, consume)
	}
	return nil
}

func (r *run) session(i int) string {
	if !r.sessions {
		return ""
	}
	return strconv.Itoa(i % r.receivers)
}

// produce returns when every send has been confirmed.
func (r *run) produce(ctx context.Context, start time.Time, d time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, d+time.Minute)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	next := func() (time.Time, bool) { t := now(); return t, t.Sub(start) < d || r.ledger.made.Load() == 0 }
	if r.perSecond > 0 {
		due := schedule(ctx, start, d, r.perSecond)
		next = func() (time.Time, bool) { t, ok := <-due; return t, ok }
	}
	for p := range r.producers {
		group.Go(func() error { return r.producer(ctx, p, next) })
	}
	return group.Wait()
}

func (r *run) producer(ctx context.Context, first int, next func() (due time.Time, ok bool)) error {
	var unconfirmed []func() error
	for i := first; ; i += r.producers {
		due, ok := next()
		if !ok {
			break
		}
		body := r.ledger.newBody(due)
		began := now()
		confirm, err := r.sends[i%len(r.sends)](ctx, body, r.session(i))
		if unconfirmed = append(unconfirmed, confirm); err == nil && len(unconfirmed) == r.inFlight/r.producers {
			err, unconfirmed = unconfirmed[0](), unconfirmed[1:]
		}
		if err != nil {
			return fmt.Errorf("send: %w", err)
		}
		if r.sendsFirst { // which has one producer
			r.sendTimes = append(r.sendTimes, micros(since(began)))
		}
	}
	for _, confirm := range unconfirmed {
		if err := confirm(); err != nil {
			return fmt.Errorf("send: %w", err)
		}
	}
	return nil
}

// schedule gives out evenly spaced times, none before it has come. They do not
// move when the broker stalls, so a stall counts against every message that it delays.
func schedule(ctx context.Context, start time.Time, d time.Duration, perSecond float64) <-chan time.Time {
	times := make(chan time.Time, 1024)
	go func() {
		defer close(times)
		for due := start; due.Sub(start) < d; due = due.Add(time.Duration(float64(time.Second) / perSecond)) {
			napUntil(due)
			select {
			case times <- due:
			case <-ctx.Done():
				return
			}
		}
	}()
	return times
}
