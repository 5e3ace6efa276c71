package interop

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/messaging"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/eventgrid/azeventgrid"

	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/auth/oidctest"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/wire"
	"github.com/peeklock/peeklock/server"
	"github.com/peeklock/peeklock/server/servertest"
)

const (
	gridKey                 = "YSBrZXkgb2YgdGhpcnR5LXR3byBieXRlcywgb3Igc28="
	gridSchema, cloudSchema = "EventGridSchema", "CloudEventSchemaV1_0"
)

// grid is a server with an Event Grid topic, "orders", and its subscription "hook".
type grid struct {
	t    *testing.T
	addr string
	http *http.Client
}

// call makes a request of /-/api.
func (g *grid) call(method, path string, body any) ([]byte, error) {
	text, _ := json.Marshal(body)
	if body == nil {
		text = nil
	}
	r, _ := http.NewRequestWithContext(patient(g.t), method, "https://"+g.addr+"/-/api"+path, bytes.NewReader(text))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Authorization", auth.Sign(auth.Key{Name: connstr.RootKeyName, Secret: connstr.WellKnownKey}, "sb://"+g.addr, now().Add(time.Hour)))
	reply, err := g.http.Do(r)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if text, err = io.ReadAll(reply.Body); reply.StatusCode >= 300 {
		return nil, errors.New(reply.Status + ": " + string(text))
	}
	return text, err
}

// create subscribes a webhook that passes both handshakes, and answers deliveries as deliver says.
func (g *grid) create(schema string, deliver func(r *http.Request, body []byte) (status int)) {
	g.t.Helper()
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		var validation []struct {
			Data struct{ ValidationCode string }
		}
		switch {
		case err != nil: // the server was killed as it wrote
		case r.Method == http.MethodOptions:
			w.Header().Set("WebHook-Allowed-Origin", "*")
		case r.Header.Get("aeg-event-type") == "SubscriptionValidation" && json.Unmarshal(body, &validation) == nil:
			_ = json.NewEncoder(w).Encode(map[string]string{"validationResponse": validation[0].Data.ValidationCode})
		default:
			w.WriteHeader(deliver(r, body))
		}
	}))
	g.t.Cleanup(webhook.Close)
	g.putTopic(schema)
	check(g.t, g.subscribe("WebHook", map[string]any{"endpointUrl": webhook.URL}))
}

func (g *grid) putTopic(schema string) {
	g.t.Helper()
	_, err := g.call("PUT", "/eventgrid/topics/orders", wire.GridTopicSettings{Key: gridKey, InputSchema: schema})
	check(g.t, err)
}

func (g *grid) subscribe(endpointType string, endpoint map[string]any) error {
	destination := map[string]any{"endpointType": endpointType, "properties": endpoint}
	_, err := g.call("PUT", "/eventgrid/topics/orders/subscriptions/hook", map[string]any{"properties": map[string]any{"destination": destination}})
	return err
}

// show reads what is at a path below the subscription "hook".
func (g *grid) show(path string, into any) {
	g.t.Helper()
	text, err := g.call("GET", "/eventgrid/topics/orders/subscriptions/hook"+path, nil)
	check(g.t, err)
	check(g.t, json.Unmarshal(text, into))
}

// publish sends an event for each id, in the topic's schema.
func (g *grid) publish(schema string, ids ...string) {
	g.t.Helper()
	if schema == gridSchema {
		_, err := g.client(gridKey).PublishEvents(patient(g.t), gridEvents(ids...), nil)
		check(g.t, err)
		return
	}
	var events []messaging.CloudEvent
	for _, id := range ids {
		events = append(events, messaging.CloudEvent{SpecVersion: "1.0", ID: id, Source: "/shop", Type: "Paid", Data: map[string]int{"total": 12}})
	}
	_, err := g.client(gridKey).PublishCloudEvents(patient(g.t), events, nil)
	check(g.t, err)
}

func gridOf(t *testing.T, s *servertest.Server) *grid { return &grid{t, s.Addr, s.HTTPClient()} }

func await[T any](t *testing.T, c <-chan T) (got T) {
	t.Helper()
	select {
	case got = <-c:
	case <-patient(t).Done():
		t.Fatal("nothing was delivered")
	}
	return got
}

func (g *grid) endpoint() string { return "https://" + g.addr + "/orders/api/events" }

func (g *grid) options() *azeventgrid.ClientOptions {
	return &azeventgrid.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: g.http, Retry: policy.RetryOptions{MaxRetries: -1}}}
}

func (g *grid) client(key string) *azeventgrid.Client {
	client, err := azeventgrid.NewClientWithSharedKeyCredential(g.endpoint(), azcore.NewKeyCredential(key), g.options())
	check(g.t, err)
	return client
}

