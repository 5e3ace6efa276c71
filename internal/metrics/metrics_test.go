package metrics

import (
	"compress/gzip"
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
)

var promtool = flag.String("promtool", "", "the path of promtool, as scripts/alerts.sh gives it")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*handler
	t     testing.TB
	clock *clockx.Mock
}

func setUp(t testing.TB) *fixture {
	f := &fixture{t: t, clock: clockx.NewMock()}
	n, err := actors.Open(t.Context(), actors.Options{Clock: f.clock})
	f.check(err)
	t.Cleanup(func() { f.check(n.Close(context.Background())) })
	f.handler = New(Options{Namespace: n, Connections: func() int64 { return 3 }}).(*handler)
	return f
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) queue(name string, messages int) *actors.Queue {
	q, err := f.Namespace.CreateQueue(f.t.Context(), name, broker.QueueConfig{LockDuration: time.Minute, MaxSizeInMegabytes: 2048})
	f.check(err)
	for range messages {
		f.send(&q.Sender, broker.Message{})
	}
	return q
}

func (f *fixture) send(to *actors.Sender, m broker.Message) {
	_, err := to.Send(f.t.Context(), m)
	f.check(err)
}

func (f *fixture) receive(q *actors.Queue) *broker.ReceivedMessage {
	m, err := q.Receive(f.t.Context())
	f.check(err)
	return m
}

func (f *fixture) deadLetter(q *actors.Queue, reason string) {
	f.check(q.DeadLetter(f.t.Context(), f.receive(q), reason, "never a label"))
}

func (f *fixture) get(encodings string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
	r.Header.Set("Accept-Encoding", encodings)
	f.ServeHTTP(w, r)
	return w
}

// scrape fails the test unless Prometheus's parser takes the text.
func (f *fixture) scrape() string {
	text := f.get("").Body.String()
	_, err := new(expfmt.NewTextParser(model.UTF8Validation)).TextToMetricFamilies(strings.NewReader(text))
	f.check(err)
	return text
}

func (f *fixture) want(text string, lines ...string) {
	f.t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, "\npeeklock_"+line+"\n") {
			f.t.Errorf("the scrape lacks peeklock_%s", line)
		}
	}
}

// busy gives every metric a series.
func (f *fixture) busy() {
	ctx, q := f.t.Context(), f.queue("orders", 6)
	f.send(&q.Sender, broker.Message{ScheduledEnqueueTime: f.clock.Now().Add(time.Hour)})
	f.clock.Advance(2 * time.Second)
	f.check(q.Complete(ctx, f.receive(q)))
	f.deadLetter(q, "no stock")
	f.check(q.Defer(ctx, f.receive(q)))
	f.check(q.Abandon(ctx, f.receive(q)))
	f.receive(q)
	f.clock.Advance(88 * time.Second)
	f.receive(q)

	topic, err := f.Namespace.CreateTopic(ctx, "events", broker.TopicConfig{})
	f.check(err)
	_, err = topic.CreateSubscription(ctx, "audit", broker.SubscriptionConfig{})
	f.check(err)
	f.send(&topic.Sender, broker.Message{})
}

func TestFigures(t *testing.T) {
	f := setUp(t)
	f.busy()
	const orders, events, audit = `{entity="orders",kind="queue"`, `{entity="events",kind="topic"`, `{entity="events/Subscriptions/audit",kind="subscription"`
	text := f.scrape()
	f.want(text, "healthy 1", "unanswered_entities 0", "amqp_connections 3",
		"messages"+orders+`,state="active"} 2`, "messages"+orders+`,state="locked"} 1`, "messages"+orders+`,state="deferred"} 1`,
		"messages"+orders+`,state="scheduled"} 1`, "messages"+orders+`,state="dead"} 1`,
		"oldest_message_age_seconds"+orders+"} 90", "oldest_dead_letter_age_seconds"+orders+"} 90", "quota_bytes"+orders+"} 2.147483648e+09",
		"arrived_total"+orders+"} 7", "delivered_total"+orders+"} 6", "completed_total"+orders+"} 1",
		"retried_total"+orders+"} 2", "lock_expiries_total"+orders+"} 1",
		"dead_lettered_total"+orders+"} 1", "dead_lettered_by_reason_total"+orders+`,reason="no stock"} 1`,
		"completion_duration_seconds_bucket"+orders+`,le="0.5"} 0`, "completion_duration_seconds_bucket"+orders+`,le="2.5"} 1`,
		"completion_duration_seconds_bucket"+orders+`,le="+Inf"} 1`, "completion_duration_seconds_sum"+orders+"} 2",
		"arrived_total"+events+"} 1", "arrived_total"+audit+"} 1", "messages"+audit+`,state="active"} 1`,
		"completion_duration_seconds_count"+audit+"} 0")
	for _, pattern := range []string{`peeklock_commit_duration_seconds_count [1-9]`, `peeklock_size_bytes\{entity="events",kind="topic"\} [1-9]`, `go_goroutines [1-9]`} {
		if !regexp.MustCompile("\n" + pattern).MatchString(text) {
			t.Errorf("the scrape lacks %s", pattern)
		}
	}
	if strings.Contains(text, "size_bytes"+audit) {
		t.Error("a subscription repeats its topic's size, so a sum would count it twice")
	}
}

