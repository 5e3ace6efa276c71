package consumers

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

// ErrDrainTimeout means that handlers were still running after [Config.DrainTimeout].
var ErrDrainTimeout = errors.New("handlers were still running at the drain timeout")

// Pool runs a handler on the messages of one queue. Any number of pools may
// compete for the same queue.
type Pool struct {
	queue   *actors.Queue
	clock   clockx.Clock
	handler Handler
	config  Config
	limiter *limiter   // nil without a rate limit
	consume func(*run) // returns once the run has stopped taking and holds nothing

	heldUntil atomic.Pointer[time.Time] // nil until a handler has asked for a wait
}

// NewPool returns a pool of competing consumers, which takes nothing until
// [Pool.Run]. On a queue with sessions it gets one message of a session at a
// time, so each session stays in order.
//
// A dead-letter queue counts no deliveries and has nowhere further to send a
// message. There every failure, a permanent one too, waits for the last interval
// of [Config.Backoff], and for a second at least.
func NewPool(queue *actors.Queue, handler Handler, config Config) (*Pool, error) {
	if config.MessagesPerTurn != 0 {
		return nil, invalid("MessagesPerTurn", "only a session pool takes turns: leave it zero, or use NewSessionPool")
	}
	return newPool(queue, handler, config, (*run).compete)
}

// NewSessionPool returns a pool whose workers each accept a session and handle
// its messages in order. The handler reaches the session's state through
// [SessionOf]. A worker gives its session up as soon as it has no message ready,
// and after [Config.MessagesPerTurn] messages if another session is waiting.
func NewSessionPool(queue *actors.Queue, handler Handler, config Config) (*Pool, error) {
	if queue != nil && !queue.Config().RequiresSession {
		return nil, invalid("queue", "%q has no sessions: use NewPool, or create the queue with RequiresSession", queue.Name())
	}
	return newPool(queue, handler, config, (*run).serveSessions)
}

func newPool(queue *actors.Queue, handler Handler, config Config, consume func(*run)) (*Pool, error) {
	switch {
	case queue == nil:
		return nil, invalid("queue", "it is nil: get one from a Namespace")
	case handler == nil:
		return nil, invalid("handler", "it is nil: pass the function that processes a message")
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	return &Pool{
		queue: queue, clock: queue.Clock(),
		handler: handler, config: config, limiter: newLimiter(queue.Clock(), config), consume: consume,
	}, nil
}

// run is one call of [Pool.Run]. It ends in two steps: first it stops taking
// messages, and then, only if it must, it interrupts its handlers.
type run struct {
	*Pool
	taking     context.Context
	stopTaking context.CancelFunc
	working    context.Context
	interrupt  context.CancelCauseFunc

	faults atomic.Int64 // how many calls to the broker have failed
	scaler *scaler
}

// Run handles messages until ctx ends, and then drains: it takes no more,
// releases those that no handler has seen with no delivery counted, and lets the
// running handlers finish and settle. Their contexts carry ctx's values.
//
// Run returns nil after a drain, and [ErrDrainTimeout] if it had to interrupt
// handlers. It ends early, with [broker.ErrClosed] or [broker.ErrEntityNotFound],
// if the namespace closes or the queue is deleted. Other errors go to
// [Config.OnError]. It never returns while a handler runs, so a handler must
// heed its context.
//
// Run may be called again. Calls that overlap each have their own workers, and
// share the rate limit and any hold after a [RetryAfter].
func (p *Pool) Run(ctx context.Context) error {
	r := &run{Pool: p}
	r.taking, r.stopTaking = context.WithCancel(ctx)
	defer r.stopTaking()
	r.working, r.interrupt = context.WithCancelCause(context.WithoutCancel(ctx))
	defer r.interrupt(nil)

	drained := make(chan struct{})
	go func() {
		defer close(drained)
		p.consume(r)
	}()
	<-r.taking.Done()
	if timeout := p.config.DrainTimeout; timeout > 0 {
		system := clockx.Real()
		defer system.At(system.Now().Add(timeout), func() { r.interrupt(ErrDrainTimeout) }).Stop()
	}
	<-drained
	return context.Cause(r.working)
}

// admit waits for the rate limit, and reports whether a handler may then start
// under the lease. While the pool holds off none may, so that the message goes
// back to the queue and keeps no lock through the wait.
func (r *run) admit(l *lease) bool {
	waited := false
	if r.limiter != nil && !r.holdsOff() {
		ctx, cancel := context.WithCancel(l.ctx)
		defer cancel()
		defer context.AfterFunc(r.taking, cancel)()
		waited = r.limiter.wait(ctx)
	}
	// A queue that reloads forgets its locks and tells nobody. A pool that has been
	// calling it has seen a fault by now; one that has been asleep must ask.
	return r.taking.Err() == nil && !r.holdsOff() && l.holds(waited || l.faults != r.faults.Load())
}

// start runs the handler on a copy, so that it cannot spoil the settlement.
func (r *run) start(ctx context.Context, l *lease, message *broker.ReceivedMessage) <-chan error {
	l.limitTo(r.clock.Now().Add(r.config.MaxLockRenewal))
	own := *message
	return attempt(ctx, func(ctx context.Context) error {
		r.scaler.handlerStarts()
		defer r.scaler.handlerEnds()
		return r.handler(ctx, &own)
	})
}
