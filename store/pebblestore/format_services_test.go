package pebblestore_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/wire"
	"github.com/peeklock/peeklock/store"
)

func init() {
	f := fixtures["v2-services"]
	f.write, f.check = writeV2Services, checkV2Services
	fixtures["v2-services"] = f
}

// What the services say of the fixture v2-services. Ids that are drawn at random are left out.
const (
	v2EventHub = `
hub=Readings groups=[$Default Audit] retention=2h0m0s key=device primary=first created=2025-01-01T12:00:00Z
  partition=0 first=1 next=4
    number=1 offset=61 enqueued=2025-01-01T14:00:00Z body=a unit=°C
    number=2 offset=110 enqueued=2025-01-01T14:00:00Z body=b unit=°C
    number=3 offset=159 enqueued=2025-01-01T15:00:00Z key=kitchen body=c unit=°C
  partition=1 first=1 next=1
  partition=2`
	v2Grid = `
topic=Orders kind=custom schema=EventGridSchema key=Zmlyc3Qga2V5IG9mIHRoZSBmaXh0dXJl second=c2Vjb25kIGtleSBvZiB0aGUgZml4dHVyZQ==
  subscription=Refused properties={"destination":{"endpointType":"ServiceBusQueue","properties":{"resourceId":"sales"}},"filter":{"subjectBeginsWith":"shop/","advancedFilters":[{"operatorType":"NumberGreaterThan","key":"data.n","value":1}]},"eventDeliverySchema":"EventGridSchema","retryPolicy":{"maxDeliveryAttempts":9}}
    id=heard published=2025-01-01T15:01:00Z deliveries=1 attempts=1 next=2025-01-01T15:06:00Z
      event={"id":"heard","topic":"/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/peeklock/providers/Microsoft.EventGrid/topics/Orders","subject":"shop/1","eventType":"Sold","eventTime":"2025-01-01T00:00:00Z","dataVersion":"","metadataVersion":"1","data":{"n":1.50}}
    id=unheard published=2025-01-01T15:01:00Z deliveries=1 attempts=1 next=2025-01-01T15:06:00Z
      event={"id":"unheard","topic":"/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/peeklock/providers/Microsoft.EventGrid/topics/Orders","subject":"shop/1","eventType":"Sold","eventTime":"2025-01-01T00:00:00Z","dataVersion":"","metadataVersion":"1","data":{"n":1.50}}
  inbox=workflow_heard
topic=bus kind=system schema=EventGridSchema
topic=pulled kind=namespace schema=CloudEventSchemaV1_0 key=c2Vjb25kIGtleSBvZiB0aGUgZml4dHVyZQ== second=Zmlyc3Qga2V5IG9mIHRoZSBmaXh0dXJl
  subscription=all properties={"eventDeliverySchema":"CloudEventSchemaV1_0","deliveryConfiguration":{"deliveryMode":"Queue","queue":{"maxDeliveryCount":3}}}
    id=released published=2025-01-01T15:00:00Z deliveries=1
      event={"specversion":"1.0","id":"released","source":"shop","type":"Sold","data":{"n":1.50}}
    id=pending published=2025-01-01T15:00:00Z
      event={"specversion":"1.0","id":"pending","source":"shop","type":"Sold","data":{"n":1.50}}
    id=rejected published=2025-01-01T15:00:00Z deliveries=1 reason=Rejected
      event={"deadletterProperties":{"deadletterreason":"Rejected","deliveryattempts":1,"publishutc":"2025-01-01T15:00:00Z"},"event":{"specversion":"1.0","id":"rejected","source":"shop","type":"Sold","data":{"n":1.50}}}`
	v2TaskHub = `
hub=Shop retention=48h0m0s approvals=[SignOff]
  binding=documents source=documents orchestration=wait most=1 prefix=doc- waiting=1
  id=child name=wait status=waiting created=2025-01-01T15:00:00Z parent=order custom=seen
  id=completed name=quick status=completed created=2025-01-01T15:00:00Z finished=2025-01-01T15:00:00Z custom=seen
  id=doc-1 name=wait status=waiting created=2025-01-01T15:00:00Z input="text" custom=seen
    entity=documents message=1 number=1
  id=failed name=fragile status=failed created=2025-01-01T15:00:00Z finished=2025-01-01T15:00:00Z input=9 custom=seen
    failure=Bug message=fixed since
    step=activity name=pay status=completed input=9 output=pay(9)
    step=activity name=stalled status=canceled input=9
  id=order name=order version=2 status=running created=2025-01-01T15:00:00Z tag=xl input=7 custom=seen
    step=activity name=pay status=completed input=7 output=pay(7)
    step=timer status=waiting fires=2025-01-01T16:00:00Z
    step=orchestration name=wait status=running
  id=rewound name=doomed status=running created=2025-01-01T15:00:00Z custom=seen
    step=activity name=broken status=running retries=1
    step=rewound status=completed input=once more
  id=scheduled name=quick status=pending created=2025-01-01T15:00:00Z start=2025-01-01T16:00:00Z
  id=slow name=slow status=running created=2025-01-01T15:00:00Z input=8 custom=seen
    step=activity name=later status=running input=8
  id=suspended name=wait status=suspended created=2025-01-01T15:00:00Z custom=seen
    step=suspended status=completed input=for now
  id=terminated name=wait status=terminated created=2025-01-01T15:00:00Z finished=2025-01-01T15:00:00Z output=enough custom=seen
    step=terminated status=completed input=enough`
	v2Workflows = `
workflow=called signature=PQLf_RR_SrpRlU67TLdDKe4Olye-GaOWmYTTIOqI59Q
  run=Failed started=2025-01-01T15:01:00Z ended=2025-01-01T15:01:00Z
    error=No message=not today
    action=End status=Succeeded
workflow=daily next=2025-01-02T15:00:00Z
  run=Succeeded started=2025-01-01T15:00:00Z ended=2025-01-01T15:00:00Z
    action=Tell status=Succeeded outputs={"statusCode":200,"body":null}
workflow=heard
  run=Waiting started=2025-01-01T15:01:00Z
    action=Nap status=Waiting due=2025-01-01T16:01:00Z
  run=Waiting started=2025-01-01T15:01:00Z
    action=Nap status=Waiting due=2025-01-01T16:01:00Z
workflow=review
  run=Waiting started=2025-01-01T15:01:00Z resubmitted=true
  run=Cancelled started=2025-01-01T15:00:00Z ended=2025-01-01T15:00:00Z by=bob
    action=List status=Skipped
    action=Each status=Skipped
    action=Add status=Skipped
    action=Pin status=Skipped
    action=Ask status=Skipped
    action=Tell status=Skipped
  run=Waiting started=2025-01-01T15:00:00Z approvals=1
    entity=reviews message=r-1 number=1
    action=List status=Succeeded
    action=Each status=Succeeded
    action=Add status=Succeeded
    action=Pin status=Succeeded secure=true
    action=Ask status=Waiting`
)

