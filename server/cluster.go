package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/api"
	"github.com/peeklock/peeklock/internal/cluster"
	"github.com/peeklock/peeklock/internal/eventgrid/gridhttp"
	"github.com/peeklock/peeklock/internal/listener"
	"github.com/peeklock/peeklock/internal/metrics"
	"github.com/peeklock/peeklock/internal/peer"
	"github.com/peeklock/peeklock/internal/peer/forward"
	"github.com/peeklock/peeklock/internal/realtime"
	"github.com/peeklock/peeklock/internal/taskhub/sidecar"
)

// settleTime is how long a starting node bears with others that start, or have just died.
const settleTime = 30 * time.Second

func (s *Server) joinCluster(ctx context.Context, options actors.Options) (*actors.Namespace, error) {
	mesh, err := cluster.ParseURL(s.config.Cluster)
	if err != nil {
		return nil, err
	}
	mesh.Listen, mesh.Advertise, mesh.Logger = s.config.NodeListen, s.config.NodeAdvertise, s.config.Logger
	mesh.Authority = func(fresh []byte) ([]byte, error) { return storedAuthority(ctx, s.records, fresh) }
	if s.mesh, err = cluster.Join(ctx, mesh); err != nil {
		return nil, err
	}
	return actors.Join(ctx, options, s.mesh)
}

// Node returns the address by which the other nodes of a cluster know this one, or "".
func (s *Server) Node() string {
	if s.mesh == nil {
		return ""
	}
	return s.mesh.Self()
}

// hasLocalNodePort is true outside a cluster too.
func (c Config) hasLocalNodePort() bool {
	addr, err := net.ResolveTCPAddr("tcp", c.NodeListen)
	return c.NodeListen == "" || err == nil && listener.IsLoopback(addr)
}

// hosting runs Event Grid and the workflow engines whenever they fall to this node.
type hosting struct {
	*Server
	base       wiring // without them
	forwarder  *forward.Forwarder
	collectors metrics.Movable
	configured bool
	first      chan error // how the first start ended
}

// shareServices is [Server.startServices] for a node of a cluster.
func (s *Server) shareServices(ctx context.Context, w *wiring) error {
	if err := insist(ctx, func() error { return s.configure(ctx, w) }); err != nil {
		return err
	}
	plumbing := actors.Plumbing{Namespace: s.namespace}
	h := &hosting{Server: s, base: *w, first: make(chan error, 1)}
	h.forwarder = forward.New(forward.Options{Mesh: s.mesh, Home: plumbing.ServicesHome, Openness: s.openness(), Logger: s.config.Logger})
	w.onStop(h.forwarder.Close)
	w.fronts = append(w.fronts, front{needsServices, h.forwarder})
	w.collectors = append(w.collectors, &h.collectors)

	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { plumbing.HostServices(life, h.run) })
	w.onStop(running.Wait)
	w.onStop(end)

	// If they fall to this node, a config that cannot be applied stops its start, as it does a lone server's.
	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	for plumbing.ServicesHome() == s.Node() && len(h.first) == 0 {
		if realtime.Sleep(ctx, 10*time.Millisecond) != nil {
			break
		}
	}
	select {
	case err := <-h.first:
		return err
	default:
		return nil
	}
}

func needsServices(r *http.Request) bool {
	return gridhttp.Matches(r) || sidecar.Matches(r) || callsWorkflow(r) || api.NeedsServices(r)
}

// run serves for one term, which ends with ctx.
func (h *hosting) run(ctx context.Context) {
	w, log := h.base, h.config.Logger
	w.fronts, w.collectors, w.stops = nil, nil, nil
	if err := inTurn(ctx, &w, h.startEventGrid, h.startTaskHubs, h.configureOnce, h.startLogicApps); err != nil {
		w.stop()
		if ctx.Err() == nil {
			log.Error("Event Grid and the workflow engines could not start, and will be tried again", "cause", err)
			h.report(err)
		}
		_ = realtime.Sleep(ctx, peer.Beat) // the caller heeds ctx
		return
	}
	defer w.stop()
	log.Info("this node runs Event Grid and the workflow engines")
	h.report(nil)
	h.collectors.Set(w.collectors)
	defer h.collectors.Set(nil)
	h.forwarder.Host(ctx, h.routes(&w))
}

// configureOnce applies what the files say of the services. They run even if it conflicts, so that it can be put right.
func (h *hosting) configureOnce(ctx context.Context, w *wiring) error {
	if h.configured {
		return nil
	}
	err := h.apply(ctx, w, w.files.content.OfServices())
	if isPassing(err) || ctx.Err() != nil {
		return err
	}
	if h.configured = true; err != nil {
		h.config.Logger.Error("Event Grid and the workflow engines run without this node's config", "cause", err)
		h.report(err)
	}
	return nil
}

func (h *hosting) report(err error) {
	if !isPassing(err) && len(h.first) == 0 {
		h.first <- err
	}
}

// isPassing reports whether an error may come of what another node is doing.
func isPassing(err error) bool {
	return errors.Is(err, broker.ErrUnavailable) || errors.Is(err, broker.ErrOutcomeUnknown) || errors.Is(err, broker.ErrEntityAlreadyExists)
}

// insist repeats a step that is safe to repeat, while its error may pass.
func insist(ctx context.Context, step func() error) error {
	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	for {
		if err := step(); !isPassing(err) || realtime.Sleep(ctx, peer.Beat/10) != nil {
			return err
		}
	}
}
