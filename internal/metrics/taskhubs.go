package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/wire"
)

// TaskHubs returns the collector of Durable Task's figures.
func TaskHubs(service *taskhub.Service) prometheus.Collector { return taskHubs{service} }

type taskHubs struct{ service *taskhub.Service }

// Describe says nothing, which has the registry take the series as they come.
func (taskHubs) Describe(chan<- *prometheus.Desc) {}

func (c taskHubs) Collect(out chan<- prometheus.Metric) {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("peeklock_taskhub_"+name, help, append([]string{"hub"}, labels...), nil)
	}
	var (
		instances  = describe("instances", "Stored instances of orchestrations.", "status")
		workers    = describe("workers", "Open work-item streams.")
		work       = describe("work_items", "Messages for orchestrations and calls of activities, queued or with a worker.", "kind", "state")
		runs       = describe("binding_runs", "Stored instances that a binding has started.", "binding", "entity", "status")
		duplicates = describe("binding_duplicates_total", "Messages that started nothing, because their id was taken.", "binding", "entity")
		times      = describe("binding_run_seconds", "Time from a message's enqueue to the finish of its run.", "binding", "entity")
	)
	gauge := func(desc *prometheus.Desc, n int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(n), labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	for _, h := range c.service.Hubs() {
		hub, err := h.Describe(ctx)
		if err != nil {
			continue // a missing series is better than a wrong one
		}
		for status, n := range byStatus(hub.Instances) {
			gauge(instances, n, hub.Name, string(status))
		}
		gauge(workers, hub.Workers, hub.Name)
		for kind, n := range map[string]wire.TaskWork{"orchestration": hub.Turns, "activity": hub.Activities} {
			gauge(work, n.Queued, hub.Name, kind, "queued")
			gauge(work, n.Running, hub.Name, kind, "running")
		}
		bindings, _ := h.Bindings("") // none with an error
		for _, b := range bindings {
			for status, n := range byStatus(b.Runs) {
				gauge(runs, n, hub.Name, b.Name, b.Source, string(status))
			}
			out <- prometheus.MustNewConstMetric(duplicates, prometheus.CounterValue, float64(b.Duplicates), hub.Name, b.Name, b.Source)
			out <- prometheus.MustNewConstSummary(times, uint64(b.Finished), b.Seconds, nil, hub.Name, b.Name, b.Source)
		}
	}
}

func byStatus(n wire.TaskCounts) map[taskhub.State]int {
	return map[taskhub.State]int{
		taskhub.Pending: n.Pending, taskhub.Running: n.Running, taskhub.Waiting: n.Waiting, taskhub.Suspended: n.Suspended,
		taskhub.Completed: n.Completed, taskhub.Failed: n.Failed, taskhub.Terminated: n.Terminated,
	}
}
