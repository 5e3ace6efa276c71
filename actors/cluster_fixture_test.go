package actors_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/peer/peertest"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

// cluster is the nodes a, b and c in a synctest bubble.
type cluster struct {
	*testing.T
	store   *storagetest.Shared
	network peertest.Network
	nodes   []*member
	a, b, c *member
}

type member struct {
	*actors.Namespace
	mesh *peertest.Mesh
	line *storeLine
}

// storeLine is one node's way to the store.
type storeLine struct {
	storage.Shared
	cut  atomic.Bool
	held atomic.Pointer[chan struct{}] // a commit is on its way until this is closed
}

var errCut = errors.New("the store is out of reach")

func unlessCut[T any](l *storeLine, call func() (T, error)) (none T, _ error) {
	if l.cut.Load() {
		return none, errCut
	}
	return call()
}

func (l *storeLine) CommitEach(groups []storage.Group) ([]bool, error) {
	return unlessCut(l, func() ([]bool, error) {
		if held := l.held.Load(); held != nil {
			<-*held
		}
		return l.Shared.CommitEach(groups)
	})
}

func (l *storeLine) Enlist(ctx context.Context, address string, term time.Duration) (storage.LeaseID, error) {
	return unlessCut(l, func() (storage.LeaseID, error) { return l.Shared.Enlist(ctx, address, term) })
}

func (l *storeLine) Renew(ctx context.Context, id storage.LeaseID, term time.Duration) error {
	return second(unlessCut(l, func() (any, error) { return nil, l.Shared.Renew(ctx, id, term) }))
}

func (l *storeLine) Leases(ctx context.Context) ([]storage.Lease, error) {
	return unlessCut(l, func() ([]storage.Lease, error) { return l.Shared.Leases(ctx) })
}

func (l *storeLine) Announced(ctx context.Context, since int64) ([]string, int64, error) {
	if l.cut.Load() {
		return nil, 0, errCut
	}
	return l.Shared.Announced(ctx, since)
}

func inCluster(t *testing.T, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{T: t, store: storagetest.NewShared()}
		defer func() {
			for _, m := range c.nodes {
				check(m.Close(ctx))
			}
		}()
		c.a, c.b, c.c = c.join("a"), c.join("b"), c.join("c")
		test(c)
	})
}

func (c *cluster) join(address string) *member {
	m := &member{mesh: c.network.Join(address), line: &storeLine{Shared: c.store}}
	m.Namespace = must(actors.Join(ctx, actors.Options{Store: storage.NewHandle(m.line), Logger: slog.New(slog.DiscardHandler)}, m.mesh))
	c.nodes = append(c.nodes, m)
	synctest.Wait()
	return m
}

// isolate cuts a node from everything, which to the others is its death.
func (m *member) isolate(cut bool) {
	m.line.cut.Store(cut)
	m.mesh.CutFromPeers(cut)
	m.mesh.CutFromMembership(cut)
}

// nameAt returns the nth name whose home is that node while all three are there.
func nameAt(m *member, n int) string {
	for i := 0; ; i++ {
		if name := fmt.Sprint("q", i); m.mesh.Place(name, []string{"a", "b", "c"}) == m.mesh.Self() {
			if n--; n < 0 {
				return name
			}
		}
	}
}

// queueAt creates a queue that the node owns, and returns its name.
func (c *cluster) queueAt(m *member, config broker.QueueConfig) string {
	for n := 0; ; n++ {
		if name := nameAt(m, n); second(m.Queue(name)) != nil {
			must(c.a.CreateQueue(ctx, name, config))
			synctest.Wait()
			return name
		}
	}
}

func (m *member) queue(name string) *actors.Queue { return must(m.Queue(name)) }

func (m *member) owners() map[string]string {
	_, _, entities, err := actors.Plumbing{Namespace: m.Namespace}.Owners(ctx)
	return must(entities, err)
}

func (m *member) bodies(name string) (all []string) {
	for _, message := range must(m.queue(name).Peek(ctx, 0, 250)) {
		all = append(all, string(message.Body))
	}
	return all
}

func (c *cluster) want(got, want any) {
	c.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		c.Errorf("got %v, want %v", got, want)
	}
}

func (c *cluster) wantError(got, want error) {
	c.Helper()
	if !errors.Is(got, want) {
		c.Errorf("got %v, want %v", got, want)
	}
}

func wait(d time.Duration) {
	check(clockx.SleepUntil(ctx, clockx.Real(), clockx.Real().Now().Add(d)))
	synctest.Wait()
}