func checkV2Services(t *testing.T, s *store.Store) {
	v := openServices(t, s, clockx.NewMock())
	ctx, h := t.Context(), must(v.tasks.Hub("shop"))
	same(t, "the event hub", v.describeEventHub(), v2EventHub)
	same(t, "Event Grid", v.describeGrid(), v2Grid)
	same(t, "the task hub", v.describeTaskHub(h), v2TaskHub)
	v.startWorkflows("") // so that the runs have only their stored definitions
	v.awaitRuns("heard", wire.WorkflowCounts{Waiting: 2})
	same(t, "the workflows", v.describeWorkflows(), v2Workflows)

	// The rest shows only in what they do next.
	same(t, "the next number of an emptied partition", v.append(1, "", "d").First, 1)
	sales := create(t, v.Namespace, "sales", broker.QueueConfig{})
	defer v.work(h, "later", "stalled", "broken")() // a second call of pay would stay queued
	if err := h.Raise(ctx, "child", "signoff", "forged"); !errors.Is(err, taskhub.ErrReserved) {
		t.Errorf("raising an approval gave %v", err)
	}
	noError(t, errors.Join(h.Raise(ctx, "child", "go", "packed"), h.Raise(ctx, "doc-1", "go", "read"), h.Resume(ctx, "suspended", ""), h.Rewind(ctx, "failed", "")))
	v.awaitInstances(h, wire.TaskCounts{Pending: 1, Waiting: 2, Completed: 6, Failed: 1, Terminated: 1}, 0)
	must(v.flows.Decide(ctx, "review", v.runs("review")[2].ID, wire.WorkflowDecision{Decision: "approved"}, "ann"))
	v.awaitRuns("review", wire.WorkflowCounts{Succeeded: 2, Cancelled: 1})

	v.clock.Advance(time.Hour)
	v.awaitInstances(h, wire.TaskCounts{Waiting: 1, Completed: 8, Failed: 1, Terminated: 1}, 0)
	for id, output := range map[string]string{
		"order": "pay(7) packed", "slow": "later(8)", "failed": "pay(9) stalled(9)",
		"suspended": `{"approver":"ann","decision":"approved","timestamp":"2025-01-01T15:00:00Z","operation":"suspended"}`,
	} {
		same(t, "the output of "+id, must(h.Get(ctx, id, true)).Wire().Output, output)
	}
	same(t, "duplicates", must(h.Binding("documents")).Duplicates, 1)
	v.await("events that were tried again", func() any { return statsOf(t, sales).Active }, 2)
	same(t, "events to pull", len(must(v.subscriptionNamed("pulled", "all").Receive(ctx, 10))), 2)

	v.clock.Advance(23 * time.Hour)
	v.await("what the workflows have sent", func() any {
		var bodies []string
		for _, m := range must(queueNamed(t, v.Namespace, "told").Peek(ctx, 0, 100)) {
			bodies = append(bodies, string(m.Body))
		}
		slices.Sort(bodies)
		return strings.Join(bodies, ", ")
	}, "contract[1,2]1234ann, daily, daily, heard, in line, unheard")
	same(t, "the first event after the retention", must(v.manager.Partitions(ctx, must(v.manager.FindHub("readings"))))[0].First, 4)
	v.clock.Advance(26 * time.Hour)
	v.awaitInstances(h, wire.TaskCounts{Waiting: 1}, 0)
}

