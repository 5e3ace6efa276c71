package metrics

import (
	"context"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/peeklock/peeklock/internal/manage"
)

// EventHubs returns the collector of the event hubs' figures.
func EventHubs(manager *manage.Manager) prometheus.Collector { return eventHubs{manager} }

type eventHubs struct{ manager *manage.Manager }

// Describe says nothing, which has the registry take the series as they come.
func (eventHubs) Describe(chan<- *prometheus.Desc) {}

func (c eventHubs) Collect(out chan<- prometheus.Metric) {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("peeklock_eventhub_"+name, help, append([]string{"hub", "partition"}, labels...), nil)
	}
	var (
		appended      = describe("appended_events_total", "Events that a partition has ever stored.")
		appendedBytes = describe("appended_bytes_total", "Bytes of the events that a partition has ever stored.")
		held          = describe("events", "Events that a partition holds.")
		heldBytes     = describe("bytes", "Bytes of the events that a partition holds.")
		readers       = describe("readers", "Attached readers of a consumer group.", "group")
		behind        = describe("reader_lag_events", "Events that the slowest attached reader of a consumer group has yet to be sent.", "group")
	)
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	hubs := slices.DeleteFunc(c.manager.Hubs(), func(h manage.Hub) bool { return isElsewhere(h.Handle) })
	for h, partitions := range c.manager.SurveyHubs(ctx, hubs) { // none without an answer: a missing series is better than a wrong one
		for i, p := range partitions {
			add := func(desc *prometheus.Desc, kind prometheus.ValueType, n int64, labels ...string) {
				out <- prometheus.MustNewConstMetric(desc, kind, float64(n), append([]string{hubs[h].Name, strconv.Itoa(i)}, labels...)...)
			}
			add(appended, prometheus.CounterValue, p.Next)
			add(appendedBytes, prometheus.CounterValue, p.NextOffset)
			add(held, prometheus.GaugeValue, p.Next-p.First)
			add(heldBytes, prometheus.GaugeValue, p.NextOffset-p.FirstOffset)
			for name, group := range p.Groups() {
				add(readers, prometheus.GaugeValue, int64(group.Readers), name)
				add(behind, prometheus.GaugeValue, group.Behind, name)
			}
		}
	}
}
