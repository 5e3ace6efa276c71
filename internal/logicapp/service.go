// Package logicapp runs Azure Logic Apps. Each workflow has a depot. A run is a
// session there, whose messages are its events, and package turn decides what each
// leads to. Calls to the world are messages on a second lane, and whatever waits is a timer.
package logicapp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/plug"
	"github.com/peeklock/peeklock/internal/outbound"
	"github.com/peeklock/peeklock/internal/wire"
)

// Options configures the service.
type Options struct {
	Namespace  *actors.Namespace
	Workflows  []*definition.Workflow
	Connectors plug.Connectors // nil fails the connectors' triggers and actions
	Outbound   outbound.Options
	BaseURL    string       // of callback URLs, without a final slash
	Logger     *slog.Logger // nil means slog.Default()
}

// Service is the running service. A nil one has no workflows.
type Service struct {
	options Options
	flows   []*flow // in name order
	key     []byte  // signs callback URLs
	client  *outbound.Client
	memo    memo
	lastID  atomic.Int64

	life    sync.Mutex // over starting and stopping
	cancel  context.CancelFunc
	stopped bool
	workers sync.WaitGroup
}

// Start runs the workflows, and the unfinished runs of those whose files have gone.
// With neither, it stores nothing and returns nil.
func Start(ctx context.Context, options Options) (*Service, error) {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	s := &Service{options: options}
	if err := s.openFlows(ctx); err != nil {
		return nil, err
	} else if err := s.subscribe(ctx); err != nil || len(s.flows) == 0 {
		return nil, err
	}
	var err error
	if s.key, err = (actors.Plumbing{Namespace: options.Namespace}).KeepSecret(secretName, []byte(rand.Text()+rand.Text())); err != nil {
		return nil, err
	}
	s.client = outbound.New(options.Outbound)
	if err := s.Restart(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Service) openFlows(ctx context.Context) error {
	for _, w := range s.options.Workflows {
		f, err := s.openFlow(ctx, w.Name, w)
		if err != nil {
			return fmt.Errorf("workflow %q: %w", w.Name, err)
		}
		s.flows = append(s.flows, f)
	}
	for _, d := range depot.List(s.options.Namespace, depotPrefix) {
		var detail depotDetail
		if err := d.Detail(&detail); err != nil {
			return err
		}
		if _, err := s.flow(detail.Name); err == nil {
			continue
		}
		f, err := s.openFlow(ctx, detail.Name, nil)
		if err != nil {
			return fmt.Errorf("workflow %q: %w", detail.Name, err)
		}
		if !f.isEmpty(ctx) {
			s.flows = append(s.flows, f)
		} else if err := d.Delete(ctx); err != nil {
			return err
		}
	}
	slices.SortFunc(s.flows, func(a, b *flow) int { return cmp.Compare(strings.ToLower(a.name), strings.ToLower(b.name)) })
	return nil
}

// Restart forgets all that is held in memory, and starts the workers and the triggers afresh. It follows a reset.
func (s *Service) Restart(ctx context.Context) (err error) {
	if s == nil {
		return nil
	}
	s.life.Lock()
	defer s.life.Unlock()
	if s.stopped {
		return nil
	}
	s.halt()
	s.memo.forgetAll()
	var life context.Context
	life, s.cancel = context.WithCancel(context.Background())
	for _, f := range s.flows {
		err = errors.Join(err, f.prepare(ctx))
		f.start(life)
	}
	return err
}

// Stop cuts short the HTTP calls under way, which the next start repeats.
func (s *Service) Stop() {
	if s == nil {
		return
	}
	s.life.Lock()
	defer s.life.Unlock()
	s.stopped = true
	s.halt()
	s.client.Close()
}

func (s *Service) halt() {
	if s.cancel != nil {
		s.cancel()
	}
	s.workers.Wait()
}

func (s *Service) all() []*flow {
	if s == nil {
		return nil
	}
	return s.flows
}

func (s *Service) flow(name string) (*flow, error) {
	for _, f := range s.all() {
		if strings.EqualFold(f.name, name) {
			return f, nil
		}
	}
	return nil, refusal(http.StatusNotFound, "there is no workflow %.100q: the server runs those in the folder that --workflows names", name)
}

func refusal(status int, format string, args ...any) error {
	return &wire.Refusal{Status: status, Why: fmt.Sprintf(format, args...)}
}
