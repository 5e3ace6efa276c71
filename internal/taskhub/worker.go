package taskhub

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

const (
	// The SDKs connect again after two minutes of silence.
	pingInterval = 30 * time.Second

	// What a worker holds at most, and gets if it sets no cap.
	maxTurnsHeld      = 1000
	maxActivitiesHeld = 10_000
)

// ErrExpired ends the stream of a worker whose token has expired.
var ErrExpired = errors.New("the token has expired: connect again with a new one")

// worker is one stream of work items. It has a goroutine for each lane that it serves.
type worker struct {
	hub     *Hub
	request *pb.GetWorkItemsRequest
	slots   map[string]*semaphore.Weighted // by kind of lane
	items   chan *pb.WorkItem
	nudged  chan struct{} // there may be a new lane
	tasks   sync.WaitGroup

	// The lanes that it knows, each with the way to stop serving it. Only
	// findLanes and forget use this, which the hub's open lock keeps apart.
	lanes map[string]context.CancelFunc
}

// Work sends a worker its items until ctx ends, and then takes back those that it
// has not answered. Once expired says so, it ends at a ping at which none is held.
func (h *Hub) Work(ctx context.Context, request *pb.GetWorkItemsRequest, send func(*pb.WorkItem) error, expired func() bool) error {
	w := &worker{
		hub: h, request: request, items: make(chan *pb.WorkItem), nudged: make(chan struct{}, 1), lanes: map[string]context.CancelFunc{},
		slots: map[string]*semaphore.Weighted{
			turnLane: slots(request.MaxOrchestrations, maxTurnsHeld), activityLane: slots(request.MaxActivities, maxActivitiesHeld),
		},
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	left := make(chan struct{})
	if err := h.whileOpen(func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.workers[w] = true
		// Not on this goroutine, which a worker that has stopped reading can hold up.
		h.chores.Go(func() {
			defer close(left)
			w.serve(ctx)
		})
		return nil
	}); err != nil {
		return err
	}
	defer func() { cancel(); <-left }()

	pings := make(chan struct{}, 1)
	ping := func() { pings <- struct{}{} }
	timer := clockx.Real().At(clockx.Real().Now(), ping)
	defer func() { timer.Stop() }()
	for {
		var err error
		select {
		case item := <-w.items:
			err = send(item)
		case <-pings:
			if expired() && !w.isBusy() {
				return ErrExpired
			}
			timer = clockx.Real().At(clockx.Real().Now().Add(pingInterval), ping)
			err = send(&pb.WorkItem{Kind: &pb.WorkItem_HealthPing{HealthPing: &pb.Empty{}}})
		case <-h.life.Done():
			err = errStopped
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// serve keeps a pump on each of the worker's lanes until its stream or its hub ends, and then takes back its work.
func (w *worker) serve(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer w.leave()
	defer cancel()
	defer context.AfterFunc(w.hub.life, cancel)()
	w.hub.repeat(ctx, "finding work", func(ctx context.Context) error {
		err := w.hub.whileOpen(func() error { return w.findLanes(ctx) })
		if err == nil || errors.Is(err, errStopped) {
			select {
			case <-w.nudged:
			case <-ctx.Done():
			}
			return nil
		}
		return err
	})
}

func slots(asked, most int32) *semaphore.Weighted {
	if asked <= 0 {
		asked = most
	}
	return semaphore.NewWeighted(int64(min(asked, most)))
}

func (w *worker) nudge() {
	select {
	case w.nudged <- struct{}{}:
	default:
	}
}

func (w *worker) findLanes(ctx context.Context) error {
	for _, lane := range w.hub.depot.Lanes() {
		if w.lanes[lane.Name()] != nil {
			continue
		}
		var detail laneDetail
		if err := lane.Detail(&detail); err != nil {
			return err
		}
		ctx, stop := context.WithCancel(ctx)
		if w.lanes[lane.Name()] = stop; w.serves(detail) {
			w.tasks.Go(func() {
				w.hub.repeat(ctx, detail.Kind+" "+detail.Name, func(ctx context.Context) error { return w.pump(ctx, lane, detail.Kind) })
			})
		}
	}
	return nil
}

// forget stops serving lanes that were to be deleted. Any that is there afterwards is found anew.
func (w *worker) forget(lanes map[string]bool) {
	for name, stop := range w.lanes {
		if lanes[name] {
			stop()
			delete(w.lanes, name)
		}
	}
	w.nudge()
}

// serves applies the worker's filters. With none at all it takes everything.
func (w *worker) serves(lane laneDetail) bool {
	all := w.request.Filters
	switch {
	case w.slots[lane.Kind] == nil:
		return false
	case len(all.GetOrchestrations())+len(all.GetActivities())+len(all.GetEntities()) == 0:
		return true
	}
	filters := all.Activities
	if lane.Kind == turnLane {
		filters = all.Orchestrations
	}
	return slices.ContainsFunc(filters, func(f *pb.Filter) bool {
		return strings.EqualFold(f.Name, lane.Name) &&
			(len(f.Versions) == 0 || slices.ContainsFunc(f.Versions, func(v string) bool { return strings.EqualFold(v, lane.Version) }))
	})
}

// pump hands out one item of a lane. Lanes with work stand in line for the worker's
// slots. An empty one waits without a slot, and gives back what it gets if there is
// none by then. So no name holds up another, and a full worker keeps nothing from others.
func (w *worker) pump(ctx context.Context, lane *depot.Lane, kind string) error {
	l := &lease{worker: w, lane: lane, kind: kind}
	slots := w.slots[kind]
	if err := slots.Acquire(ctx, 1); err != nil {
		return err
	}
	if err := l.take(ctx, false); err != nil {
		if slots.Release(1); !errors.Is(err, broker.ErrNoMessage) && !errors.Is(err, broker.ErrNoSession) {
			return err
		}
		if err := l.take(ctx, true); err != nil {
			return err
		}
		if !slots.TryAcquire(1) {
			l.unlock(broker.Settlement{Outcome: broker.Release})
			return nil
		}
	}
	w.tasks.Go(func() { w.hand(ctx, l) })
	return nil
}

func (w *worker) hand(ctx context.Context, l *lease) {
	h, prepare := w.hub, l.prepareActivity
	if l.kind == turnLane {
		prepare = l.prepareTurn
	}
	item, err := prepare(ctx)
	if item == nil {
		l.conclude(err)
		return
	}
	token := newID()
	item.CompletionToken = token
	h.mu.Lock()
	h.leases[token] = l
	h.mu.Unlock()
	select {
	case w.items <- item:
	case <-ctx.Done():
		if _, err := h.claim(token, l.kind); err == nil {
			l.end(broker.Settlement{Outcome: broker.Release})
		}
	}
}

func (w *worker) isBusy() bool {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	for _, l := range w.hub.leases {
		if l.worker == w {
			return true
		}
	}
	return false
}

// leave ends the leases of a stream that has closed. The first time, their work is
// ready at once. After that it waits, since it may be what kills its workers.
func (w *worker) leave() {
	w.tasks.Wait()
	h := w.hub
	h.mu.Lock()
	for token, l := range h.leases {
		if l.worker == w {
			delete(h.leases, token)
			back := retryAfter(l.deliveries() - 1)
			if h.life.Err() != nil { // which is no fault of the work
				back = broker.Settlement{Outcome: broker.Release}
			}
			w.tasks.Go(func() { l.end(back) })
		}
	}
	h.mu.Unlock()
	w.tasks.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.workers, w)
}
