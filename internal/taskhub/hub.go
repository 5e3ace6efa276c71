package taskhub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/depot"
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

func (h *Hub) stop() {
	h.end()
	h.chores.Wait()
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
		if kind, _, _ := strings.Cut(r.Subscription, "-"); work[kind] != nil {
			work[kind].Queued += r.Stats.Active
			work[kind].Running += r.Stats.Locked
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	about.Workers = len(h.workers)
	return about, cmp.Or(err, unread, unanswered)
}

// workLane returns the lane of an orchestration or an activity. Each name and
// version has its own, so that a worker waits only where it can take everything.
func (h *Hub) workLane(ctx context.Context, kind, name, version string) (*depot.Lane, error) {
	key := fmt.Sprintf("%s-%.16x", kind, sha256.Sum256([]byte(name+separator+version)))
	if lane, err := h.depot.Lane(key); err == nil {
		return lane, nil
	}
	if err := cmp.Or(checkName("the "+kind+"'s name", name), checkVersion(version)); err != nil {
		return nil, err
	}
	config := depot.LaneConfig{Sessions: kind == turnLane, Detail: laneDetail{Kind: kind, Name: name, Version: version}}
	lane, err := h.depot.OpenLane(context.WithoutCancel(ctx), key, config)
	if errors.Is(err, broker.ErrQuotaExceeded) {
		return nil, refuse(broker.ErrQuotaExceeded, "the task hub has seen 2,000 names and versions, and has no room for %q: use another hub", name)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.workers {
		w.nudge()
	}
	return lane, err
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
		_ = clockx.SleepUntil(ctx, clockx.Real(), clockx.Real().Now().Add(pause)) // the loop sees the context's end
		pause = min(2*pause, lastPause)
	}
}
