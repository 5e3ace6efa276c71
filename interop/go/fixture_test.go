package interop

import (
	"cmp"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/server/servertest"
)

const (
	// The server's clock also runs by itself, so tests use the longest lock and
	// stay a minute clear of each deadline.
	lockDuration = 5 * time.Minute
	mostOfALock  = lockDuration - time.Minute

	day = 24 * time.Hour
)

// fixture is an in-process server with one queue, and a client of that queue.
type fixture struct {
	*app
	server *servertest.Server
	api    *actors.Queue
}

// setUp also makes the test parallel.
func setUp(t *testing.T, config broker.QueueConfig) *fixture {
	t.Helper()
	t.Parallel()
	config.LockDuration = cmp.Or(config.LockDuration, lockDuration)
	name := orders
	if config.RequiresSession {
		name = carts
	}
	server := servertest.Start(t)
	api := server.Queue(name, config)
	return &fixture{app: connect(t, server.ConnectionString, name), server: server, api: api}
}

// another is a client on a connection of its own.
func (f *fixture) another() *app { return connect(f.t, f.server.ConnectionString, f.queue) }

func (f *fixture) advance(d time.Duration) { f.server.Clock.Advance(d) }

// wantCounts shows what is not receivable, which a receive could only by waiting.
func (f *fixture) wantCounts(want broker.Counts) {
	f.t.Helper()
	stats, err := f.api.Stats(f.ctx)
	check(f.t, err)
	equal(f.t, "counts", stats.Counts, want)
}
