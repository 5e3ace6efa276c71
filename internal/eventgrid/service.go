// Package eventgrid routes events. It has no retry engine of its own: a topic is a
// depot, a subscription is a lane with a consumer pool, a retry is an abandon with
// a delay, and a dead letter is one. Package gridhttp is the front for Azure's SDKs.
package eventgrid

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/eventgrid/signer"
	"github.com/peeklock/peeklock/internal/outbound"
	"github.com/peeklock/peeklock/internal/wire"
)

const depotPrefix = "eventgrid/"

// The most topics of a namespace, and subscriptions of a topic.
const (
	MaxTopics        = 1000
	MaxSubscriptions = 500
)

// Options configures the service.
type Options struct {
	Namespace     *actors.Namespace
	NamespaceName string // for resource ids; empty means "peeklock"
	BaseURL       string // by which others call the server, without a final slash
	Outbound      outbound.Options
	Logger        *slog.Logger
}

// Service is all the Event Grid topics of a namespace.
type Service struct {
	options Options
	calls   *outbound.Client
	signer  *signer.Signer
	topics  sync.Map // lower-case name to *Topic
	systems sync.Map // the system topics among them, as keys
	closed  atomic.Bool

	admin   sync.Mutex // one change to topics or subscriptions at a time; never held over a call to others
	inboxes []Inbox
	shaking map[string]bool // the codes of handshakes for what is not stored yet, and whether their URLs were visited
}

// Open takes up the topics that are stored. With none, it runs nothing. It may
// follow the Close of another service on the same namespace.
func Open(options Options) (*Service, error) {
	options.NamespaceName = cmp.Or(options.NamespaceName, "peeklock")
	s := &Service{
		options: options, calls: outbound.New(options.Outbound), shaking: map[string]bool{},
		signer: signer.New(options.BaseURL, actors.Plumbing{Namespace: options.Namespace}.KeepSecret),
	}
	for _, d := range depot.List(options.Namespace, depotPrefix) {
		if _, err := s.takeUp(d); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// TopicNames returns the stored topics' names, wherever the service runs.
func TopicNames(namespace *actors.Namespace) (names []string) {
	for _, d := range depot.List(namespace, depotPrefix) {
		names = append(names, strings.TrimPrefix(d.Name(), depotPrefix))
	}
	return names
}

// Close returns once no goroutine of the service is running. Publishing and changes
// then get [broker.ErrClosed], since a successor may have other subscriptions.
func (s *Service) Close() {
	s.admin.Lock()
	defer s.admin.Unlock()
	s.closed.Store(true)
	var stopping sync.WaitGroup
	for _, t := range s.Topics() {
		stopping.Go(t.stop)
	}
	stopping.Wait()
	s.calls.Close()
}

// lock takes the admin lock, unless the service is closed.
func (s *Service) lock() error {
	if s.admin.Lock(); s.closed.Load() {
		s.admin.Unlock()
		return broker.ErrClosed
	}
	return nil
}

// Signer has the documents with which a webhook verifies deliveries.
func (s *Service) Signer() *signer.Signer { return s.signer }

// Topics returns all topics, in name order.
func (s *Service) Topics() (all []*Topic) {
	for _, t := range s.topics.Range {
		all = append(all, t.(*Topic))
	}
	slices.SortFunc(all, func(a, b *Topic) int { return cmp.Compare(a.name, b.name) })
	return all
}

// Topic returns the topic with that name, in any letter case.
func (s *Service) Topic(name string) (*Topic, error) {
	if t, ok := s.topics.Load(strings.ToLower(name)); ok {
		return t.(*Topic), nil
	}
	return nil, fmt.Errorf("%w: there is no Event Grid topic %.100q: create it, or check the name", broker.ErrEntityNotFound, name)
}

// PutTopic creates a topic, or changes its keys. It may be repeated.
func (s *Service) PutTopic(ctx context.Context, name string, settings wire.GridTopicSettings) (*Topic, error) {
	ctx = context.WithoutCancel(ctx) // what is stored must be taken up
	if err := s.lock(); err != nil {
		return nil, err
	}
	defer s.admin.Unlock()
	if t, err := s.Topic(name); err == nil {
		if _, err := depot.Find(s.options.Namespace, t.depot.Name()); !errors.Is(err, broker.ErrEntityNotFound) {
			return t, t.change(ctx, settings)
		}
		s.forget(t) // its deletion was in doubt
	}
	checked, err := CheckTopic(name, settings)
	if err != nil {
		return nil, err
	}
	if len(s.Topics()) >= MaxTopics {
		return nil, fmt.Errorf("%w: there are %d Event Grid topics already: delete one", broker.ErrQuotaExceeded, MaxTopics)
	}
	d, err := depot.Open(ctx, s.options.Namespace, depotPrefix+name, newTopicDetail(checked))
	if err != nil {
		return nil, err
	}
	s.options.Logger.Info("an Event Grid topic was created", "topic", name)
	t, err := s.takeUp(d)
	if err != nil {
		return nil, err
	}
	err = t.change(ctx, settings) // the depot may be that of an earlier call, which was in doubt
	if len(s.inboxes) > 0 {
		_, unkept := s.keepInboxes(ctx)
		err = cmp.Or(err, unkept)
	}
	return t, err
}

// DeleteTopic removes a topic with its subscriptions and their events.
func (s *Service) DeleteTopic(ctx context.Context, name string) error {
	if err := s.lock(); err != nil {
		return err
	}
	defer s.admin.Unlock()
	t, err := s.Topic(name)
	if err != nil {
		return err
	}
	// It is gone already if an earlier deletion was in doubt.
	if err := t.depot.Delete(context.WithoutCancel(ctx)); err != nil && !errors.Is(err, broker.ErrEntityNotFound) {
		return err
	}
	s.forget(t)
	s.options.Logger.Info("an Event Grid topic was deleted", "topic", t.name)
	return nil
}

func (s *Service) forget(t *Topic) {
	s.topics.Delete(strings.ToLower(t.name))
	t.stop()
}

func (s *Service) takeUp(d *depot.Depot) (*Topic, error) {
	t := &Topic{service: s, depot: d, name: strings.TrimPrefix(d.Name(), depotPrefix)}
	if err := t.start(); err != nil {
		t.stop()
		return nil, err
	}
	s.topics.Store(strings.ToLower(t.name), t)
	return t, nil
}

// now is the broker's time in whole milliseconds, so that a wait which is worked
// out from it is never rounded down to one that ends early.
func (s *Service) now() time.Time { return whole(s.options.Namespace.Clock().Now()) }

func whole(t time.Time) time.Time { return t.Truncate(time.Millisecond).UTC() }

func invalid(field, format string, args ...any) error {
	return &broker.FieldError{Field: field, Problem: fmt.Sprintf(format, args...)}
}