func TestAnIdleQueueHasCountersButNoHistogram(t *testing.T) {
	f := setUp(t)
	f.queue("idle", 0)
	text := f.scrape()
	f.want(text, `dead_lettered_total{entity="idle",kind="queue"} 0`, `oldest_message_age_seconds{entity="idle",kind="queue"} 0`)
	if strings.Contains(text, "completion_duration") {
		t.Error("an idle queue has a histogram")
	}
}

func TestAReasonStaysText(t *testing.T) {
	f := setUp(t)
	long := strings.Repeat("é", 50)
	reasons := []string{"a\"} 9\npeeklock_healthy 0\\", "", long + "one", long + "two", "nul\x00", "nul\t"}
	q := f.queue("q", len(reasons))
	for _, reason := range reasons {
		f.deadLetter(q, reason)
	}
	const series = `dead_lettered_by_reason_total{entity="q",kind="queue",reason=`
	f.want(f.scrape(), series+`"a\"} 9 peeklock_healthy 0\\"} 1`, series+`"(none)"} 1`, series+`"`+long+`"} 2`, series+`"nul "} 2`)
	if got := reasonLabel("a\xffb"); got != "a\uFFFDb" {
		t.Errorf("invalid UTF-8 became %q", got)
	}
}

func TestAStuckEntityCostsOnlyItsOwnFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		for i := range 2 * askAtOnce {
			f.queue(fmt.Sprintf("q%03d", i), 0)
		}
		examine := f.examine
		f.examine = func(ctx context.Context, q ...*actors.Queue) ([]command.Report, error) {
			if q[0].Name() == "q000" {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return examine(ctx, q...)
		}
		var scrapes sync.WaitGroup
		for range maxScrapes {
			scrapes.Go(func() {
				text := f.get("").Body.String()
				f.want(text, "unanswered_entities 1")
				if got := strings.Count(text, "\npeeklock_arrived_total{"); got != 2*askAtOnce-1 {
					t.Errorf("%d queues have figures", got)
				}
			})
		}
		synctest.Wait()
		if w := f.get(""); w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") == "" {
			t.Errorf("a scrape past the limit got %d", w.Code)
		}
		scrapes.Wait()
		if w := f.get(""); w.Code != http.StatusOK {
			t.Errorf("a later scrape got %d", w.Code)
		}
	})
}

func TestAClosedNamespaceIsUnhealthy(t *testing.T) {
	f := setUp(t)
	f.check(f.Namespace.Close(t.Context()))
	f.want(f.scrape(), "healthy 0")
}

func TestGzip(t *testing.T) {
	f := setUp(t)
	r, err := gzip.NewReader(f.get("zstd, gzip;q=0.5").Body)
	f.check(err)
	text, err := io.ReadAll(r)
	f.check(err)
	f.want(string(text), "healthy 1")
	f.want(f.get("gzip;q=0").Body.String(), "healthy 1")
}

func TestRulesAndDocsNameTheRealMetrics(t *testing.T) {
	f := setUp(t)
	f.busy()
	f.addServices()
	text := f.scrape()
	rules, err := os.ReadFile("../../deploy/alerts.yml")
	f.check(err)
	docs, err := os.ReadFile("../../docs/observability.md")
	f.check(err)
	for _, name := range regexp.MustCompile(`peeklock_\w+`).FindAllString(string(rules)+string(docs), -1) {
		if !regexp.MustCompile(`\n(# TYPE )?` + name + `[ {]`).MatchString(text) {
			t.Errorf("%s is not exported", name)
		}
	}
	for _, states := range regexp.MustCompile(`state=~"(.*?)"`).FindAllStringSubmatch(string(rules), -1) {
		for state := range strings.SplitSeq(states[1], "|") {
			if !strings.Contains(text, `state="`+state+`"`) {
				t.Errorf("there is no state %q", state)
			}
		}
	}
	for _, exported := range regexp.MustCompile(`# TYPE (peeklock_\w+)`).FindAllStringSubmatch(text, -1) {
		if !strings.Contains(string(docs), "`"+exported[1]+"`") {
			t.Errorf("%s is not documented", exported[1])
		}
	}
}

func TestPromtoolTakesAScrape(t *testing.T) {
	if *promtool == "" {
		t.Skip("run scripts/alerts.sh, which has promtool")
	}
	f := setUp(t)
	f.busy()
	f.addServices()
	f.deadLetter(f.queue("odd", 1), "\"\\\n<é>")
	cmd := exec.CommandContext(t.Context(), *promtool, "check", "metrics")
	cmd.Stdin = f.get("").Body
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func BenchmarkScrape(b *testing.B) {
	for messages, name := range []string{"idle", "used"} {
		b.Run(name, func(b *testing.B) {
			f := setUp(b)
			for i := range 10_000 {
				f.queue(fmt.Sprintf("queue-%05d", i), messages)
			}
			text, zipped := f.get("").Body.String(), 0
			b.ReportAllocs()
			for b.Loop() {
				zipped = f.get("gzip").Body.Len()
			}
			b.ReportMetric(float64(strings.Count(text, "\npeeklock_")), "series")
			b.ReportMetric(float64(len(text))/1e6, "MB-text")
			b.ReportMetric(float64(zipped)/1e6, "MB-gzip")
		})
	}
}
