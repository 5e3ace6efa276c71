package metrics

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	dto "github.com/prometheus/client_model/go"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/insight"
)

// survey is the figures of one scrape.
type survey struct {
	entities    []*entity
	silent      int64     // queues and topics that did not answer
	now         time.Time // the broker's
	healthy     bool
	connections int64
	commits     insight.Histogram
}

// entity is a queue, topic or subscription.
type entity struct {
	*command.Report
	labels []*dto.LabelPair
	quota  int64
}

var queueKind, topicKind, subscriptionKind = label("kind", "queue"), label("kind", "topic"), label("kind", "subscription")

func newEntity(r *command.Report, config broker.QueueConfig) *entity {
	path, kind := r.Entity, queueKind
	if r.Subscription != "" {
		path, kind = path+"/Subscriptions/"+r.Subscription, subscriptionKind
	} else if r.IsTopic {
		kind = topicKind
	}
	return &entity{r, []*dto.LabelPair{label("entity", path), kind}, int64(config.MaxSizeInMegabytes) << 20}
}

// Which entities have a figure.
func all(*entity) bool          { return true }
func receivable(e *entity) bool { return !e.IsTopic || e.Subscription != "" }
func sendable(e *entity) bool   { return e.Subscription == "" }

// Counters are there from zero, or increase() would miss their first step.
var counters = []struct {
	name, help string
	has        func(*entity) bool
	value      func(*entity) uint64
}{
	{"arrived", "Messages that arrived.", all, func(e *entity) uint64 { return e.Arrived }},
	{"duplicates", "Messages that duplicate detection dropped.", sendable, func(e *entity) uint64 { return e.Duplicates }},
	{"delivered", "Deliveries to receivers, repeated ones too.", receivable, func(e *entity) uint64 { return e.Delivered }},
	{"completed", "Messages that were completed, or received and deleted.", receivable, func(e *entity) uint64 { return e.Completed }},
	{"retried", "Deliveries that were abandoned or whose lock was lost.", receivable, func(e *entity) uint64 { return e.Retried }},
	{"lock_expiries", "Deliveries whose lock ran out.", receivable, func(e *entity) uint64 { return e.LockExpiries }},
	{"expired", "Messages that outlived their time to live.", receivable, func(e *entity) uint64 { return e.Expired }},
	{"forwarded", "Messages that were forwarded to another entity.", receivable, func(e *entity) uint64 { return e.Forwarded }},
	{"replayed", "Dead letters that were replayed.", receivable, func(e *entity) uint64 { return e.Replayed }},
	{"dead_lettered", "Messages that were dead-lettered.", receivable, func(e *entity) (n uint64) {
		for _, count := range e.DeadLettered {
			n += count
		}
		return n
	}},
}

var gauges = []struct {
	name, help string
	has        func(*entity) bool
	value      func(e *entity, now time.Time) float64
}{
	{"oldest_message_age_seconds", "Age of the first active, locked or delayed message, or 0.", receivable,
		func(e *entity, now time.Time) float64 { return age(e.Oldest, now) }},
	{"oldest_dead_letter_age_seconds", "Time since the first dead letter was enqueued, or 0.", receivable,
		func(e *entity, now time.Time) float64 { return age(e.OldestDead, now) }},
	{"receivers", "Attached receivers and waiting calls.", receivable,
		func(e *entity, _ time.Time) float64 { return float64(e.Receivers) }},
	{"size_bytes", "What counts toward the quota. A topic's includes its subscriptions.", sendable,
		func(e *entity, _ time.Time) float64 { return float64(e.Stats.SizeInBytes) }},
	{"quota_bytes", "The size past which sends are refused.", sendable,
		func(e *entity, _ time.Time) float64 { return float64(e.quota) }},
}

var states = []struct {
	label *dto.LabelPair
	has   func(*entity) bool
	value func(*broker.Stats) int
}{
	{label("state", "active"), receivable, func(s *broker.Stats) int { return s.Active }},
	{label("state", "locked"), receivable, func(s *broker.Stats) int { return s.Locked }},
	{label("state", "delayed"), receivable, func(s *broker.Stats) int { return s.Delayed }},
	{label("state", "deferred"), receivable, func(s *broker.Stats) int { return s.Deferred }},
	{label("state", "scheduled"), sendable, func(s *broker.Stats) int { return s.Scheduled }},
	{label("state", "dead"), receivable, func(s *broker.Stats) int { return s.DeadLetters.Total() }},
	{label("state", "transfer"), all, func(s *broker.Stats) int { return s.Transfers }},
	{label("state", "transfer_dead"), all, func(s *broker.Stats) int { return s.TransferDeadLetters.Total() }},
}

func age(since, now time.Time) float64 {
	if since.IsZero() {
		return 0
	}
	return max(now.Sub(since), 0).Seconds()
}

func (s *survey) families(yield func(*dto.MetricFamily) bool) {
	healthy := 0.0
	if s.healthy {
		healthy = 1
	}
	for _, f := range []*family{
		gauge("healthy", "1 if the store and every entity are usable, else 0.").add(healthy),
		gauge("unanswered_entities", "Queues and topics that are missing from this scrape.").add(float64(s.silent)),
		gauge("amqp_connections", "Open AMQP connections, over any transport.").add(float64(s.connections)),
		histogram("commit_duration_seconds", "Time that the store took over a commit, with its sync.").addHistogram(&s.commits),
	} {
		if !yield(&f.MetricFamily) {
			return
		}
	}
	each := func(f *family, has func(*entity) bool, add func(*family, *entity)) bool {
		for _, e := range s.entities {
			if has(e) {
				add(f, e)
			}
		}
		return yield(&f.MetricFamily)
	}
	ok := each(gauge("messages", "Messages by state. Each is counted once."), all, addStates)
	for _, g := range gauges {
		ok = ok && each(gauge(g.name, g.help), g.has, func(f *family, e *entity) { f.add(g.value(e, s.now), e.labels...) })
	}
	for _, c := range counters {
		ok = ok && each(counter(c.name, c.help), c.has, func(f *family, e *entity) { f.add(float64(c.value(e)), e.labels...) })
	}
	_ = ok && each(counter("dead_lettered_by_reason", "Messages that were dead-lettered, by reason."), receivable, addReasons) &&
		each(histogram("completion_duration_seconds", "Time from a message's enqueueing to its completion."), inUse,
			func(f *family, e *entity) { f.addHistogram(&e.ToCompletion, e.labels...) })
}

// inUse spares an idle entity the 15 lines of a histogram. They appear with its
// first message or receiver, and so mostly before their first step.
func inUse(e *entity) bool {
	return receivable(e) && (e.Arrived+e.Delivered+e.Replayed > 0 || e.Stats.Total() > 0 || e.Receivers > 0)
}

func addStates(f *family, e *entity) {
	for _, state := range states {
		if state.has(e) {
			f.add(float64(state.value(&e.Stats)), e.labels[0], e.labels[1], state.label)
		}
	}
}

func addReasons(f *family, e *entity) {
	if len(e.DeadLettered) == 0 {
		return
	}
	counts := map[string]uint64{} // two reasons may have one label, and a repeated series spoils a scrape
	for reason, n := range e.DeadLettered {
		counts[reasonLabel(reason)] += n
	}
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		f.add(float64(counts[reason]), e.labels[0], e.labels[1], label("reason", reason))
	}
}

// reasonLabel makes a receiver's text valid UTF-8 with no control characters. The queue has cut it short.
func reasonLabel(reason string) string {
	return cmp.Or(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, reason), "(none)")
}
