package crash

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
)

// The power goes at each filesystem call in turn, while an idle queue is deleted
// and another takes its name. The old one is then whole, or gone.
func TestPowerCutsWhileAnIdleQueueIsDeleted(t *testing.T) {
	ctx, clock := t.Context(), clockx.NewMock()
	life := func(disk *faultfs.FS, live func(*actors.Namespace) error) error {
		db, err := pebbledb.Open("data", pebbledb.Options{FS: disk})
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		ns, err := actors.Open(ctx, actors.Options{Store: storage.NewHandle(db), Clock: clock, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		defer ns.Close(context.Background())
		return live(ns)
	}

	survived := false
	for call, replaced := 1, false; !replaced; call++ {
		disk := faultfs.New()
		replaced = life(disk, func(ns *actors.Namespace) error {
			q, err := ns.CreateQueue(ctx, "q", broker.QueueConfig{AutoDeleteOnIdle: time.Hour})
			if err == nil {
				_, err = q.SendBatch(ctx, make([]broker.Message, 3))
			}
			if err != nil {
				t.Fatal(err)
			}
			disk.CutPowerAt(call)
			clock.Advance(time.Hour)
			if _, err := q.Receive(ctx); err == nil {
				t.Fatal("the idle queue is still there")
			}
			_, err = ns.CreateQueue(ctx, "q", broker.QueueConfig{})
			return err
		}) == nil

		err := life(disk.Reboot(0, nil), func(ns *actors.Namespace) error {
			q, err := ns.Queue("q")
			if err != nil {
				return err
			}
			stats, err := q.Stats(ctx)
			old := q.Config().AutoDeleteOnIdle != 0
			if survived = survived || old; old && (replaced || stats.Active != 3) || !old && stats.Active != 0 {
				t.Errorf("cut at call %d: the old queue: %v, with %+v", call, old, stats)
			}
			return err
		})
		if err != nil && (replaced || !errors.Is(err, broker.ErrEntityNotFound)) {
			t.Fatalf("cut at call %d: %v", call, err)
		}
	}
	if !survived {
		t.Error("no cut came before the deletion was stored")
	}
}