func TestFixturesHoldEveryKeyOfATaskHub(t *testing.T) {
	ns := openNamespace(t, openStore(t, copyData(t, filepath.Join("testdata", "v2-services"))), clockx.NewMock())
	source := string(must(os.ReadFile(filepath.Join("..", "..", "internal", "taskhub", "stored.go"))))
	prefixes := regexp.MustCompile(`\wKey += "(.+?)"`).FindAllStringSubmatch(source, -1)
	same(t, "whether the source declares keys", len(prefixes) > 0, true)
	noError(t, must(depot.Find(ns, "taskhub/shop")).View(func(r *depot.Records) error {
		for _, prefix := range prefixes {
			if len(maps.Collect(r.Scan(prefix[1], ""))) == 0 {
				t.Errorf("no fixture has a key under %q: add one, as the top of fixture_test.go says", prefix[1])
			}
		}
		return nil
	}))
}

// lines is a description.
type lines struct{ strings.Builder }

func (l *lines) add(depth int, pairs ...any) {
	l.WriteString("\n" + strings.Repeat("  ", depth) + fields(pairs...))
}

func (v *services) describeEventHub() string {
	var text lines
	h := must(v.manager.FindHub("readings"))
	text.add(0, "hub", h.Name, "groups", h.ConsumerGroups, "retention", h.Retention, "key", h.Keys[0].Name, "primary", h.Keys[0].Primary, "created", stamp(h.Created))
	for i, p := range must(v.manager.Partitions(v.Context(), h)) {
		text.add(1, "partition", fmt.Sprint(i), "first", p.First, "next", p.Next)
		cursor := must(eventlog.Seek(v.Batches(h.Handle, i), p.Extent, eventlog.Position{By: eventlog.FromStart}))
		for cursor.At() < p.Next {
			e, _, err := cursor.Next(p.Extent)
			noError(v.T, err)
			f := must((&payload.Content{Data: e.Data}).Decode())
			text.add(2, "number", e.Sequence, "offset", e.Offset, "enqueued", stamp(e.Enqueued), "key", string(e.Key), "body", string(f.Body), "unit", f.Properties["unit"])
		}
	}
	return text.String()
}

