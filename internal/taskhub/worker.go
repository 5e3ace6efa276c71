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
	seen    map[string]bool
	tasks   sync.WaitGroup
}

// Work sends a worker its items until ctx ends, and then takes back those that it
// has not answered. Once expired says so, it ends at a ping at which none is held.
func (h *Hub) Work(ctx context.Context, request *pb.GetWorkItemsRequest, send func(*pb.WorkItem) error, expired func() bool) error {
	w := &worker{
		hub: h, request: request, items: make(chan *pb.WorkItem), nudged: make(chan struct{}, 1), seen: map[string]bool{},
		slots: map[string]*semaphore.Weighted{
			turnLane: slots(request.MaxOrchestrations, maxTurnsHeld), activityLane: slots(request.MaxActivities, maxActivitiesHeld),
		},
	}
	ctx, cancel := context.WithCancel(ctx)
	h.mu.Lock()
	h.workers[w] = true
	h.mu.Unlock()
	defer w.leave()
	defer cancel()

	pings := make(chan struct{}, 1)
	ping := func() { pings <- struct{}{} }
	timer := clockx.Real().At(clockx.Real().Now(), ping)
	defer func() { timer.Stop() }()
	for w.nudge(); ; {
		var err error
		select {
		case item := <-w.items:
			err = send(item)
		case <-w.nudged:
			err = w.findLanes(ctx)
		case <-pings:
			if expired() && !w.isBusy() {
				return ErrExpired
			}
			timer = clockx.Real().At(clockx.Real().Now().Add(pingInterval), ping)
			err = send(&pb.WorkItem{Kind: &pb.WorkItem_HealthPing{HealthPing: &pb.Empty{}}})
		case <-h.life.Done():
			err = refuse(broker.ErrUnavailable, "the task hub was deleted, or the server is stopping: connect again")
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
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
		if w.seen[lane.Name()] {
			continue
		}
		var detail laneDetail
		if err := lane.Detail(&detail); err != nil {
			return err
		}
		if w.seen[lane.Name()] = true; w.serves(detail) {
			w.tasks.Go(func() {
				w.hub.repeat(ctx, detail.Kind+" "+detail.Name, func(ctx context.Context) error { return w.pump(ctx, lane, detail.Kind) })
			})
		}
	}
	return nil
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
	item, err := prepare(context.WithoutCancel(ctx))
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
			w.tasks.Go(func() { l.end(retryAfter(l.deliveries() - 1)) })
		}
	}
	h.mu.Unlock()
	w.tasks.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.workers, w)
}
