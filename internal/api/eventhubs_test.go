package api

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/wire"
)

func serveHub(t *testing.T) *fixture {
	f := serve(t, Options{})
	f.do("POST /eventhubs", `{"name":"Telemetry","consumerGroups":["billing"]}`)
	return f
}

func (f *fixture) emit(partition string, bodies ...string) wire.HubSent {
	f.Helper()
	s := wire.HubSending{Partition: partition}
	for _, body := range bodies {
		s.Events = append(s.Events, wire.HubEvent{Body: &body})
	}
	return ask[wire.HubSent](f, "POST /eventhub/events?hub=telemetry", text(s))
}

func (f *fixture) hubPage(query string) wire.HubEventPage {
	f.Helper()
	return ask[wire.HubEventPage](f, "GET /eventhub/events?hub=telemetry&partition=0"+query, "")
}

func (f *fixture) hubBodies(query string) (all string) {
	f.Helper()
	for _, e := range f.hubPage(query).Events {
		all += *e.Body
	}
	return all
}

func TestEventHubsAreCreatedChangedAndDeleted(t *testing.T) {
	f := serveHub(t)
	now := f.clock.Now().UTC()
	want := wire.EventHub{Name: "Telemetry", PartitionCount: 4, Retention: "24h0m0s", ConsumerGroups: []string{"$Default", "billing"}, Created: now, Updated: now}
	f.equal(ask[wire.EventHub](f, "GET /eventhub?hub=TELEMETRY", ""), want)

	f.clock.Advance(time.Minute)
	want.Retention, want.Updated = "2160h0m0s", now.Add(time.Minute)
	f.equal(ask[wire.EventHub](f, "PATCH /eventhub?hub=telemetry", `{"retention":"90d","partitionCount":4}`), want)
	f.restart(func() {})
	f.equal(ask[wire.EventHub](f, "GET /eventhub?hub=telemetry", ""), want)
	f.equal(ask[wire.EventHub](f, "PATCH /eventhub?hub=telemetry", `{"consumerGroups":[]}`).ConsumerGroups, []string{"$Default"})

	f.do("POST /eventhubs", `{"name":"clicks","partitionCount":1024}`)
	names := func(query string) (all []string) {
		for _, h := range ask[wire.EventHubList](f, "GET /eventhubs"+query, "").Hubs {
			all = append(all, h.Name)
		}
		return all
	}
	f.equal(len(names("")), 2)
	f.equal(names("?search=TELE"), []string{"Telemetry"})
	f.equal(names("?skip=1&limit=5"), names("")[1:])
	f.equal(names("?skip=9"), []string(nil))
	f.equal(ask[wire.EntityList](f, "GET /entities", "").Total, 0)

	f.emit("0", "old")
	f.do("DELETE /eventhub?hub=telemetry", "")
	f.refused(http.StatusNotFound, "telemetry", "GET /eventhub?hub=telemetry", "")
	f.equal(ask[wire.EventHub](f, "POST /eventhubs", `{"name":"telemetry"}`).Appended, int64(0))
	f.equal(f.hubBodies(""), "")
	f.mentions(f.log.String(), "Telemetry", "deleted")
}

func TestANameIsAQueueATopicOrAHub(t *testing.T) {
	f := serveHub(t)
	for _, kind := range []string{"queue", "topic"} {
		f.refused(http.StatusConflict, "hub", "POST /entities", fmt.Sprintf(`{"kind":%q,"path":"telemetry"}`, kind))
		f.create(kind, "a-"+kind, "")
		f.refused(http.StatusConflict, kind, "POST /eventhubs", fmt.Sprintf(`{"name":"A-%s"}`, kind))
		f.refused(http.StatusNotFound, kind, "DELETE /eventhub?hub=a-"+kind, "")
	}
	f.refused(http.StatusNotFound, "telemetry", "DELETE /entity?path=telemetry", "")
	f.refused(http.StatusNotFound, "telemetry", "POST /messages?path=telemetry", `{"messages":[{}]}`)
}

