package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
)

func gridTopics(list string) string { return `{"Peeklock": {"EventGrid": {"Topics": [` + list + `]}}}` }

func gridSubscription(properties string) string {
	return gridTopics(`{"Name": "top", "Subscriptions": [{"Name": "sub", "Properties": {` + properties + `}}]}`)
}

const toQueue = `"destination": {"endpointType": "ServiceBusQueue", "properties": {"resourceId": "q"}}`

func toWebhook(url string) string {
	return `"destination": {"endpointType": "WebHook", "properties": {"endpointUrl": "` + url + `"}}`
}

func TestEventGridIsReadAppliedAndExported(t *testing.T) {
	one := gridTopics(`{"Name": "custom", "Key": "hush", "Subscriptions": [{"Name": "all", "Properties": {` + toQueue + `}}]},
		{"Name": "pull", "Subscriptions": ["plain", {"Name": "brief", "Properties": {"deliveryConfiguration": {"queue": {"eventTimeToLive": "01:00:00"}}}}]},
		{"Name": "system", "Kind": "System", "Subscriptions": {"Name": "wake", "Properties": {"destination":
			{"endpointType": "EventHub", "properties": {"resourceId": "/subscriptions/0/resourceGroups/g/providers/Microsoft.EventHub/namespaces/n/eventhubs/h"}}}}}`)
	another := gridTopics(`{"Name": "PULL", "Kind": "Namespace", "Subscriptions": ["Plain"]}, {"Name": "custom", "InputSchema": "cloudeventschemav1_0"}`)
	s := serve(t)
	s.roundTrip(9, one, another, queues(`"q"`), eventHubs(`"h"`))
	equal(t, "key", must(s.EventGrid.Topic("custom")).Settings().Key, "hush")
	omits(t, s.exported(), "hush")
	mentions(t, s.exported(), `"eventDeliverySchema": "CloudEventSchemaV1_0"`, `"eventTimeToLive": "PT1H"`)
}

func TestSubscriptionPropertiesMayBeWrittenLoosely(t *testing.T) {
	read := func(properties string) string {
		return string(clean(t, gridSubscription(properties), queues(`"q"`)).GridTopics[0].Subscriptions[0].Properties)
	}
	tight := read(toQueue + `, "retryPolicy": {"maxDeliveryAttempts": 3, "schedule": ["PT1M30S"]}, "filter": {"includedEventTypes": ["Paid"], "subjectEndsWith": " x",
		"isSubjectCaseSensitive": true, "advancedFilters": [{"operatorType": "NumberIn", "key": "data.n", "values": [9007199254740993]}]}`)
	equal(t, "loose", read(`"Destination": {"endpoint_type": "servicebusqueue ", "Properties": {"ResourceId": " q"}}, "_comment": "x", "labels": null,
		"retry_policy": {"MaxDeliveryAttempts": "3", "schedule": "00:01:30",}, "Filter": {"IncludedEventTypes": "Paid ", "subjectEndsWith": " x",
		"isSubjectCaseSensitive": "True", "advancedFilters": {"operatorType": "NumberIn", "key": "data.n", "values": "9007199254740993"}}`), tight)
	mentions(t, tight, `[9007199254740993]`, `" x"`)
	for _, moment := range []string{"2031-03-04T05:06:07Z", "2031-03-04 05:06:07", "2031-03-04T10:36:07+0530", "2031-03-04 00:06:07.000-05:00"} {
		mentions(t, read(toQueue+`, "expirationTimeUtc": "`+moment+`"`), `"2031-03-04T05:06:07Z"`)
	}
	mentions(t, read(toQueue+`, "filter": {"advancedFilters": [{"operatorType": "StringIn", "key": "id", "values": ["7"]},
		{"operatorType": "BoolEquals", "key": "data.b", "value": "True"}, {"operatorType": "NumberInRange", "key": "data.n", "values": [["-0.125", "2.5"]]}]}`),
		`["7"]`, `"value":true`, `[[-0.125,2.5]]`)
}

