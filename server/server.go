// Package server is the whole of Peeklock as a library: a store, a namespace on
// it, and listeners that Azure's SDKs can connect to. For a server in a test,
// see package servertest.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/api"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/cluster"
	"github.com/peeklock/peeklock/internal/console"
	"github.com/peeklock/peeklock/internal/listener"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/peer/forward"
	"github.com/peeklock/peeklock/internal/servicebus"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/version"
	"github.com/peeklock/peeklock/store"
)

// Server is a running server.
type Server struct {
	sockets   []net.Listener
	store     *store.Store
	records   storage.Store // behind store
	mesh      *cluster.Node // nil outside a cluster
	namespace *actors.Namespace
	access    *access
	local     bool // every listener is on loopback
	config    Config
	identity  *identity
	doors     *listener.Group
	observer  observer
	controls  testControls
	wiring    *wiring

	closeOnce sync.Once
	closed    chan struct{}
	closeErr  error
}

// Start returns once the server is ready for clients. ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Server, error) {
	config, err := config.prepare()
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, closed: make(chan struct{})}
	if err := s.start(ctx, config); err != nil {
		_ = s.shutDown() // the first fault is the one to report
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, config Config) (err error) {
	if s.identity, err = newIdentity(config, s.keepAuthority); err != nil {
		return err
	}
	files, err := loadConfigFiles(config)
	if err != nil {
		return err
	}
	if s.access, err = newAccess(config, files.keys, files.issuer); err != nil {
		return err
	}
	// The store comes before the ports: a second server on one folder usually has
	// the same ports too, and moving those would not help it.
	records, err := openStore(ctx, config)
	if err != nil {
		return err
	}
	s.records, s.store = records, storage.NewHandle(records)
	s.local = true
	for _, address := range config.Listen {
		socket, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return fmt.Errorf("%w: choose an address of this machine that nothing else listens on", err)
		}
		s.sockets = append(s.sockets, socket)
		s.local = s.local && listener.IsLoopback(socket.Addr())
	}
	allowWellKnown := s.local && config.hasLocalNodePort() || config.Dev
	if err = s.access.settleRootKey(config.RootKey, allowWellKnown, func() (string, error) { return storedSecret(ctx, records) }); err != nil {
		return err
	}
	open := actors.Open
	if config.Cluster != "" {
		open = s.joinCluster
	}
	s.namespace, err = open(ctx, actors.Options{Store: s.store, Clock: s.controls.brokerClock(ctx, config), Logger: config.Logger, MaxEntities: config.MaxEntities})
	if err != nil {
		return err
	}
	if err := s.startTracing(); err != nil {
		return err
	}
	manager := manage.New(s.namespace).LogTo(config.Logger)
	if config.Dev && !s.local {
		config.Logger.Warn("development mode: everyone who can reach a listener can read, change and delete everything")
	}
	s.controls.start(ctx, config, manager)
	s.access.EntityKeys = manager.KeysFor
	s.wiring = s.newWiring(manager, files)
	if err := s.startServices(ctx, s.wiring); err != nil {
		return err
	}
	s.openDoors(s.wiring)
	s.logStart()
	return nil
}

func (s *Server) newWiring(manager *manage.Manager, files *configFiles) *wiring {
	config, keys := s.config, auth.New(s.access.Options)
	return &wiring{
		manager: manager, keys: keys, files: files, baseURL: s.baseURL(),
		amqp: servicebus.Options{Namespace: s.namespace, Keys: keys, Faults: s.controls.faults, Logger: config.Logger, Tracer: s.observer.tracer},
		api: api.Options{
			Namespace: s.namespace, Manager: manager, Keys: keys, Authority: s.identity.authority, Dev: config.Dev,
			Version: version.String(), NamespaceName: files.namespaceName, Node: s.Node(), Durable: !config.Memory, Logger: config.Logger,
			Console: console.Handler(), Controls: s.controls.handler, OpenControls: s.controls.ordered, Steered: s.controls.steered,
		},
	}
}

func (s *Server) openDoors(w *wiring) {
	config, log := s.config, s.config.Logger
	guard := api.Guard{MayUsePlainText: func(peer net.Addr) bool { return config.AllowPlaintext || config.Dev || listener.IsLoopback(peer) }}
	if s.openness() != forward.Closed {
		guard.IsOwnName = s.identity.isOwnName
	}
	w.api.Metrics = s.metrics(w)
	s.doors = listener.Serve(s.sockets, listener.Options{
		AMQP:            s.observer.countConnections(servicebus.New(w.amqp).ServeConn),
		HTTP:            logRefusals(log, guard.Protect(s.routes(w))),
		Certificate:     s.identity.certificate,
		MayUsePlainText: guard.MayUsePlainText,
		Gathering:       actors.Plumbing{Namespace: s.namespace}.Gathering,
		MaxConnections:  config.MaxConnections,
		Logger:          log,
	})
}

func (s *Server) declare(ctx context.Context, queues []Queue, log *slog.Logger) error {
	for _, declared := range queues {
		existing, err := s.namespace.Queue(declared.Name)
		if errors.Is(err, broker.ErrEntityNotFound) {
			if _, err = s.namespace.CreateQueue(ctx, declared.Name, declared.Config); err == nil {
				log.Info("an entity was created", "entity", declared.Name, "kind", string(manage.Queue))
			}
		} else if err == nil {
			if names := declared.differences(existing.Config()); names != nil {
				log.Warn("a declared queue exists already with other settings, and keeps them", "entity", existing.Name(), "settings", names)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Namespace returns the broker behind the listeners. The server closes it.
func (s *Server) Namespace() *actors.Namespace { return s.namespace }

// Addrs returns the addresses that the server listens on, in the order of [Config.Listen].
func (s *Server) Addrs() []net.Addr {
	addrs := make([]net.Addr, len(s.sockets))
	for i, socket := range s.sockets {
		addrs[i] = socket.Addr()
	}
	return addrs
}

// Close tells clients that the server is going, stores what has been taken, and
// closes the store. If the store had failed, it returns the cause. If ctx ends
// first, it returns that error and the shutdown goes on. It may be called again.
func (s *Server) Close(ctx context.Context) error {
	s.closeOnce.Do(func() {
		go func() {
			s.closeErr = s.shutDown()
			close(s.closed)
		}()
	})
	select {
	case <-s.closed:
		return s.closeErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

// shutDown undoes as much of start as was done, in reverse.
func (s *Server) shutDown() (err error) {
	for _, socket := range s.sockets {
		socket.Close()
	}
	if s.doors != nil {
		s.doors.Close()
	}
	if s.wiring != nil {
		s.wiring.stop()
	}
	if s.namespace != nil {
		err = s.namespace.Close(context.Background())
	}
	if s.mesh != nil {
		s.mesh.Close()
	}
	if s.store != nil {
		err = errors.Join(err, s.store.Close())
	}
	s.stopObserving(err)
	return err
}
