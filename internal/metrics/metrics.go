// Package metrics answers Prometheus's scrapes. It keeps no figures and runs
// nothing between scrapes: each one asks the actors for the integers that they
// keep anyway.
package metrics

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
)

const (
	maxScrapes = 4
	askAtOnce  = 64

	// answerTime leaves half of Prometheus's default timeout for the writing.
	answerTime = 5 * time.Second
)

// Options says what is measured.
type Options struct {
	Namespace *actors.Namespace

	// Connections returns how many AMQP connections are open.
	Connections func() int64

	// Services have the figures of what runs beside Service Bus.
	Services []prometheus.Collector
}

type handler struct {
	Options
	examine func(context.Context, ...*actors.Queue) ([]command.Report, error)
	process func() *prometheus.Registry
	scrapes chan struct{}
}

// New returns the handler of /metrics. It does not check who is calling.
func New(options Options) http.Handler {
	return &handler{
		Options: options,
		examine: actors.Plumbing{Namespace: options.Namespace}.Examine,
		scrapes: make(chan struct{}, maxScrapes),
		process: sync.OnceValue(func() *prometheus.Registry {
			r := prometheus.NewRegistry()
			r.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
			r.MustRegister(options.Services...)
			return r
		}),
	}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case h.scrapes <- struct{}{}:
		defer func() { <-h.scrapes }()
	default:
		w.Header().Set("Retry-After", "1")
		http.Error(w, fmt.Sprintf("%d scrapes are under way, which is the limit: try again", maxScrapes), http.StatusServiceUnavailable)
		return
	}
	s := h.survey(r.Context())

	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Vary", "Accept-Encoding")
	var to io.Writer = w
	if takesGzip(r) {
		w.Header().Set("Content-Encoding", "gzip")
		zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // fails only for an unknown level
		defer zipped.Close()
		to = zipped
	}
	out := bufio.NewWriterSize(to, 32<<10)
	defer out.Flush()

	// A registry would hold every series at once, and sort and hash them all. So only
	// the process's and the services' go through one, and the entities' are made a family at a time.
	for family := range s.families {
		if len(family.Metric) == 0 {
			continue
		}
		if _, err := expfmt.MetricFamilyToText(out, family); err != nil {
			return // the client has gone
		}
	}
	families, _ := h.process().Gather() // with an error it still gives what it could read
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(out, family)
	}
}

func isElsewhere(q *actors.Queue) bool { return !actors.Plumbing{}.IsHome(q) }

func takesGzip(r *http.Request) bool {
	for coding := range strings.SplitSeq(strings.ReplaceAll(r.Header.Get("Accept-Encoding"), " ", ""), ",") {
		if name, weight, weighed := strings.Cut(coding, ";q="); name == "gzip" {
			return !weighed || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}

// survey asks each queue and topic alone, so that one which is slow to reload
// takes no other's figures with it.
func (h *handler) survey(ctx context.Context) *survey {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	handles := h.Namespace.Queues()
	for _, t := range h.Namespace.Topics() {
		handles = append(handles, actors.QueueOf(t))
	}
	// Each node tells of its own, so that sums over a cluster are right.
	handles = slices.DeleteFunc(handles, isElsewhere)
	var (
		found        = make([][]*entity, len(handles))
		next, silent atomic.Int64
		askers       sync.WaitGroup
	)
	for range min(askAtOnce, len(handles)) {
		askers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(handles)); i = next.Add(1) - 1 {
				reports, err := h.examine(ctx, handles[i])
				if err != nil && !errors.Is(err, broker.ErrEntityNotFound) {
					silent.Add(1)
				}
				for j := range reports {
					found[i] = append(found[i], newEntity(&reports[j], handles[i].Config()))
				}
			}
		})
	}
	askers.Wait()
	return &survey{
		entities: slices.Concat(found...), silent: silent.Load(), now: h.Namespace.Clock().Now(),
		healthy: h.Namespace.Health() == nil, connections: h.Connections(),
		commits: actors.Plumbing{Namespace: h.Namespace}.CommitTimes(),
	}
}
