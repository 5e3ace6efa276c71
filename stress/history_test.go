package stress

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/stress/internal/model"
)

// event is one call as its caller saw it. The call took effect at some moment
// between called and returned, which count events, not time.
type event struct {
	op               model.Op
	result           model.Result
	called, returned int64
	clock            time.Duration // read after it returned
}

func (e *event) succeeded() bool { return e.result.Err == "" }

// mayHaveActed is also true of a call whose caller left before the answer.
func (e *event) mayHaveActed() bool { return e.succeeded() || e.result.Err == outcomeUnknown }

// before reports whether e certainly took effect before o.
func (e *event) before(o *event) bool { return e.returned < o.called }

// delivered returns the messages that the call handed out, which a peek does not.
func (e *event) delivered() []model.Delivery {
	if e.op.Kind == model.Peek {
		return nil
	}
	return e.result.Deliveries
}

// recorder is a subject that keeps the history of another.
type recorder struct {
	subject
	moments atomic.Int64

	mu     sync.Mutex
	events []*event
}

func (r *recorder) do(ctx context.Context, op model.Op) model.Result {
	e := &event{op: op, called: r.moments.Add(1)}
	e.result = r.subject.do(ctx, op)
	e.returned, e.clock = r.moments.Add(1), r.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, e)
	return e.result
}

// history returns the calls that have returned. Each goroutine's are in its own order.
func (r *recorder) history() []*event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// drain lets every deadline pass, and then takes all that is left.
func drain(s subject) {
	ctx := context.Background()
	s.do(ctx, model.Op{Kind: model.Advance, Duration: time.Hour})
	for _, deadLetters := range []bool{false, true} {
		take := model.Op{Kind: model.Receive, DeadLetters: deadLetters, Delete: true, Max: 250}
		for more := true; more; {
			more = s.do(ctx, take).Err == ""
		}
		take.Kind = model.ReceiveDeferred
		for {
			take.Numbers = nil
			for _, d := range s.do(ctx, model.Op{Kind: model.Peek, DeadLetters: deadLetters, Max: 250}).Deliveries {
				take.Numbers = append(take.Numbers, d.Number)
			}
			if take.Numbers == nil || s.do(ctx, take).Err != "" {
				break
			}
		}
	}
}