func TestASubscriptionThatCouldDeliverNothingGetsAWarning(t *testing.T) {
	sessions := queues(`"other", {"Name": "q", "Properties": {"RequiresSession": true}}`)
	wantProblem(t, true, `"q" has sessions, so every event is dead-lettered`, gridSubscription(toQueue), sessions)
	clean(t, sessions, gridSubscription(strings.Replace(toQueue, `"q"`,
		`"q", "deliveryAttributeMappings": [{"name": "SessionId", "type": "Dynamic", "properties": {"sourceField": "subject"}}]`, 1)))

	filtered := func(key string) string {
		return gridSubscription(toQueue + `, "filter": {"advancedFilters": [{"operatorType": "IsNotNull", "key": "id"},` + "\n" + `{"operatorType": "IsNotNull", "key": "` + key + `"}]}`)
	}
	wantProblem(t, true, `a.json:2: Event Grid topic "top", subscription "sub": key: no event of EventGridSchema has the field "total": for one in its data, write "data.total"`,
		filtered("total"), queues(`"q"`))
	clean(t, filtered("total"), queues(`"q"`), gridTopics(`{"Name": "top", "InputSchema": "CloudEventSchemaV1_0"}`))
	sample := event.New(event.Fields{ID: "1", Subject: "s", Type: "t", Time: "2030-01-01T00:00:00Z"})
	var fields map[string]any
	must(0, json.Unmarshal(sample.JSON(), &fields))
	for _, key := range append(slices.Collect(maps.Keys(fields)), "Data.total", "source", "type") {
		clean(t, filtered(key), queues(`"q"`))
	}
}

func TestADeadLetterFolderIsBesideItsFile(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "Config.json")
	must(0, os.WriteFile(file, []byte(gridSubscription(toQueue+`, "deadLetterDestination": {"endpointType": "Folder", "properties": {"path": "dead"}}`)), 0o600))
	mentions(t, string(Load(file).GridTopics[0].Subscriptions[0].Properties), string(must(json.Marshal(filepath.Join(dir, "dead")))))
}

func TestEventGridLosesNothingToAFile(t *testing.T) {
	s, q := serve(t), queues(`"q"`)
	s.apply("3 0 0", q, gridSubscription(toQueue), gridTopics(`{"Name": "top", "InputSchema": "CloudEventSchemaV1_0", "Key": "first"}`))
	mentions(t, s.apply("0 0 3", q, gridSubscription(toQueue)), "its stored InputSchema")
	s.apply("0 1 2", q, gridSubscription(toQueue+`, "filter": {"subjectBeginsWith": "a"}`))
	mentions(t, s.apply("0 1 0", gridTopics(`{"Name": "top", "Key": "second"}`)), `its stored subscription "sub"`)
	equal(t, "key", must(s.EventGrid.Topic("top")).Settings().Key, "second")

	errs := must(s.EventGrid.KeepInboxes(t.Context(), []eventgrid.Inbox{{Topic: "top", Name: "flow", Depot: "d", Lane: "l"}}))
	equal(t, "inbox", errs[0], nil)
	omits(t, s.exported()+s.apply("0 0 1", gridTopics(`"top"`)), "flow")

	s.refuses(`b.json:2: Event Grid topic "top": kind:`, queues(`"new"`), gridTopics(`{"Name": "top",`+"\n"+`"Kind": "Namespace"}`))
	s.refuses("eventDeliverySchema", q, gridSubscription(toQueue+`, "eventDeliverySchema": "EventGridSchema"`))
	s.refuses("--dev", queues(`"new"`), gridSubscription(toWebhook("http://app.invalid/")))
}

func TestAWebhookThatIsNotUpGetsItsEventsLater(t *testing.T) {
	var up atomic.Bool
	refused, delivered := make(chan struct{}, 100), make(chan string, 1)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var events []struct {
			ID   string
			Data struct{ ValidationCode string }
		}
		switch must(0, json.NewDecoder(r.Body).Decode(&events)); {
		case !up.Load():
			refused <- struct{}{}
			panic(http.ErrAbortHandler)
		case events[0].Data.ValidationCode != "":
			fmt.Fprintf(w, `{"validationResponse": %q}`, events[0].Data.ValidationCode)
		default:
			delivered <- events[0].ID
		}
	}))
	t.Cleanup(hook.Close)
	s, file := serve(t), gridSubscription(toWebhook(hook.URL+"/in?code=hush"))
	s.apply("2 0 0", file)
	<-refused
	early := event.New(event.Fields{ID: "early", Subject: "s", Type: "t", Time: "2030-01-01T00:00:00Z"})
	must(0, must(s.EventGrid.Topic("top")).Publish(t.Context(), []event.Event{early}))
	up.Store(true)
	equal(t, "delivered", <-delivered, "early")
	s.apply("0 0 2", file)
	omits(t, s.exported(), "hush")
	wantProblem(t, false, "endpointUrl: it is required", s.exported())
}

