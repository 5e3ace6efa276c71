package server

import (
	"net/http"
	"strings"
	"testing"
)

func TestEventGridHasMetricsAndAResetEmptiesIt(t *testing.T) {
	o := &observed{Server: must(start(t, Config{Memory: true, Dev: true, Queues: []Queue{{Name: "inbox"}}})), t: t}
	expect := func(lines ...string) {
		t.Helper()
		text := o.call("", http.StatusOK, "GET", "/metrics", "")
		for _, line := range lines {
			if !strings.Contains(text, "\npeeklock_eventgrid_"+line+"\n") {
				t.Errorf("the metrics lack %s", line)
			}
		}
	}
	const topic = "/-/api/eventgrid/topics/orders"
	subscribe := func(name, queue, more string) {
		o.call("", http.StatusOK, "PUT", topic+"/subscriptions/"+name, `{"properties": {`+more+`
			"filter": {"includedEventTypes": ["Placed"]}, "destination": {"endpointType": "ServiceBusQueue", "properties": {"resourceId": "`+queue+`"}}}}`)
	}
	publish := func(kind string) {
		o.call("", http.StatusCreated, "POST", topic+"/events", `{"events": [{"id": "1", "subject": "s", "eventType": "`+kind+`", "eventTime": "2030-01-01T00:00:00Z"}]}`)
		o.call("", http.StatusOK, "POST", "/-/api/clock/advance", `{"by": "10s"}`)
	}
	o.call("", http.StatusOK, "POST", "/-/api/clock/freeze", "")
	o.call("", http.StatusOK, "PUT", topic, `{"key": "kept"}`)
	subscribe("good", "inbox", "")
	subscribe("slow", "missing", "")
	subscribe("lost", "missing", `"retryPolicy": {"maxDeliveryAttempts": 1},`)
	publish("Placed")
	publish("Other")
	expect(
		`published_events_total{topic="orders"} 2`, `unmatched_events_total{topic="orders"} 1`,
		`matched_events_total{subscription="good",topic="orders"} 1`, `subscription_problem{subscription="good",topic="orders"} 0`,
		`delivery_attempts_total{outcome="Forwarded",subscription="good",topic="orders"} 1`,
		`delivery_attempts_total{outcome="NotFound",subscription="slow",topic="orders"} 1`,
		`events{state="retrying",subscription="slow",topic="orders"} 1`, `events{state="dead",subscription="lost",topic="orders"} 1`,
		`oldest_event_age_seconds{subscription="slow",topic="orders"} 20`, `oldest_event_age_seconds{subscription="good",topic="orders"} 0`,
		`dead_lettered_events_total{reason="MaxDeliveryAttemptsExceeded",subscription="lost",topic="orders"} 1`,
	)

	o.call("", http.StatusOK, "POST", "/-/api/reset", "")
	expect(`events{state="retrying",subscription="slow",topic="orders"} 0`, `events{state="dead",subscription="lost",topic="orders"} 0`)
	if keys := o.call("", http.StatusOK, "GET", topic+"/keys", ""); !strings.Contains(keys, `"key":"kept"`) {
		t.Errorf("after a reset the keys are %s", keys)
	}
	publish("Placed")
	if inbox := o.call("", http.StatusOK, "GET", "/-/api/entity?path=inbox", ""); !strings.Contains(inbox, `"active":1,`) {
		t.Errorf("after a reset the queue has not the one new event: %s", inbox)
	}
}