func (v *services) describeGrid() string {
	var text lines
	for _, topic := range v.grid.Topics() {
		settings := topic.Settings()
		text.add(0, "topic", topic.Name(), "kind", settings.Kind, "schema", settings.InputSchema, "key", settings.Key, "second", settings.SecondKey)
		for _, s := range topic.Subscriptions() {
			if s.IsInbox() { // its events are on their way to a workflow
				text.add(1, "inbox", s.Name())
				continue
			}
			text.add(1, "subscription", s.Name(), "properties", string(s.Properties()))
			for _, dead := range []bool{false, true} {
				for _, e := range must(s.Browse(v.Context(), dead, 0, 100)).Events {
					text.add(2, "id", e.ID, "published", stamp(e.PublishTime), "deliveries", e.Deliveries, "attempts", len(e.Attempts), "next", stamp(e.NextAttempt), "reason", e.Reason)
					text.add(3, "event", string(e.Event))
				}
			}
		}
	}
	return text.String()
}

func (v *services) describeTaskHub(h *taskhub.Hub) string {
	var text lines
	settings, b := must(h.Settings()), must(h.Binding("documents"))
	text.add(0, "hub", h.Name(), "retention", settings.Retention, "approvals", settings.ApprovalEvents)
	text.add(1, "binding", b.Name, "source", b.Source, "orchestration", b.Orchestration, "most", b.MaxRunning, "prefix", b.IDPrefix, "waiting", b.Runs.Waiting)
	page, _, err := h.List(v.Context(), taskhub.Filter{}, "", 100, true)
	noError(v.T, err)
	for _, found := range page {
		in := found.Wire()
		text.add(1, "id", in.ID, "name", in.Name, "version", in.Version, "status", in.Status, "created", stamp(in.Created), "start", stamp(in.StartAt),
			"finished", stamp(in.Finished), "parent", in.Parent, "tag", in.Tags["größe"], "input", in.Input, "output", in.Output, "custom", in.CustomStatus)
		if in.Trigger != nil {
			text.add(2, "entity", in.Trigger.Entity, "message", in.Trigger.MessageID, "number", in.Trigger.SequenceNumber)
		}
		if in.Failure != nil {
			text.add(2, "failure", in.Failure.Type, "message", in.Failure.Message)
		}
		for _, s := range must(h.Timeline(in.ID, "", 0, 100, 100)).Steps {
			text.add(2, "step", s.Kind, "name", s.Name, "status", s.Status, "input", s.Input, "output", s.Output, "fires", stamp(s.FireAt), "retries", len(s.Retries))
		}
	}
	return text.String()
}

func (v *services) describeWorkflows() string {
	var text lines
	for _, w := range must(v.flows.Workflows(v.Context())).Workflows {
		_, signature, _ := strings.Cut(w.Trigger.CallbackURL, "sig=")
		text.add(0, "workflow", w.Name, "next", stamp(w.Trigger.Next), "signature", signature, "problem", w.Trigger.Problem)
		for _, heading := range v.runs(w.Name) {
			r := must(v.flows.Run(w.Name, heading.ID, 100))
			text.add(1, "run", r.Status, "started", stamp(r.Started), "ended", stamp(r.Ended), "by", r.CancelledBy, "resubmitted", r.Resubmits != "", "approvals", len(r.Approvals))
			if r.Message != nil {
				text.add(2, "entity", r.Message.Entity, "message", r.Message.MessageID, "number", r.Message.SequenceNumber)
			}
			if r.Error != nil {
				text.add(2, "error", r.Error.Code, "message", r.Error.Message)
			}
			for _, a := range r.Actions {
				if s := a.Step; s != nil && s.Outputs != nil {
					text.add(2, "action", a.Name, "status", s.Status, "outputs", s.Outputs.JSON, "secure", s.Outputs.Secure)
				} else if s != nil {
					text.add(2, "action", a.Name, "status", s.Status, "due", stamp(s.Due))
				}
			}
		}
	}
	return text.String()
}
