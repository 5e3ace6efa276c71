package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"golang.org/x/sync/semaphore"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/peer"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/store"
)

// Options configures a [Namespace].
type Options struct {
	// Store keeps the queues and their messages. The caller closes it, after the
	// namespace. Nil means memory: everything is gone when the namespace closes.
	Store *store.Store

	// Clock is the time of locks, schedules and expiry. Nil means the system's.
	Clock clockx.Clock

	// Logger hears of faults, and never of a message's content. Nil means slog.Default().
	Logger *slog.Logger

	// MaxEntities is how many queues and topics may be created. Zero means [DefaultMaxEntities].
	MaxEntities int
}

// Namespace is a running broker. It is safe for concurrent use.
type Namespace struct {
	store     storage.Store
	unclaim   func()
	committer *storage.Committer
	clock     *steadyClock
	log       *slog.Logger
	system    *actor.ActorSystem
	errands   dispatcher

	room     *semaphore.Weighted
	cached   atomic.Int64
	shedding atomic.Bool
	down     sync.Map // *entity to the error that keeps it from working

	node      *node // nil outside a cluster
	topology  topology
	onUnheard atomic.Pointer[func(path string)]

	life      context.Context // ends when Close is first called
	endLife   context.CancelFunc
	closeOnce sync.Once

	mu       sync.RWMutex
	entities map[string]*entity // by lower-case name
	spawner  spawner
	closed   chan struct{}
}

// Open starts a namespace with the queues and topics that its store holds.
func Open(ctx context.Context, options Options) (*Namespace, error) { return open(ctx, options, nil) }

func open(ctx context.Context, options Options, mesh peer.Mesh) (*Namespace, error) {
	if options.Store == nil {
		options.Store = storage.NewHandle(storage.NewMemory())
	}
	if options.Clock == nil {
		options.Clock = clockx.Real()
	}
	if options.Logger == nil {
		options.Logger = slog.Default()
	}
	s, unclaim, err := storage.Claim(options.Store)
	if err != nil {
		return nil, err
	}
	catalog, err := journal.ReadCatalog(s)
	shared, isShared := s.(storage.Shared)
	if mesh != nil && !isShared {
		err = errors.New("a cluster needs a store that nodes can share: use PostgreSQL")
	}
	if err != nil {
		unclaim()
		return nil, err
	}

	n := &Namespace{
		store: s, unclaim: unclaim, log: options.Logger,
		clock:    newSteadyClock(options.Clock, catalog.LastTime),
		system:   newActorSystem(),
		errands:  newDispatcher(),
		room:     semaphore.NewWeighted(namespaceRoom),
		topology: topology{turn: semaphore.NewWeighted(1), lastID: catalog.LastID, limit: cmp.Or(options.MaxEntities, DefaultMaxEntities)},
		entities: map[string]*entity{},
		closed:   make(chan struct{}),
	}
	n.life, n.endLife = context.WithCancel(context.Background())
	stamp := func() storage.Op { return journal.ClockOp(n.clock.Now()) }
	if mesh != nil {
		n.node, n.committer = newNode(n, shared, mesh), storage.NewSharedCommitter(shared, stamp)
	} else {
		n.committer = storage.NewCommitter(s, stamp)
	}
	if lead := n.clock.currentLead(); lead >= minStep {
		n.log.Warn("the clock is behind the store's last commit, so broker time runs ahead of it", "by", lead)
	}
	if err := n.restore(ctx, catalog); err != nil {
		_ = n.Close(context.WithoutCancel(ctx)) // fails only with its context
		return nil, err
	}
	n.errands.Schedule(n.watchStore)
	return n, nil
}

// watchStore sees to it that those who wait on an idle queue hear of a failed store.
func (n *Namespace) watchStore() {
	select {
	case <-n.store.Failed():
		for _, e := range n.all() {
			e.tell(storeFailed{})
		}
	case <-n.life.Done():
	}
}

func newActorSystem() *actor.ActorSystem {
	return actor.NewActorSystem(
		// It would log undeliverable messages with their content, and keep a
		// goroutine for a second after each.
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
		actor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
}

// restore starts no actor until all have loaded, so that a store which cannot
// be read whole is not written to.
func (n *Namespace) restore(ctx context.Context, catalog journal.Catalog) error {
	if n.node != nil {
		return n.node.start(ctx)
	}
	if catalog.Fresh {
		return n.committer.Commit(journal.FormatOp())
	}
	states := map[*entity]*state{}
	for _, record := range catalog.Entities {
		if err := ctx.Err(); err != nil {
			return err
		}
		e, s, err := n.newEntity(record, n.store)
		if err != nil {
			return fmt.Errorf("load %s %q: %w", record.Kind, record.Name, err)
		}
		states[e] = s
	}
	n.add(states)
	return nil
}

// Clock returns the broker's time: that of [Options.Clock], kept from ever
// going back. Use it for a ScheduledEnqueueTime.
func (n *Namespace) Clock() clockx.Clock { return n.clock }

// Health returns nil if every queue is usable, and otherwise a reason.
func (n *Namespace) Health() error {
	if n.life.Err() != nil {
		return broker.ErrClosed
	}
	if err := storage.Health(n.store); err != nil {
		return fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	if n.node != nil {
		if err := n.node.health(); err != nil {
			return err
		}
	}
	for e, cause := range n.down.Range {
		return fmt.Errorf("%w: %q is reloading: %w", broker.ErrUnavailable, e.(*entity).name, cause.(error))
	}
	return nil
}

// Failed is closed when the store has met a fault that only opening it again
// can heal, such as a failed sync or a full disk. [Namespace.Health] has the
// cause. Nothing confirmed is lost, and nothing more is confirmed.
func (n *Namespace) Failed() <-chan struct{} { return n.store.Failed() }

// Close shuts the namespace down. Calls that have reached a queue are carried
// out and stored. Waiting receivers, and all later calls, get [broker.ErrClosed].
// Locks are forgotten, with no delivery counted.
//
// If ctx ends first, Close returns its error and the shutdown goes on. It may
// be called again.
func (n *Namespace) Close(ctx context.Context) error {
	n.closeOnce.Do(func() {
		n.endLife()
		go n.shutDown()
	})
	select {
	case <-n.closed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *Namespace) shutDown() {
	_ = n.topology.turn.Acquire(context.Background(), 1) // fails only with its context
	defer n.topology.turn.Release(1)
	if n.node != nil {
		n.node.leave()
	}
	entities := n.all()
	for _, e := range entities {
		e.close(broker.ErrClosed)
	}
	for _, e := range entities {
		<-e.stopped
	}
	if n.node != nil {
		n.node.close()
	}
	n.committer.Close()
	n.errands.pool.Close()
	n.system.Shutdown()
	n.unclaim()
	close(n.closed)
}