func TestConsumerGroupsAndTheirReaders(t *testing.T) {
	f := serveHub(t)
	f.do("POST /eventhub/groups?hub=telemetry", `{"name":"Audit"}`)
	f.emit("1", "a", "b", "c")

	replies, next := make(chan error, 8), new(atomic.Int64)
	next.Store(1)
	reader := eventlog.Reader{Group: "audit", Partition: 1, OwnerLevel: new(int64(7)), Who: "me", Next: next}
	port := actors.PortOf(must(f.api.Manager.FindHub("telemetry")).Handle)
	must(port.Submit(f.Context(), &command.Follow{Reader: reader}, func(r *command.Reply) { replies <- r.Err }))
	check(<-replies)

	f.equal(ask[wire.ConsumerGroupList](f, "GET /eventhub/groups?hub=telemetry", "").Groups,
		[]wire.ConsumerGroup{{Name: "$Default"}, {Name: "billing"}, {Name: "Audit", Readers: 1, Behind: 2}})
	partitions := ask[wire.PartitionList](f, "GET /eventhub/partitions?hub=telemetry", "").Partitions
	f.equal(partitions[0], wire.Partition{ID: "0", LastSequenceNumber: -1, LastOffset: -1, Readers: []wire.PartitionReader{}})
	f.equal(partitions[1].Readers, []wire.PartitionReader{{Group: "Audit", Who: "me", OwnerLevel: reader.OwnerLevel, Since: f.clock.Now().UTC(), Behind: 2}})
	hub := ask[wire.EventHubList](f, "GET /eventhubs", "").Hubs[0]
	f.equal([]int64{hub.Events, hub.Appended, int64(hub.Readers), hub.SizeInBytes}, []int64{3, 3, 1, partitions[1].SizeInBytes})

	f.do("DELETE /eventhub/groups?hub=telemetry&group=AUDIT", "")
	f.mentions((<-replies).Error(), "consumer group", "deleted")
	f.equal(ask[wire.EventHub](f, "GET /eventhub?hub=telemetry", "").ConsumerGroups, []string{"$Default", "billing"})
}

func TestHubEventsComeBackAsTheyWereSent(t *testing.T) {
	f := serveHub(t)
	const events = `[{"body":"héllo","messageId":"m","correlationId":"c","contentType":"text/plain","properties":{"n":1}},` +
		`{"bodyBase64":"/wD/","messageId":"b"},{"value":42,"messageId":"v"}]`
	sent := ask[wire.HubSent](f, "POST /eventhub/events?hub=telemetry", `{"partitionKey":"device-1","events":`+events+`}`)
	f.equal(sent, wire.HubSent{Partition: "0", LastSequenceNumber: 2})
	var got []wire.HubEvent
	for i, e := range f.hubPage("").Events {
		f.equal([]any{e.SequenceNumber, e.PartitionKey, e.EnqueuedAt}, []any{int64(i), "device-1", f.clock.Now().UTC()})
		got = append(got, e.HubEvent)
	}
	f.equal(text(got), events)
	cut := f.hubPage("&bodyLimit=2").Events
	f.equal([]any{*cut[0].Body, cut[0].Truncated, cut[1].BodyBase64, cut[1].Truncated}, []any{"h", true, []byte{255, 0}, true})

	for _, want := range []string{"0", "1", "2", "3", "0"} {
		f.equal(f.emit("", "x").Partition, want)
	}
}