func TestProblemsOfEventGrid(t *testing.T) {
	const second = `a.json:2: Event Grid topic "top", subscription "sub": `
	many := func(n int, format string) string {
		var list strings.Builder
		for i := range n {
			fmt.Fprintf(&list, format, i)
		}
		return list.String()
	}
	for _, c := range [][2]string{
		{gridTopics(`"a.b"`), "use 3 to 50 letters"},
		{gridTopics(`{"Kind": "System"}`), "it has no name"},
		{gridTopics(`{"Name": "top",` + "\n" + `"InputSchema": "Avro"}`), `a.json:2: Event Grid topic "top": inputSchema:`},
		{gridTopics(`{"Name": "top", "Key": "hush hush"}`), "must fit in a header"},
		{gridTopics(`{"Name": "top", "Subscritions": ["sub"]}`), `did you mean "Subscriptions"?`},
		{gridTopics(`{"Name": "top", "Subscriptions": ["sub"]}`), "destination: it is required"},
		{gridTopics(`{"Name": "top", "Subscriptions": [{"Name": "sub", "Filter": {"subjectEndsWith": "a"}}]}`), `move it into "Properties"`},
		{gridTopics(`{"Name": "top", "Subscriptions": [{"Name": "sub", "Properties": "hush"}]}`), "an object"},
		{gridTopics(many(eventgrid.MaxTopics+1, `"top%d",`)), "over 1000 Event Grid topics"},
		{gridTopics(`{"Name": "top", "Kind": "namespace", "Subscriptions": [` + many(eventgrid.MaxSubscriptions+1, `"sub%d",`) + `]}`), "over 500 subscriptions"},
		{gridSubscription(toQueue + `, "filter": {` + "\n" + `"subjectBeginWith": "a"}`), second + `properties: "subjectBeginWith" is unknown`},
		{gridSubscription(toQueue + `, "retryPolicy": {` + "\n" + `"maxDeliveryAttempts": 31}`), second + "retryPolicy.maxDeliveryAttempts: 31 is out of range"},
		{gridSubscription(toQueue + `, "filter": {"advancedFilters": [{"operatorType": "IsNotNull", "key": "id"}, {"key": "id",` + "\n" + `"operatorType": "Like"}]}`), second + "filter: advancedFilters[1]"},
		{gridSubscription(toQueue + `, "filter": {` + "\n" + `"subjectEndsWith": 7}`), second},
		{gridSubscription(toQueue + `, "filter": {"advancedFilters": {"operatorType": "NumberLessThan", "key": "data.n", "value": "1.000"}}`), "must be a number"},
		{gridSubscription(toQueue + `, "expirationTimeUtc": "01/02/2031"`), "it is no time"},
		{gridSubscription(toQueue + `, "filter": {"includedEventTypes": "a,b"}`), "write a list"},
		{gridSubscription(toQueue + `, "filter": {"subjectEndsWith": "a"}, "Filter": {"subjectEndsWith": "b"}`), "with another value"},
		{gridSubscription("\n" + toWebhook("ftp://app.invalid/?code=hush")), second + "destination.properties.endpointUrl"},
		{`{"Peeklock": {"EventGrid": {"NamespaceTopics": ["top"]}}}`, `"Kind": "Namespace"`},
		{`{"Peeklock": {"EventGird": {"Topics": ["top"]}}}`, `did you mean "EventGrid"?`},
		{`{"UserConfig": {"EventGrid": {"Topics": ["top"]}}}`, `move it to "Peeklock"`},
	} {
		omits(t, fmt.Sprint(wantProblem(t, false, c[1], c[0], queues(`"q"`)).Problems), "hush")
	}
	wantProblem(t, false, "with another Key", gridTopics(`{"Name": "top", "Key": "a"}`), gridTopics(`{"Name": "top", "Key": "b"}`))
	wantProblem(t, false, "with other properties", queues(`"q"`), gridSubscription(toQueue), gridSubscription(toQueue+`, "labels": "x"`))
	wantProblem(t, true, `"q" is no declared queue`, gridSubscription(toQueue), topics(`"q"`))
	wantProblem(t, true, "its Key is empty", gridTopics(`{"Name": "top", "Key": ""}`))
}
