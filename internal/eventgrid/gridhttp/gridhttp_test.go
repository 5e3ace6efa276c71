package gridhttp

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	key, secondKey = "c2VjcmV0", "+/+/c2Vjb25k"
	withKey        = "aeg-sas-key: " + key
	asBatch        = "Content-Type: application/cloudevents-batch+json"
	asOne          = "Content-Type: application/cloudevents+json; charset=utf-8"

	toGrid, toPull = "POST /grid/api/events", "POST /topics/pull:publish"
	audit          = "POST /topics/pull/eventsubscriptions/audit:"

	gridEvent  = `{"id":"a","subject":"s","eventType":"Paid","eventTime":"2030-01-02T15:04:05Z"}`
	cloudEvent = `{"specversion":"1.0","id":"a","source":"/shop","type":"Paid"}`
)

// world is a front in a synctest bubble. Its topics are "grid" and "cloud", one
// for each schema, "system", and "pull" with the subscription "audit".
type world struct {
	*testing.T
	service *eventgrid.Service
	front   http.Handler
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w, log := &world{T: t}, slog.New(slog.DiscardHandler)
		ns, err := actors.Open(t.Context(), actors.Options{Logger: log})
		w.equal(err, nil)
		w.service, err = eventgrid.Open(eventgrid.Options{Namespace: ns, BaseURL: "http://host", Logger: log})
		w.equal(err, nil)
		t.Cleanup(func() {
			w.service.Close()
			w.equal(ns.Close(context.Background()), nil)
			pass(time.Second) // Proto.Actor's log throttle
		})
		for name, settings := range map[string]wire.GridTopicSettings{
			"grid":   {Key: key, SecondKey: secondKey},
			"cloud":  {Key: key, InputSchema: string(event.CloudEvents)},
			"pull":   {Key: key, Kind: eventgrid.Namespace},
			"system": {Kind: eventgrid.System},
		} {
			_, err := w.service.PutTopic(t.Context(), name, settings)
			w.equal(err, nil)
		}
		_, err = w.topic("pull").Subscribe(t.Context(), "audit", nil)
		w.equal(err, nil)
		w.front = New(Options{Service: w.service, Keys: auth.New(auth.Options{AnyBearer: true}), Logger: log})
		test(w)
	})
}

func now() time.Time { return clockx.Real().Now() }

func pass(d time.Duration) { _ = clockx.SleepUntil(context.Background(), clockx.Real(), now().Add(d)) }

func (w *world) equal(got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

func (w *world) topic(name string) *eventgrid.Topic {
	t, err := w.service.Topic(name)
	w.equal(err, nil)
	return t
}

func (w *world) wantPublished(topic string, want int) {
	w.Helper()
	described, err := w.topic(topic).Describe(w.Context())
	w.equal(err, nil)
	w.equal(int(described.Published), want)
}

// request takes a line such as "POST /grid/api/events", and headers as "Name: value".
func request(line, body string, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	return r
}

func (w *world) serve(r *http.Request) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	w.front.ServeHTTP(answer, r)
	return answer
}

// ok returns the body of a 200.
func (w *world) ok(line, body string, headers ...string) string {
	w.Helper()
	answer := w.serve(request(line, body, headers...))
	if answer.Code != http.StatusOK {
		w.Fatalf("%s %q: got %d %s", line, headers, answer.Code, answer.Body)
	}
	return answer.Body.String()
}

// refused wants a refusal that starts as in "400 BadRequest/InvalidSas: the credential".
func (w *world) refused(want string, r *http.Request) {
	w.Helper()
	answer := w.serve(r)
	var body struct{ Error errorBody }
	_ = json.Unmarshal(answer.Body.Bytes(), &body)
	got := fmt.Sprint(answer.Code, " ", body.Error.Code)
	for _, detail := range body.Error.Details {
		got += "/" + detail.Code
	}
	if got += ": " + body.Error.Message; !strings.HasPrefix(got, want) {
		w.Errorf("%s %s %v\ngot  %s\nwant %s", r.Method, r.URL, r.Header, got, want)
	}
}

func batch(event string, n int) string {
	return "[" + strings.Join(slices.Repeat([]string{event}, n), ",") + "]"
}

func sign(resource string, life time.Duration) string {
	text := "r=" + url.QueryEscape(resource) + "&e=" + url.QueryEscape(now().Add(life).Format(time.RFC3339))
	mac := hmac.New(sha256.New, []byte("secret"))
	mac.Write([]byte(text))
	return text + "&s=" + url.QueryEscape(base64.StdEncoding.EncodeToString(mac.Sum(nil)))
}

