package actors_test

import (
	"fmt"
	"testing"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

func TestCreationsThatWaitShareOneCommit(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		create := func(name string) *pending[*actors.Queue] {
			return begin(func() (*actors.Queue, error) { return r.ns.CreateQueue(ctx, name, broker.QueueConfig{}) })
		}
		before, hold := r.disk.Commits(), r.disk.HoldCommits()
		var good []*pending[*actors.Queue]
		for i := range 100 {
			good = append(good, create(fmt.Sprint("q", i)))
		}
		twin, bad := create("Q50"), create("no name")
		hold.Release()
		for _, p := range good {
			check(p.failure())
		}
		r.wantError(twin.failure(), broker.ErrEntityAlreadyExists)
		r.wantError(bad.failure(), broker.ErrInvalidArgument)
		r.equal(r.disk.Commits()-before, 2)
		r.restart(r.clock)
		r.equal(len(r.ns.Queues()), 101)
	})
}
