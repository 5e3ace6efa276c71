package taskhub

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/realtime"
	"github.com/peeklock/peeklock/internal/wire"
)

// Hub is a task hub. What it keeps in memory is who is connected and what they hold.
type Hub struct {
	name    string
	service *Service
	depot   *depot.Depot
	clock   clockx.Clock
	log     *slog.Logger
	sweeps  *depot.Lane

	life    context.Context
	end     context.CancelFunc
	chores  sync.WaitGroup
	changes atomic.Uint32 // picks a tally

	open        sync.RWMutex // see whileOpen
	reclaims    atomic.Uint32
	nextReclaim time.Time // under open
	announced   sync.Map  // the lanes that the workers have been told of

	flights flights

	mu       sync.Mutex
	workers  map[*worker]bool
	leases   map[string]*lease // by completion token
	bindings map[string]*binding
}

func newHub(s *Service, d *depot.Depot) *Hub {
	name := strings.TrimPrefix(d.Name(), depotPrefix)
	h := &Hub{
		name: name, service: s, depot: d, clock: s.namespace.Clock(), log: s.log.With("hub", name),
		workers: map[*worker]bool{}, leases: map[string]*lease{}, bindings: map[string]*binding{},
	}
	h.life, h.end = context.WithCancel(context.Background())
	return h
}

func (h *Hub) start(ctx context.Context) (err error) {
	if h.sweeps, err = h.depot.OpenLane(ctx, sweepLane, depot.LaneConfig{Sessions: true, Detail: laneDetail{Kind: sweepLane}}); err != nil {
		return err
	}
	h.chores.Go(func() { h.repeat(h.life, "retention", h.sweep) })
	return h.startBindings()
}

// stop returns once the hub holds no lock, and changes nothing more.
func (h *Hub) stop() {
	h.open.Lock()
	h.end()
	h.open.Unlock()
	h.chores.Wait()
	h.flights.forgetAll()
}

// Name returns the name that it was created with.
func (h *Hub) Name() string { return h.name }

// Offset returns how far the broker's clock is ahead of a client's.
func (h *Hub) Offset() time.Duration { return clockx.Offset(h.clock) }

func (h *Hub) detail() (detail hubDetail, err error) {
	err = h.depot.Detail(&detail)
	detail.Retention = cmp.Or(detail.Retention, defaultRetention)
	return detail, err
}

// Settings returns its settings, with the defaults filled in.
func (h *Hub) Settings() (wire.TaskHubSettings, error) {
	detail, err := h.detail()
	return wire.TaskHubSettings{Retention: detail.Retention.String(), ApprovalEvents: detail.ApprovalEvents}, err
}

// Describe returns its settings and figures, at a cost that does not depend on the number of instances.
func (h *Hub) Describe(ctx context.Context) (wire.TaskHub, error) {
	settings, err := h.Settings()
	total, unread := h.total(tallyKey)
	reports, unanswered := h.depot.Examine(ctx)
	about := wire.TaskHub{Name: h.name, TaskHubSettings: settings, Instances: total.counts()}
	work := map[string]*wire.TaskWork{turnLane: &about.Turns, activityLane: &about.Activities}
	for _, r := range reports {
		if kind := kindOf(r.Subscription); work[kind] != nil {
			work[kind].Queued += r.Stats.Active
			work[kind].Running += r.Stats.Locked
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	about.Workers = len(h.workers)
	return about, cmp.Or(err, unread, unanswered)
}

// repeat calls step, which waits for its work, until ctx ends. It pauses after a
// fault, as while the depot reloads, and logs the first of a row.
func (h *Hub) repeat(ctx context.Context, what string, step func(context.Context) error) {
	const firstPause, lastPause = 20 * time.Millisecond, 2 * time.Second
	for pause := firstPause; ctx.Err() == nil; {
		err := step(ctx)
		if err == nil || ctx.Err() != nil {
			pause = firstPause
			continue
		}
		if pause == firstPause {
			h.log.Warn("a task hub's work was interrupted, and will be tried again", "work", what, "cause", err)
		}
		_ = realtime.Sleep(ctx, pause) // the loop sees the context's end
		pause = min(2*pause, lastPause)
	}
}
