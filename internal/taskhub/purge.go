package taskhub

import (
	"context"
	"slices"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
)

const purgeBatch = 100 // instances in one commit, besides their children

// Purge deletes a finished instance, and returns how many went with it.
func (h *Hub) Purge(ctx context.Context, id string, recursive bool) (n int, err error) {
	err = h.changeInstance(ctx, id, func(c *change, in *instance) error {
		if in.End == "" {
			return wrongState(in, "only a finished instance can be purged, so terminate it first")
		}
		n = c.purge(in, recursive)
		return nil
	})
	return n, err
}

// PurgeEach deletes those of the instances that have finished and match.
func (h *Hub) PurgeEach(ctx context.Context, ids []string, f Filter, recursive bool) (total int, err error) {
	for batch := range slices.Chunk(ids, purgeBatch) {
		n := 0
		err := h.change(ctx, func(c *change) error {
			n = 0
			for _, id := range batch {
				if in := c.instance(id); f.matches(in) {
					n += c.purge(in, recursive)
				}
			}
			return nil
		})
		if err != nil {
			return total, err
		}
		total += n
	}
	return total, nil
}

// PurgeAll deletes the finished instances that match.
func (h *Hub) PurgeAll(ctx context.Context, f Filter, recursive bool) (total int, err error) {
	for cursor := ""; ; {
		page, next, err := h.List(ctx, f, cursor, purgeBatch, false)
		if err != nil {
			return total, err
		}
		var ids []string
		for _, r := range page {
			ids = append(ids, r.ID())
		}
		n, err := h.PurgeEach(ctx, ids, f, recursive)
		if total, cursor = total+n, next; err != nil || next == "" {
			return total, err
		}
	}
}

func (c *change) purge(in *instance, recursive bool) int {
	if in.End == "" {
		return 0
	}
	n := 1
	if c.remove(in); recursive {
		for _, child := range c.children(in) {
			n += c.purge(child, true)
		}
	}
	return n
}

// Retention has one timer for the whole hub, set for the oldest finished instance.
// The record at sweepKey says that it is set.

func (c *change) armSweep() {
	if c.Get(sweepKey) == nil {
		detail, err := c.hub.detail()
		c.fault(err)
		c.Put(sweepKey, []byte("set"))
		c.sweepAt(c.now.Add(detail.Retention))
	}
}

func (c *change) sweepAt(t time.Time) {
	c.CancelTimers(c.hub.sweeps, sweepLane)
	c.Send(broker.Message{SessionID: sweepLane, ScheduledEnqueueTime: due(t)}, c.hub.sweeps)
}

// sweepSoon follows a change of the retention.
func (h *Hub) sweepSoon(ctx context.Context) error {
	return h.change(ctx, func(c *change) error {
		if c.Get(sweepKey) != nil {
			c.Send(broker.Message{SessionID: sweepLane}, h.sweeps)
		}
		return nil
	})
}

func (h *Hub) sweep(ctx context.Context) error {
	timer, err := h.sweeps.Receive(ctx)
	if err != nil {
		return err
	}
	next, err := h.purgeExpired(ctx)
	if err == nil {
		err = h.change(ctx, func(c *change) error {
			c.Complete(h.sweeps, timer)
			if !next.IsZero() {
				c.sweepAt(next)
				return nil
			}
			for range c.Scan(finishedKey, "") { // one has finished meanwhile
				c.sweepAt(c.now)
				return nil
			}
			c.Delete(sweepKey)
			return nil
		})
	}
	if err != nil {
		_ = h.sweeps.Abandon(context.WithoutCancel(ctx), timer) // fails only if the lock is gone
	}
	return err
}

// purgeExpired returns when to look again, or zero if no finished instance is left.
func (h *Hub) purgeExpired(ctx context.Context) (next time.Time, err error) {
	const rest = time.Second // so that a busy hub deletes in batches
	detail, err := h.detail()
	now, from := h.clock.Now(), ""
	expired := Filter{FinishedTo: now.Add(-detail.Retention)}
	for more := true; more && err == nil; {
		var ids []string
		err = h.depot.View(func(r *depot.Records) error {
			for key, id := range r.Scan(finishedKey, from) {
				if in := loadInstance(r, string(id)); in != nil && !expired.matches(in) {
					next = now.Add(max(in.Finished.Sub(expired.FinishedTo), rest))
					break
				}
				if ids, from = append(ids, string(id)), key+separator; len(ids) == purgeBatch {
					break
				}
			}
			return nil
		})
		if more = len(ids) == purgeBatch; err == nil {
			_, err = h.PurgeEach(ctx, ids, expired, false)
		}
	}
	return next, err
}
