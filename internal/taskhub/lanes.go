package taskhub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
)

// A lane is made by the first use of its name and version, and a depot has room for
// 2,000. Each release of a user's code may bring new ones, so a full hub deletes those that nothing uses.

// reclaimPause follows a search that found no lane to delete, since a search holds up the hub.
const reclaimPause = 10 * time.Second

var (
	errNoRoom  = refuse(broker.ErrQuotaExceeded, "the task hub has 2,000 names, versions and bindings in use: purge the failed instances of old versions, or use another hub")
	errStopped = refuse(broker.ErrUnavailable, "the task hub was deleted, or the server is stopping: connect again")
)

func workLaneName(kind, name, version string) string {
	return fmt.Sprintf("%s-%.16x", kind, sha256.Sum256([]byte(name+separator+version)))
}

// workLane returns the lane of an orchestration or an activity. Each name and
// version has its own, so that a worker waits only where it can take everything.
func (h *Hub) workLane(ctx context.Context, kind, name, version string) (*depot.Lane, error) {
	key := workLaneName(kind, name, version)
	if _, ok := h.announced.Load(key); ok {
		if lane, err := h.depot.Lane(key); err == nil {
			return lane, nil
		}
	}
	if err := cmp.Or(checkName("the "+kind+"'s name", name), checkVersion(version)); err != nil {
		return nil, err
	}
	h.announced.Delete(key) // a creation that seems to fail may have been stored
	lane, err := h.openLane(ctx, key, depot.LaneConfig{Sessions: kind == turnLane, Detail: laneDetail{Kind: kind, Name: name, Version: version}})
	if err != nil {
		return nil, err
	}
	h.announced.Store(key, true)
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.workers {
		w.nudge()
	}
	return lane, nil
}

func (h *Hub) openLane(ctx context.Context, name string, config depot.LaneConfig) (*depot.Lane, error) {
	lane, err := h.depot.OpenLane(context.WithoutCancel(ctx), name, config)
	if errors.Is(err, broker.ErrQuotaExceeded) {
		return nil, errNoRoom
	}
	return lane, err
}

// whileOpen calls do, unless the hub has stopped. Until that returns, the hub
// does not stop and no lane is deleted. It must not be called from within do.
func (h *Hub) whileOpen(do func() error) error {
	h.open.RLock()
	defer h.open.RUnlock()
	if h.life.Err() != nil {
		return errStopped
	}
	return do()
}

// withRoom is [Hub.whileOpen] for what may add lanes. If there is no room, it makes some and calls do again.
func (h *Hub) withRoom(ctx context.Context, do func() error) error {
	reclaims := h.reclaims.Load()
	if err := h.whileOpen(do); !errors.Is(err, errNoRoom) {
		return err
	}
	if err := h.reclaim(context.WithoutCancel(ctx), reclaims); err != nil {
		return err
	}
	return h.whileOpen(do)
}

// reclaim deletes the unused lanes, unless another caller has done so meanwhile.
func (h *Hub) reclaim(ctx context.Context, seen uint32) error {
	h.open.Lock()
	defer h.open.Unlock()
	if h.life.Err() != nil || h.reclaims.Load() != seen || h.clock.Now().Before(h.nextReclaim) {
		return nil
	}
	defer h.reclaims.Add(1)
	unused, err := h.unusedLanes(ctx)
	if err != nil {
		return err
	}
	if len(unused) == 0 {
		h.nextReclaim = h.clock.Now().Add(reclaimPause)
		return nil
	}
	h.log.Info("a full task hub forgets the names that nothing uses", "names", len(unused))
	var deletions errgroup.Group // side by side, so that they share commits
	for name := range unused {
		h.announced.Delete(name)
		deletions.Go(func() error { return h.depot.DeleteLane(ctx, name) })
	}
	err = deletions.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.workers {
		w.forget(unused)
	}
	return err
}

// unusedLanes returns the empty lanes of work that no binding starts, and in which no instance can have another turn.
func (h *Hub) unusedLanes(ctx context.Context) (map[string]bool, error) {
	// First, since the answer follows any change whose caller has stopped waiting.
	reports, err := h.depot.Examine(ctx)
	if err != nil {
		return nil, err
	}
	unused := map[string]bool{}
	for _, r := range reports {
		if kind := kindOf(r.Subscription); (kind == turnLane || kind == activityLane) && r.Stats.Total() == 0 {
			unused[r.Subscription] = true
		}
	}
	for _, lane := range h.depot.Lanes() {
		var detail laneDetail
		if err := lane.Detail(&detail); err != nil {
			return nil, err
		}
		if b := detail.Binding; b != nil {
			delete(unused, workLaneName(turnLane, b.Orchestration, b.Version))
		}
	}
	return unused, h.depot.View(func(r *depot.Records) error {
		for key, value := range r.Scan(instanceKey, "") {
			if in := new(instance); r.Decode(key, value, in) && in.mayGoOn() {
				delete(unused, in.Lane)
			}
		}
		return nil
	})
}

func kindOf(lane string) string {
	kind, _, _ := strings.Cut(lane, "-")
	return kind
}
