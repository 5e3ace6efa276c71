// Package taskhub is the server's side of Durable Task. Replay, retry policies and
// fan-in live in the SDKs; this keeps history, inboxes, timers and leases.
//
// A task hub is a depot. Each name and version of an orchestration has a lane with
// sessions: an instance is a session, its lock the lease, its messages the inbox
// and its scheduled messages the timers. Each activity has a plain lane. Package
// sidecar is the gRPC front.
package taskhub

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

// DefaultHub is the hub of a client that names none.
const DefaultHub = "default"

const depotPrefix = "taskhub/"

// Service is all the task hubs of a namespace.
type Service struct {
	manager   *manage.Manager
	namespace *actors.Namespace
	log       *slog.Logger

	hubs   sync.Map   // lower-case name to *Hub
	admin  sync.Mutex // one change to hubs or bindings at a time
	closed bool
}

// Open takes up the hubs that are stored. With none, it runs nothing.
func Open(ctx context.Context, manager *manage.Manager, log *slog.Logger) (*Service, error) {
	s := &Service{manager: manager, namespace: manager.Namespace(), log: log}
	for _, d := range depot.List(s.namespace, depotPrefix) {
		if _, err := s.takeUp(ctx, d); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Close returns once no goroutine of the service is running.
func (s *Service) Close() {
	s.admin.Lock()
	defer s.admin.Unlock()
	s.closed = true
	for _, h := range s.Hubs() {
		h.stop()
	}
}

// AfterReset starts the bindings afresh, since they may wait for what a reset has deleted.
func (s *Service) AfterReset(context.Context) (err error) {
	s.admin.Lock()
	defer s.admin.Unlock()
	for _, h := range s.Hubs() {
		err = errors.Join(err, h.startBindings())
	}
	return err
}

// Hubs returns all hubs, in name order.
func (s *Service) Hubs() (all []*Hub) {
	for _, h := range s.hubs.Range {
		all = append(all, h.(*Hub))
	}
	slices.SortFunc(all, func(a, b *Hub) int { return cmp.Compare(a.name, b.name) })
	return all
}

// Hub returns the hub with that name, in any letter case.
func (s *Service) Hub(name string) (*Hub, error) {
	if h, ok := s.hubs.Load(strings.ToLower(name)); ok {
		return h.(*Hub), nil
	}
	return nil, refuse(broker.ErrEntityNotFound, "there is no task hub %.100q: create it, or check the name", name)
}

// OpenHub is [Service.Hub], but creates a missing hub with the default settings.
func (s *Service) OpenHub(ctx context.Context, name string) (*Hub, error) {
	if h, err := s.Hub(name); err == nil {
		return h, nil
	}
	s.admin.Lock()
	defer s.admin.Unlock()
	return s.open(ctx, name, hubDetail{})
}

// PutHub creates a hub or replaces its settings. It may be repeated.
func (s *Service) PutHub(ctx context.Context, name string, settings wire.TaskHubSettings) (*Hub, error) {
	detail, err := detailOf(settings)
	if err != nil {
		return nil, err
	}
	s.admin.Lock()
	defer s.admin.Unlock()
	h, err := s.open(ctx, name, detail)
	if err != nil {
		return nil, err
	}
	if err := h.depot.SetDetail(ctx, detail); err != nil {
		return nil, err
	}
	return h, h.sweepSoon(ctx)
}

// DeleteHub removes a hub with its instances and bindings.
func (s *Service) DeleteHub(ctx context.Context, name string) error {
	s.admin.Lock()
	defer s.admin.Unlock()
	h, err := s.Hub(name)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	h.stop()
	err = h.depot.Delete(ctx)
	s.hubs.Delete(strings.ToLower(name))
	if d, missing := depot.Find(s.namespace, depotPrefix+name); missing == nil {
		_, again := s.takeUp(ctx, d)
		return errors.Join(err, again)
	}
	s.log.Info("a task hub was deleted", "hub", h.name)
	return err
}

func (s *Service) open(ctx context.Context, name string, detail hubDetail) (*Hub, error) {
	if h, err := s.Hub(name); err == nil {
		return h, nil
	}
	switch err := checkLabel("task hub", name); {
	case err != nil:
		return nil, err
	case s.closed:
		return nil, broker.ErrClosed
	case len(s.Hubs()) >= maxHubs:
		return nil, refuse(broker.ErrQuotaExceeded, "there are %d task hubs already: delete one", maxHubs)
	}
	ctx = context.WithoutCancel(ctx) // a depot that exists must be taken up
	d, err := depot.Open(ctx, s.namespace, depotPrefix+name, detail)
	if err != nil {
		return nil, err
	}
	s.log.Info("a task hub was created", "hub", name)
	return s.takeUp(ctx, d)
}

func (s *Service) takeUp(ctx context.Context, d *depot.Depot) (*Hub, error) {
	h := newHub(s, d)
	if err := h.start(ctx); err != nil {
		h.stop()
		return nil, err
	}
	s.hubs.Store(strings.ToLower(h.name), h)
	return h, nil
}

// CheckHub returns what [Service.PutHub] would refuse, with no server.
func CheckHub(name string, settings wire.TaskHubSettings) error {
	_, err := detailOf(settings)
	return cmp.Or(checkLabel("task hub", name), err)
}

func detailOf(settings wire.TaskHubSettings) (detail hubDetail, err error) {
	if settings.Retention != "" {
		if detail.Retention, err = wire.ParseDuration(settings.Retention); err != nil {
			return detail, invalid("retention: %v", err)
		}
		if detail.Retention < time.Second || detail.Retention > maxRetention {
			return detail, invalid("retention: %.60q is out of range: use 1s to 36500d", settings.Retention)
		}
	}
	if len(settings.ApprovalEvents) > maxListed {
		return detail, invalid("approvalEvents: give at most %d, or names that start with %s", maxListed, ApprovalEvent)
	}
	for _, name := range settings.ApprovalEvents {
		err = cmp.Or(err, checkName("an approval event's name", name))
	}
	detail.ApprovalEvents = settings.ApprovalEvents
	return detail, err
}
