package storage_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
)

// These run on synctest's clock, where a sync takes exactly syncTime and all else none.
const syncTime = 100 * time.Microsecond

type spacedStore struct {
	storage.Store
	commits atomic.Int64
}

func (*spacedStore) CommitGap() time.Duration { return 10 * syncTime }

func (s *spacedStore) Commit(...[]storage.Op) error {
	s.commits.Add(1)
	return pass(syncTime)
}

func pass(d time.Duration) error {
	return clockx.SleepUntil(context.Background(), clockx.Real(), clockx.Real().Now().Add(d))
}

// paced returns how many commits a load took, and how long.
func paced(t *testing.T, load func(*storage.Committer)) (commits int64, took time.Duration) {
	synctest.Test(t, func(*testing.T) {
		s, start := &spacedStore{}, clockx.Real().Now()
		c := storage.NewCommitter(s, func() storage.Op { return storage.Op{} })
		load(c)
		c.Close()
		commits, took = s.commits.Load(), clockx.Real().Now().Sub(start)
	})
	return commits, took
}

func TestSteadyLoadSharesFewerCommits(t *testing.T) {
	commits, took := paced(t, func(c *storage.Committer) {
		for range 40_000 {
			c.Submit(make([]storage.Op, 4), func(error) {})
			_ = pass(syncTime / 2)
		}
		if !c.Gathering() {
			t.Error("it is not gathering")
		}
		if _ = pass(50 * time.Millisecond); c.Gathering() {
			t.Error("it is gathering, though the load has ended")
		}
	})
	// One for each gap, and in one window of forty one for each sync.
	if least := int64(took / (10 * syncTime)); commits < least || commits > least*3/2 {
		t.Errorf("%d commits in %v, want %d and a few", commits, took, least)
	}
}

func TestCallersThatWaitAreHardlyHeldUp(t *testing.T) {
	const calls = 50_000
	for _, test := range []struct {
		callers, ops int
		most         time.Duration
	}{{1, 3, calls * syncTime}, {1, 200, calls * syncTime * 11 / 10}, {4, 3, 2 * calls * syncTime * 11 / 10}} {
		_, took := paced(t, func(c *storage.Committer) {
			var callers sync.WaitGroup
			for range test.callers {
				callers.Go(func() {
					for range calls {
						_ = c.Commit(make([]storage.Op, test.ops)...)
					}
				})
			}
			callers.Wait()
		})
		if took > test.most {
			t.Errorf("%+v: took %v", test, took)
		}
	}
}