func TestAPartitionIsBrowsedFromEveryPosition(t *testing.T) {
	f := serveHub(t)
	f.equal(f.hubPage("&last=5").Next, int64(0))
	f.emit("0", "a", "b")
	f.clock.Advance(2 * time.Hour)
	f.emit("0", "c", "d", "e")
	d := f.hubPage("").Events[3].Offset
	for query, want := range map[string]string{
		"": "abcde", "&from=3": "de", "&from=5": "", "&from=99": "", "&limit=3": "abc", "&last=2": "de", "&last=0": "", "&last=99": "abcde",
		fmt.Sprint("&offset=", d): "de", fmt.Sprint("&offset=", d+1): "e", "&offset=0": "abcde", "&offset=99999": "",
		"&since=2030-01-01T02:00:00Z": "cde", "&since=2020-01-01T00:00:00Z": "abcde", "&since=2031-01-01T00:00:00Z": "",
	} {
		if got := f.hubBodies(query); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	first, rest := f.hubPage("&limit=3"), f.hubPage("&from=3")
	f.equal([]any{first.Next, first.More, rest.Next, rest.More}, []any{int64(3), true, int64(5), false})

	f.do("PATCH /eventhub?hub=telemetry", `{"retention":"1h"}`)
	f.equal(f.hubBodies("&from=0"), "cde")
	f.equal(must(f.api.plumbing.Reset(f.Context())), 3)
	f.equal(f.hubBodies(""), "")
	f.equal(f.emit("0", "f").FirstSequenceNumber, int64(5)) // so that clients' checkpoints stay good
}

func TestAPageOfLargeEventsIsShort(t *testing.T) {
	f := serveHub(t)
	for range 6 {
		f.emit("0", strings.Repeat("x", 1000<<10))
	}
	page := f.hubPage("&bodyLimit=0")
	f.equal([]any{len(page.Events), page.More}, []any{5, true})
}

func TestBadRequestsAboutEventHubs(t *testing.T) {
	f := serveHub(t)
	const create, patch, send = "POST /eventhubs", "PATCH /eventhub?hub=telemetry", "POST /eventhub/events?hub=telemetry"
	const groups, browse = " /eventhub/groups?hub=telemetry", "GET /eventhub/events?hub=telemetry"
	for _, c := range []struct {
		status              int
		mention, line, body string
	}{
		{400, "no valid name", create, `{"name":"a/b"}`},
		{400, "1 to 1024", create, `{"name":"a","partitionCount":1025}`},
		{400, "partitionCount", create, `{"name":"a","partitionCount":0}`},
		{400, "90 days", create, `{"name":"a","retention":"91d"}`},
		{400, "two are named", create, `{"name":"a","consumerGroups":["g","G"]}`},
		{400, "must end", patch, `{"retention":"0s"}`},
		{400, "no duration", patch, `{"retention":"long"}`},
		{400, "cannot be changed", patch, `{"partitionCount":8}`},
		{400, `"hub" is missing`, "GET /eventhub", ""},
		{400, "limit", "GET /eventhubs?limit=-1", ""},
		{409, "billing", "POST" + groups, `{"name":"BILLING"}`},
		{409, "$Default", "POST" + groups, `{"name":"$default"}`},
		{400, "no valid name", "POST" + groups, `{"name":""}`},
		{400, "every event hub", "DELETE" + groups + "&group=$Default", ""},
		{404, "consumer group", "DELETE" + groups + "&group=none", ""},
		{400, "there are none", send, `{"events":[]}`},
		{400, "either", send, `{"partition":"0","partitionKey":"k","events":[{}]}`},
		{400, "use 0 to 3", send, `{"partition":"4","events":[{}]}`},
		{400, "event 2 of 2", send, `{"events":[{},{"body":"a","value":1}]}`},
		{400, "sessionId", send, `{"events":[{"sessionId":"s"}]}`},
		{413, "over the limit", send, `{"events":[{},{"body":"` + strings.Repeat("x", 1<<20) + `"}]}`},
		{400, `"partition" is missing`, browse, ""},
		{400, "use 0 to 3", browse + "&partition=01", ""},
		{400, "one start", browse + "&partition=0&from=1&last=1", ""},
	} {
		f.refused(c.status, c.mention, c.line, c.body)
	}
	list := ask[wire.EventHubList](f, "GET /eventhubs", "")
	f.equal([]int64{int64(list.Total), list.Hubs[0].Appended}, []int64{1, 0})
}
