package metrics

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/wire"
)

// addServices gives every metric of the other services a series.
func (f *fixture) addServices() {
	manager, log := manage.New(f.Namespace), slog.New(slog.DiscardHandler)
	f.handler = New(Options{Namespace: f.Namespace, Connections: f.Connections, Services: []prometheus.Collector{
		f.busyGrid(log), f.busyHub(manager), f.busyTaskHub(manager, log), LogicApps(oneWorkflow{}),
	}}).(*handler)
}

func (f *fixture) busyGrid(log *slog.Logger) prometheus.Collector {
	ctx := f.t.Context()
	grid, err := eventgrid.Open(eventgrid.Options{Namespace: f.Namespace, Logger: log})
	f.check(err)
	f.t.Cleanup(grid.Close)
	topic, err := grid.PutTopic(ctx, "paid", wire.GridTopicSettings{Kind: eventgrid.Namespace})
	f.check(err)
	sub, err := topic.Subscribe(ctx, "audit", nil)
	f.check(err)
	events, err := topic.Input().Parse(http.Header{"Content-Type": {"application/cloudevents+json"}}, []byte(`{"specversion": "1.0", "id": "1", "source": "/", "type": "Paid"}`))
	f.check(err)
	f.check(topic.Publish(ctx, events))
	pulled, err := sub.Receive(ctx, 1)
	f.check(err)
	_, err = sub.Reject(ctx, []string{pulled[0].LockToken})
	f.check(err)
	return EventGrid(grid, f.clock)
}

func (f *fixture) busyHub(manager *manage.Manager) prometheus.Collector {
	hub, err := manager.CreateHub(f.t.Context(), "telemetry", manage.HubSpec{})
	f.check(err)
	follow := &command.Follow{Reader: eventlog.Reader{Group: eventlog.DefaultGroup, Next: new(atomic.Int64)}}
	_, err = actors.PortOf(hub.Handle).Submit(f.t.Context(), follow, func(*command.Reply) {})
	f.check(err)
	return EventHubs(manager)
}

func (f *fixture) busyTaskHub(manager *manage.Manager, log *slog.Logger) prometheus.Collector {
	service, err := taskhub.Open(f.t.Context(), manager, log)
	f.check(err)
	f.t.Cleanup(service.Close)
	hub, err := service.OpenHub(f.t.Context(), taskhub.DefaultHub)
	f.check(err)
	f.check(hub.PutBinding(f.t.Context(), "starts", wire.TaskBindingSettings{Source: f.queue("starts", 0).Name(), Orchestration: "Ship"}))
	return TaskHubs(service)
}

type oneWorkflow struct{}

func (oneWorkflow) Workflows(context.Context) (wire.WorkflowList, error) {
	return wire.WorkflowList{Workflows: []wire.Workflow{{Name: "ship"}}}, nil
}
