package metrics

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/manage"
)

func TestEventHubFigures(t *testing.T) {
	f := setUp(t)
	manager := manage.New(f.Namespace)
	f.handler = New(Options{Namespace: f.Namespace, Connections: f.Connections, Services: []prometheus.Collector{EventHubs(manager)}}).(*handler)
	hub, err := manager.CreateHub(t.Context(), "Telemetry", manage.HubSpec{PartitionCount: 1, Retention: time.Hour})
	f.check(err)
	event := []byte{0, 0x53, 0x77, 0x40} // a null value, which takes 9 bytes in a batch
	for range 2 {
		f.clock.Advance(2 * time.Hour)
		batch, err := eventlog.NewBatch("", event, event, event)
		f.check(err)
		_, err = actors.Plumbing{}.Change(t.Context(), hub.Handle, "send", &command.Append{Batches: []eventlog.Batch{batch}})
		f.check(err)
	}
	for _, at := range []int64{4, 6} {
		reader := eventlog.Reader{Group: "$default", Next: new(atomic.Int64)}
		reader.Next.Store(at)
		_, err = actors.PortOf(hub.Handle).Submit(t.Context(), &command.Follow{Reader: reader}, func(*command.Reply) {})
		f.check(err)
	}
	const partition, group = `{hub="Telemetry",partition="0"} `, `{group="$Default",hub="Telemetry",partition="0"} `
	f.want(f.scrape(), "eventhub_appended_events_total"+partition+"6", "eventhub_appended_bytes_total"+partition+"54",
		"eventhub_events"+partition+"3", "eventhub_bytes"+partition+"27", "eventhub_readers"+group+"2", "eventhub_reader_lag_events"+group+"2",
		"unanswered_entities 0")
}