func gridEvents(ids ...string) (events []azeventgrid.Event) {
	for _, id := range ids {
		events = append(events, azeventgrid.Event{
			ID: new(id), Subject: new("/orders/7"), EventType: new("Paid"), EventTime: new(now()), DataVersion: new("1"), Data: map[string]int{"total": 12},
		})
	}
	return events
}

// startGrid also makes the test parallel. next returns the body of a delivery.
func startGrid(t *testing.T, schema, issuer string) (g *grid, next func() []byte) {
	t.Parallel()
	s := startGuarded(t, server.Config{OIDCIssuer: issuer})
	g = &grid{t, s.addr, s.web}
	t.Cleanup(s.web.CloseIdleConnections)
	bodies := make(chan []byte, 16)
	g.create(schema, func(_ *http.Request, body []byte) int {
		bodies <- body
		return http.StatusOK
	})
	return g, func() []byte { return await(t, bodies) }
}

func TestEventGridSchemaArrives(t *testing.T) {
	issuer := oidctest.Start()
	t.Cleanup(issuer.Close)
	g, next := startGrid(t, gridSchema, issuer.URL)
	token := issuer.Sign(map[string]any{"aud": "https://eventgrid.azure.net", "roles": "EventGrid Data Sender"})
	byToken, err := azeventgrid.NewClient(g.endpoint(), fixedToken(token), g.options())
	check(t, err)
	for id, client := range map[string]*azeventgrid.Client{"key": g.client(gridKey), "token": byToken} {
		sent := gridEvents(id)
		_, err := client.PublishEvents(patient(t), sent, nil)
		check(t, err)
		var got []azeventgrid.Event
		check(t, json.Unmarshal(next(), &got))
		equal(t, "id", *got[0].ID, id)
		equal(t, "time", got[0].EventTime.UnixNano(), sent[0].EventTime.UnixNano())
		equal(t, "data", got[0].Data, any(map[string]any{"total": 12.0}))
	}
}

func TestEventGridCloudEventsArrive(t *testing.T) {
	g, next := startGrid(t, cloudSchema, "")
	for want, data := range map[string]any{`{"total":12}`: map[string]int{"total": 12}, "\x00\xff": []byte{0, 255}} {
		sent, err := messaging.NewCloudEvent("/shop", "Paid", data, &messaging.CloudEventOptions{Extensions: map[string]any{"region": "eu"}})
		check(t, err)
		_, err = g.client(gridKey).PublishCloudEvents(patient(t), []messaging.CloudEvent{sent}, nil)
		check(t, err)
		var got messaging.CloudEvent
		check(t, json.Unmarshal(next(), &got))
		equal(t, "id", got.ID, sent.ID)
		equal(t, "extension", got.Extensions["region"], any("eu"))
		equal(t, "data", string(got.Data.([]byte)), want)
	}
}

func TestEventGridRefusals(t *testing.T) {
	g, next := startGrid(t, gridSchema, "")
	for key, want := range map[string]string{"d3Jvbmc=": "Unauthorized", gridKey: "BadRequest"} {
		_, err := g.client(key).PublishEvents(patient(t), gridEvents("a", " "), nil)
		if refusal, ok := errors.AsType[*azcore.ResponseError](err); !ok || refusal.ErrorCode != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	g.publish(gridSchema, "after")
	var got []azeventgrid.Event
	check(t, json.Unmarshal(next(), &got))
	equal(t, "the first to arrive", *got[0].ID, "after")
}

func TestEventGridRolesTellSendingFromReceiving(t *testing.T) {
	issuer := oidctest.Start()
	t.Cleanup(issuer.Close)
	g, _ := startGrid(t, cloudSchema, issuer.URL)
	_, err := g.call("PUT", "/eventgrid/topics/pull", wire.GridTopicSettings{Kind: "namespace"})
	check(t, err)
	_, err = g.call("PUT", "/eventgrid/topics/pull/subscriptions/audit", map[string]any{"properties": struct{}{}})
	check(t, err)
	for role, want := range map[string][]int{
		"EventGrid Data Sender": {200, 401}, "EventGrid Data Receiver": {401, 200},
		"EventGrid Data Contributor:pull": {200, 200}, "EventGrid Data Contributor:orders": {401, 401},
	} {
		var got []int
		for _, call := range [][2]string{
			{":publish", `{"specversion":"1.0","id":"a","source":"/shop","type":"Paid"}`},
			{"/eventsubscriptions/audit:acknowledge", `{"lockTokens":["t"]}`},
		} {
			r, _ := http.NewRequestWithContext(patient(t), "POST", "https://"+g.addr+"/topics/pull"+call[0], bytes.NewBufferString(call[1]))
			r.Header.Set("Content-Type", "application/cloudevents+json")
			r.Header.Set("Authorization", "Bearer "+issuer.Token(role))
			reply, err := g.http.Do(r)
			check(t, err)
			check(t, reply.Body.Close())
			got = append(got, reply.StatusCode)
		}
		equal(t, role, got, want)
	}
}
