package actors_test

import (
	"context"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/peer"
	"github.com/peeklock/peeklock/internal/storage"
)

func (l *storeLine) Take(ctx context.Context, lease storage.LeaseID, subject storage.Subject) (storage.Tenure, error) {
	if subject == storage.Editing && l.cut.Load() {
		return storage.Tenure{}, errCut
	}
	return l.Shared.Take(ctx, lease, subject)
}

func TestWhatALateTakeTookIsLetGo(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := c.queueAt(c.b, broker.QueueConfig{})
		c.a.line.cut.Store(true)
		c.wantError(second(actors.Plumbing{Namespace: c.a.Namespace}.AwaitEditing(ctx)), errCut)
		c.a.line.cut.Store(false)
		wait(2 * peer.Beat)

		// Takes of a arrive, each at a moment when its subject is free.
		late := must(c.store.Leases(ctx))[0]
		c.want(late.Address, "a")
		subjects := []storage.Subject{storage.Services, storage.Editing}
		for subject, lease := range must(c.store.Owners(ctx)) {
			check(c.store.Release(ctx, lease, subject))
			subjects = append(subjects, subject)
		}
		for _, subject := range subjects {
			must(c.store.Take(ctx, late.ID, subject))
		}
		c.want(c.c.owners()[name], "a")

		wait(10 * time.Second)
		for subject, lease := range must(c.store.Owners(ctx)) {
			if lease == late.ID {
				t.Errorf("a still has %d", subject)
			}
		}
	})
}
