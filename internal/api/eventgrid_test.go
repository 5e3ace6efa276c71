package api

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	ordersTopic = "/eventgrid/topics/orders"
	ordersHook  = ordersTopic + "/subscriptions/hook"
)

func serveGrid(t *testing.T) *fixture {
	f := serve(t, Options{})
	f.api.EventGrid = must(eventgrid.Open(eventgrid.Options{Namespace: f.api.Namespace, BaseURL: "http://localhost", Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(f.api.EventGrid.Close)
	return f
}

func gridBatch(ids ...string) string {
	events := make([]string, len(ids))
	for i, id := range ids {
		events[i] = fmt.Sprintf(`{"id": %q, "subject": "s", "eventType": "Placed", "eventTime": "2030-01-01T00:00:00Z", "data": 12345678901234567890}`, id)
	}
	return `{"events": [` + strings.Join(events, ",") + "]}"
}

// webhook consents, and takes every delivery.
func webhook(t *testing.T) (properties string) {
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var events []struct{ Data json.RawMessage }
		check(json.NewDecoder(r.Body).Decode(&events))
		if r.Header.Get("Aeg-Event-Type") == "SubscriptionValidation" {
			_, _ = io.WriteString(w, strings.Replace(string(events[0].Data), "validationCode", "validationResponse", 1))
		}
	}))
	t.Cleanup(hook.Close)
	return `{"properties": {"destination": {"endpointType": "WebHook", "properties": {"endpointUrl": "` + hook.URL + `/in?code=secret"}}}}`
}

func TestGridTopicsShowTheirKeysOnOneRoute(t *testing.T) {
	f := serveGrid(t)
	f.equal(ask[wire.GridTopicList](f, "GET /eventgrid/topics", "").Topics, []wire.GridTopic{})
	made := string(f.do("PUT "+ordersTopic, `{"key": "secret", "secondKey": "secret2"}`))
	f.do("PUT /eventgrid/topics/ORDERS", `{"secondKey": "secret3"}`)
	f.equal(ask[wire.GridKeys](f, "GET "+ordersTopic+"/keys", ""), wire.GridKeys{Endpoint: "http://example.com/orders/api/events", Key: "secret", SecondKey: "secret3"})
	hook := string(f.do("PUT "+ordersHook, webhook(t)))
	f.mentions(hook, `"Succeeded"`, `/in"`)
	f.mentions(f.log.String(), "topic=orders", "subscription=hook", "by=")
	if shown := made + hook + string(f.do("GET /eventgrid/topics", "")) + string(f.do("GET "+ordersHook, "")) + f.log.String(); strings.Contains(shown, "secret") {
		t.Errorf("a secret is in %s", shown)
	}

	f.do("PUT /eventgrid/topics/pulled", `{"kind": "namespace"}`)
	f.do("PUT /eventgrid/topics/pulled/subscriptions/all", `{}`)
	f.equal(ask[wire.GridKeys](f, "GET /eventgrid/topics/pulled/keys", "").Endpoint, "http://example.com")
	f.do("PUT /eventgrid/topics/bus", `{"kind": "system"}`)
	f.refused(http.StatusBadRequest, "no keys", "GET /eventgrid/topics/bus/keys", "")
	f.refused(http.StatusBadRequest, "system topic", "POST /eventgrid/topics/bus/events", gridBatch("a"))
	f.refused(http.StatusBadRequest, "cannot change", "PUT "+ordersTopic, `{"kind": "namespace"}`)
	f.refused(http.StatusBadRequest, "letters, digits", "PUT "+ordersTopic+"%2Fkeys", "{}")
	f.refused(http.StatusNotFound, "no such route", "GET /eventgrid/topics/", "")
	f.refused(http.StatusBadRequest, "destination", "PUT "+ordersHook, "{}")

	f.do("DELETE "+ordersHook, "")
	f.refused(http.StatusNotFound, "no subscription", "GET "+ordersHook+"/events", "")
	f.do("DELETE "+ordersTopic, "")
	f.refused(http.StatusNotFound, "orders", "GET "+ordersTopic, "")
}

func TestGridEventsArePublishedWholeOrNotAtAll(t *testing.T) {
	f := serveGrid(t)
	f.do("PUT "+ordersTopic, `{"kind": "namespace"}`)
	f.do("PUT "+ordersHook, "{}")
	cloud := func(data string) string {
		return `{"specversion": "1.0", "id": "a", "source": "/s", "type": "Placed", "data": ` + data + "}"
	}
	publish := "POST " + ordersTopic + "/events"
	f.refused(http.StatusBadRequest, "events[1]", publish, `{"events": [`+cloud("1")+`, {"id": "b"}]}`)
	f.refused(http.StatusBadRequest, "empty", publish, "{}")
	f.refused(http.StatusRequestEntityTooLarge, "too large", publish, `{"events": [`+cloud(text(strings.Repeat("x", 1100<<10)))+"]}")
	f.equal(ask[wire.GridCount](f, publish, `{"events": [`+cloud("12345678901234567890")+","+cloud(text(strings.Repeat("x", 1<<20)))+"]}").Events, 2)

	first := ask[wire.GridEvents](f, "GET "+ordersHook+"/events?limit=1", "")
	f.mentions(string(first.Events[0].Event), "12345678901234567890")
	rest := ask[wire.GridEvents](f, fmt.Sprint("GET ", ordersHook, "/events?from=", first.Next), "")
	f.equal([]int{len(first.Events), len(rest.Events), int(rest.Next)}, []int{1, 1, 0})
	f.refused(http.StatusBadRequest, "limit", "GET "+ordersHook+"/events?limit=251", "")
}
