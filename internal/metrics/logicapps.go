package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/peeklock/peeklock/internal/wire"
)

// Workflows is where the figures of Logic Apps come from.
type Workflows interface {
	Workflows(context.Context) (wire.WorkflowList, error)
}

// LogicApps returns the collector of Logic Apps' figures.
func LogicApps(service Workflows) prometheus.Collector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("peeklock_workflow_"+name, help, append([]string{"workflow"}, labels...), nil)
	}
	var (
		runs     = describe("runs", "Runs of a Logic App that are in its history.", "status")
		ended    = describe("runs_ended_total", "Runs of a Logic App that have ended.", "status")
		seconds  = describe("run_seconds", "Time from a message's enqueueing, or else from a run's start, to the run's end.")
		problem  = describe("trigger_problem", "1 if a Logic App's trigger cannot start runs.")
		returned = describe("returned_messages", "Messages that a Logic App sent, and that their entity then refused.")
	)
	return prometheus.CollectorFunc(func(to chan<- prometheus.Metric) {
		ctx, cancel := context.WithTimeout(context.Background(), answerTime)
		defer cancel()
		list, _ := service.Workflows(ctx) // with an error it still gives what it could read
		for _, w := range list.Workflows {
			for status, n := range map[string][2]int64{
				"Running": {w.Runs.Running}, "Waiting": {w.Runs.Waiting},
				"Succeeded": {w.Runs.Succeeded, w.Ended.Succeeded}, "Failed": {w.Runs.Failed, w.Ended.Failed},
				"TimedOut": {w.Runs.TimedOut, w.Ended.TimedOut}, "Cancelled": {w.Runs.Cancelled, w.Ended.Cancelled},
			} {
				to <- prometheus.MustNewConstMetric(runs, prometheus.GaugeValue, float64(n[0]), w.Name, status)
				if status != "Running" && status != "Waiting" {
					to <- prometheus.MustNewConstMetric(ended, prometheus.CounterValue, float64(n[1]), w.Name, status)
				}
			}
			stuck := 0.0
			if w.Trigger != nil && w.Trigger.Problem != "" {
				stuck = 1
			}
			to <- prometheus.MustNewConstSummary(seconds, uint64(w.Finished), w.Seconds, nil, w.Name) //nolint:gosec // a count
			to <- prometheus.MustNewConstMetric(problem, prometheus.GaugeValue, stuck, w.Name)
			to <- prometheus.MustNewConstMetric(returned, prometheus.GaugeValue, float64(w.Returned), w.Name)
		}
	})
}
