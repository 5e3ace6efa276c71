package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/eventgrid"
)

// EventGrid returns the collector of Event Grid's figures. The clock is the broker's.
func EventGrid(service *eventgrid.Service, clock clockx.Clock) prometheus.Collector {
	return eventGrid{service, clock}
}

type eventGrid struct {
	service *eventgrid.Service
	clock   clockx.Clock
}

// Describe says nothing, which has the registry take the series as they come.
func (eventGrid) Describe(chan<- *prometheus.Desc) {}

func (c eventGrid) Collect(out chan<- prometheus.Metric) {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("peeklock_eventgrid_"+name, help, append([]string{"topic"}, labels...), nil)
	}
	var (
		published = describe("published_events_total", "Events that were published.")
		unmatched = describe("unmatched_events_total", "Published events that no subscription wanted.")
		matched   = describe("matched_events_total", "Events that passed a subscription's filter.", "subscription")
		held      = describe("events", "Events that a subscription holds.", "subscription", "state")
		oldest    = describe("oldest_event_age_seconds", "Age of a subscription's first undelivered event, or 0.", "subscription")
		problem   = describe("subscription_problem", "1 if its webhook is not validated, or its dead letters are not written.", "subscription")
		attempts  = describe("delivery_attempts_total", "Attempts to push an event.", "subscription", "outcome")
		dead      = describe("dead_lettered_events_total", "Events that were dead-lettered.", "subscription", "reason")
	)
	count := func(desc *prometheus.Desc, n uint64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	for _, t := range c.service.Topics() {
		topic, err := t.Describe(ctx)
		if err != nil {
			continue // a missing series is better than a wrong one
		}
		count(published, topic.Published, topic.Name)
		count(unmatched, topic.Unmatched, topic.Name)
		for _, s := range topic.Subscriptions {
			gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
				out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{topic.Name, s.Name}, labels...)...)
			}
			for state, n := range map[string]int{"pending": s.Pending, "in_flight": s.InFlight, "retrying": s.Retrying, "dead": s.DeadLetters} {
				gauge(held, float64(n), state)
			}
			var age, troubled float64
			if !s.Oldest.IsZero() {
				age = max(c.clock.Now().Sub(s.Oldest).Truncate(time.Millisecond).Seconds(), 0)
			}
			if s.Problem != "" {
				troubled = 1
			}
			gauge(oldest, age)
			gauge(problem, troubled)
			count(matched, s.Matched, topic.Name, s.Name)
			for outcome, n := range s.Outcomes {
				count(attempts, n, topic.Name, s.Name, outcome)
			}
			for reason, n := range s.DeadReasons {
				count(dead, n, topic.Name, s.Name, reason)
			}
		}
	}
}
