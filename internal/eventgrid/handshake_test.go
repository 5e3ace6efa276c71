package eventgrid_test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
)

const asCloudEvents = `, "eventDeliverySchema": "CloudEventSchemaV1_0"`

func callbackOf(r *http.Request) url.Values {
	callback := r.Header.Get("WebHook-Request-Callback")
	if r.Method != http.MethodOptions {
		callback = validationOf(r).ValidationURL
	}
	return must(url.Parse(callback)).Query()
}

func TestAFailedHandshakeChangesNothing(t *testing.T) {
	for want, test := range map[string]struct {
		properties string
		answer     http.HandlerFunc
	}{
		"answered 202": {hook("", ""), func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusAccepted)
			_, _ = io.WriteString(w, `{"validationResponse": "`+validationOf(r).ValidationCode+`"}`)
		}},
		"without the right code": {hook("", ""), func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"validationResponse": "a guess"}`)
		}},
		"OPTIONS with 404": {hook("", asCloudEvents), http.NotFound},
		"OPTIONS with 200": {hook("", asCloudEvents), func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("WebHook-Allowed-Origin", "other.test") }},
		"within 30s":       {hook("", ""), func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }},
		"did not resolve":  {strings.Replace(hook("", ""), "http://localhost", "https://nowhere.test", 1), nil},
		"never called":     {strings.Replace(hook("", ""), "http://localhost", "https://metadata.test", 1), nil},
	} {
		t.Run(want, func(t *testing.T) {
			withTopic(t, func(w *world) {
				w.subscribe(entity("ServiceBusQueue", "before", ""))
				w.shakeWith(test.answer)
				err := errorOf(w.orders().Subscribe(w.ctx, "sub", []byte(test.properties)))
				w.wantWords(err, "validation handshake", want)
				w.wantWords(w.sub().Properties(), "before")
				w.want(strings.Contains(err.Error(), "secret") || strings.Contains(strings.Join(w.dialled, " "), "169"), false)
			})
		})
	}
}

func TestAVisitToTheURLValidates(t *testing.T) {
	for _, schema := range []string{"", asCloudEvents} {
		withTopic(t, func(w *world) {
			callbacks := make(chan url.Values, 1)
			w.shakeWith(func(_ http.ResponseWriter, r *http.Request) { callbacks <- callbackOf(r) })
			w.subscribe(hook("", schema))
			callback := <-callbacks
			w.publish("a")
			w.restart()
			pass(9 * time.Minute)
			w.want(w.figures().State, "AwaitingManualAction")
			w.wantWords(w.Confirm(w.ctx, url.Values{"topic": {"orders"}, "subscription": {"sub"}, "code": {"a guess"}}), "unknown")
			w.want(len(w.taken()), 0)

			check(w.Confirm(w.ctx, callback))
			w.want(len(w.taken()), 1)
			w.restart()
			w.want(w.figures().State, "Succeeded")

			w.subscribe(hook("", schema))
			pass(10 * time.Minute)
			w.wantWords(w.Confirm(w.ctx, <-callbacks), "over 10 minutes old")
			w.publish("b")
			w.want([]any{w.figures().State, w.figures().Pending}, "[Failed 0]")
		})
	}
}

func TestAWebhookMayVisitBeforeItAnswers(t *testing.T) {
	withTopic(t, func(w *world) {
		w.shakeWith(func(_ http.ResponseWriter, r *http.Request) { check(w.Confirm(w.ctx, callbackOf(r))) })
		w.subscribe(hook("", ""))
		w.want(w.figures().State, "Succeeded")
	})
}

func TestADeclaredWebhookIsAskedUntilItIsUp(t *testing.T) {
	withTopic(t, func(w *world) {
		w.shakeWith(http.NotFound)
		check(w.orders().Declare(w.ctx, "sub", []byte(hook("", ""))))
		w.publish("a")
		w.restart()
		pass(time.Hour)
		w.want(w.figures().State, "Creating")
		w.wantWords(w.figures().Problem, "answered 404")
		w.wantCalls("")

		w.shakeWith(nil)
		pass(5 * time.Second)
		w.want([]any{len(w.taken()), w.figures().State, w.figures().Problem}, "[1 Succeeded ]")

		// Consent outlasts a change of filter, but not one of URL.
		w.shakeWith(http.NotFound)
		check(w.orders().Declare(w.ctx, "sub", []byte(hook("", `, "filter": {"subjectEndsWith": "b"}`))))
		w.want(w.figures().State, "Succeeded")
		check(w.orders().Declare(w.ctx, "sub", []byte(strings.Replace(hook("", ""), "/hook", "/other", 1))))
		w.want(w.figures().State, "Creating")
	})
}