func TestMatchesLeavesServiceBusItsRoutes(t *testing.T) {
	for line, want := range map[string]bool{
		toGrid: true, "POST /Grid/API/Events/": true, "POST /api/events": true, toPull: true, audit + "renewLock": true, "GET /-/eventgrid/keys": true,
		"PUT /a/api/events": false, "GET /a/api/events": false, "POST /a/api/events/messages": false, "POST /-/api/events": false,
		"POST /topics/a/messages": false, "GET /-/api/eventgrid/topics": false,
	} {
		if got := Matches(request(line, "")); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
}

func TestAPublisherWithTheWrongURLIsToldTheRightOne(t *testing.T) {
	for line, want := range map[string]bool{
		"POST /": true, "POST /grid": true, "GET /grid/api/events": true,
		"GET /health": false, "POST /-/api/reset": false, "POST /api/flow/triggers/manual/invoke": false,
	} {
		r := request(line, "")
		r.Header.Set("aeg-sas-key", key)
		if Matches(r) != want {
			t.Errorf("%s: want %v", line, want)
		} else if answer := httptest.NewRecorder(); want {
			if New(Options{}).ServeHTTP(answer, r); answer.Code != http.StatusNotFound || !strings.Contains(answer.Body.String(), "POST to /TOPIC/api/events") {
				t.Errorf("%s: got %d %s", line, answer.Code, answer.Body)
			}
		}
		if r.Header.Set("Authorization", "Bearer any"); Matches(r) {
			t.Errorf("%s: with a credential of Service Bus, it is not ours", line)
		}
	}
}

func TestEachKindOfCredential(t *testing.T) {
	inWorld(t, func(w *world) {
		signature := sign("https://host/grid/api/events?apiVersion=2018-01-01", time.Hour)
		for _, header := range []string{
			withKey, "aeg-sas-key: " + secondKey, "Authorization: SharedAccessKey " + key,
			"aeg-sas-token: " + signature, "Authorization: SharedAccessSignature " + signature, "Authorization: Bearer any",
		} {
			w.equal(w.ok(toGrid+"?api-version=2018-01-01", batch(gridEvent, 1), header), "")
		}
		w.ok("POST /GRID/api/events/?aeg-sas-key="+secondKey, batch(gridEvent, 1))
		w.wantPublished("grid", 7)
	})
}

func TestBadCredentials(t *testing.T) {
	inWorld(t, func(w *world) {
		const stranger, malformed = "401 Unauthorized/Unauthorized: ", "400 BadRequest/InvalidSas: "
		for header, want := range map[string]string{
			"Accept: */*":           stranger + "the request has no credential",
			"aeg-sas-key: d3Jvbmc=": stranger + "the topic is unknown or the key is wrong",
			"aeg-sas-key: ":         malformed,
			"aeg-sas-token: junk":   malformed,
			"aeg-sas-token: " + sign("https://host/grid/api/events", -time.Second): stranger,
			"aeg-sas-token: " + sign("https://host/cloud/api/events", time.Hour):   stranger + "the signature is for another URL",
		} {
			w.refused(want, request(toGrid, batch(gridEvent, 1), header))
		}
		w.wantPublished("grid", 0)
		for _, line := range []string{
			"POST /missing/api/events", "POST /system/api/events", "POST /topics/grid:publish", toPull,
			audit + "receive", audit + "acknowledge", audit + "release", audit + "reject", audit + "renewLock", "POST /topics/pull/eventsubscriptions/missing:receive",
		} {
			w.refused(stranger+"the topic is unknown or the key is wrong", request(line, "", "aeg-sas-key: d3Jvbmc="))
		}
	})
}

func TestRefusalsNameTheCause(t *testing.T) {
	inWorld(t, func(w *world) {
		const missing, bad = "404 NotFound/ResourceNotFound: ", "400 BadRequest/InputJsonInvalid: "
		one := batch(gridEvent, 1)
		w.refused("400 UnsupportedApiVersion: ", request(toGrid+"?api-version=2024-06-01", one))
		w.refused("400 UnsupportedApiVersion: ", request(toPull+"?api-version=2018-01-01", one))
		for _, c := range []struct{ line, body, want string }{
			{"POST /api/events", one, missing + "the URL names no topic"},
			{"POST /missing/api/events", one, missing},
			{"POST /pull/api/events", one, missing + `"pull" is a namespace topic`},
			{"POST /topics/grid:publish", one, missing + `"grid" is a custom topic`},
			{"POST /system/api/events", one, "400 BadRequest: "},
			{toGrid, "", bad + "the body is not JSON"},
			{toGrid, "[]", bad + "the batch is empty"},
			{toGrid, "[" + gridEvent + `,{"id":"b"}]`, bad + `events[1]: "subject" is required`},
			{toGrid, batch(cloudEvent, 1), bad + `events[0]: "specversion" marks a CloudEvent`},
			{toGrid, strings.Replace(one, "{", `{"topic":"other",`, 1), `401 Unauthorized/Unauthorized: events[0]: "topic" names another`},
			{"POST /cloud/api/events", one, bad + "this topic's input schema is CloudEventSchemaV1_0"},
		} {
			w.refused(c.want, request(c.line, c.body, "Authorization: Bearer any"))
		}
		cut := request(toGrid, "", withKey)
		cut.Body = io.NopCloser(io.MultiReader(strings.NewReader(one), iotest.ErrReader(io.ErrUnexpectedEOF)))
		w.refused("400 BadRequest: the body did not arrive whole", cut)
		w.wantPublished("grid", 0)
	})
}

func TestLimits(t *testing.T) {
	inWorld(t, func(w *world) {
		const large = "413 RequestEntityTooLarge/PayloadTooLarge: "
		sized := func(size int) string {
			return `[{"data":"` + strings.Repeat("x", size-len(gridEvent)-len(`"data":"",`)) + `",` + gridEvent[1:] + "]"
		}
		padded := func(size int) string { return batch(gridEvent, 1) + strings.Repeat(" ", size-len(gridEvent)-2) }
		w.ok(toGrid, sized(event.MaxSize), withKey)
		w.refused(large+"events[0]: the event is too large", request(toGrid, sized(event.MaxSize+1), withKey))
		w.ok(toGrid, padded(event.MaxBody), withKey)
		w.refused(large+"the request is too large", request(toGrid, padded(event.MaxBody+1), withKey))
		w.ok(toGrid, batch(gridEvent, 5000), withKey)
		w.refused(large+"the batch is too large", request(toGrid, batch(gridEvent, 5001), withKey))
		w.wantPublished("grid", 5002)
		w.ok(toPull, batch(cloudEvent, 1000), withKey, asBatch)
		w.refused(large+"the batch is too large", request(toPull, batch(cloudEvent, 1001), withKey, asBatch))
		w.wantPublished("pull", 1000)
	})
}

func TestBodiesShareLimitedRoom(t *testing.T) {
	inWorld(t, func(w *world) {
		slow, sender := io.Pipe()
		for range bodyRoom/event.MaxBody + 1 {
			r := request(toGrid, "", withKey)
			r.Body, r.ContentLength = slow, -1
			go w.serve(r)
		}
		pass(time.Second)
		chunked := request(toGrid, batch(gridEvent, 1), withKey)
		chunked.ContentLength = -1
		w.refused("503 ServiceUnavailable: other requests are sending 64 MiB", chunked)
		w.equal(sender.Close(), nil)
		w.equal(w.serve(chunked).Code, http.StatusOK)
	})
}

func TestCloudEventsInEachMode(t *testing.T) {
	inWorld(t, func(w *world) {
		binary := []string{withKey, "ce-specversion: 1.0", "ce-id: b", "ce-source: /caf%C3%A9", "ce-type: Paid"}
		const attributes = `{"id":"b","source":"/café","specversion":"1.0","type":"Paid","datacontenttype":`
		for _, c := range []struct {
			body, want string
			headers    []string
		}{
			{cloudEvent, cloudEvent, []string{withKey, asOne}},
			{batch(cloudEvent, 1), cloudEvent, []string{withKey, asBatch}},
			{`{ "n": 1.0, "s": "<b>" }`, attributes + `"application/json","data":{ "n": 1.0, "s": "<b>" }}`, append(slices.Clone(binary), "Content-Type: application/json")},
			{"\x00\xff", attributes + `"image/png","data_base64":"AP8="}`, append(slices.Clone(binary), "Content-Type: image/png")},
		} {
			w.equal(w.ok("POST /cloud/api/events", c.body, c.headers...), "")
			w.equal(w.ok(toPull, c.body, c.headers...), "{}\n")
			w.equal(string(w.receive("")[0].Event), c.want)
		}
		w.wantPublished("cloud", 4)
		w.refused(`400 BadRequest/InputJsonInvalid: "type" is required`, request(toPull, "", binary[:4]...))
	})
}

func TestPublicPagesNeedNoCredential(t *testing.T) {
	inWorld(t, func(w *world) {
		var discovery struct {
			Issuer string
			KeySet string `json:"jwks_uri"`
		}
		w.equal(json.Unmarshal([]byte(w.ok("GET /-/eventgrid/.well-known/openid-configuration", "")), &discovery), nil)
		w.equal(discovery.Issuer, "http://host/-/eventgrid")
		var set struct{ Keys []struct{ Kty, D string } }
		w.equal(json.Unmarshal([]byte(w.ok("GET "+discovery.KeySet, "")), &set), nil)
		w.equal(set.Keys, []struct{ Kty, D string }{{Kty: "RSA"}})

		w.refused("405 MethodNotAllowed: ", request("POST "+discovery.KeySet, ""))
		w.refused("405 MethodNotAllowed: ", request("HEAD "+eventgrid.ValidationPath, ""))
		w.refused("404 NotFound", request("GET "+eventgrid.ValidationPath+"?topic=pull&subscription=audit", ""))
	})
}

func TestTheStoresWordsAreNotForClients(t *testing.T) {
	f, cause := &front{Options: Options{Logger: slog.New(slog.DiscardHandler)}}, errors.New("/var/data is full")
	for kind, status := range map[error]int{broker.ErrOutcomeUnknown: 500, broker.ErrUnavailable: 503, io.EOF: 500} {
		if told := f.explain(errors.Join(kind, cause)); told.status != status || strings.Contains(told.message, "/var") {
			t.Errorf("%v: got %d %s", kind, told.status, told.message)
		}
	}
}
