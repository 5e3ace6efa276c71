package consumers_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/consumers"
	"github.com/peeklock/peeklock/internal/eventgrid/signer"
)

func ExampleNewWebhook() {
	store := consumers.NewMemoryStore[int](consumers.MemoryStoreConfig{})
	handler := must(consumers.NewWebhook(store, func(_ context.Context, tx *consumers.MemoryTx[int], e consumers.Event) error {
		fmt.Printf("%s %s\n", e.Type, e.Data)
		tx.Set("uploads", tx.Get("uploads")+1)
		return nil
	}, consumers.WebhookConfig{InsecureSkipVerify: true})) // a real one sets KeySetURL, Issuer and Audience

	const event = `{"specversion": "1.0", "id": "1", "source": "/photos", "type": "Uploaded", "data": {"size": 7}}`
	for range 2 {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(event)))
		fmt.Println("status", reply.Code, "uploads", store.Get("uploads"))
	}
	// Output:
	// Uploaded {"size": 7}
	// status 200 uploads 1
	// status 200 uploads 1
}

const (
	gridURL  = "https://grid.test"
	audience = "api://hook"
)

var signingKeys = sync.OnceValue(func() [2]*rsa.PrivateKey {
	return [2]*rsa.PrivateKey{must(rsa.GenerateKey(rand.Reader, 2048)), must(rsa.GenerateKey(rand.Reader, 2048))}
})

func newSigner(key int) *signer.Signer {
	return signer.New(gridURL, func(string, []byte) ([]byte, error) { return x509.MarshalPKCS1PrivateKey(signingKeys()[key]), nil })
}

// hook is a webhook and the server's signer, with no network between them.
type hook struct {
	*testing.T
	handler http.Handler
	signer  *signer.Signer // nil if tokens are not verified
	down    bool
	fetches int
	effect  func(context.Context, consumers.Event) error
	effects []consumers.Event // those that succeeded
}

func (h *hook) RoundTrip(r *http.Request) (*http.Response, error) {
	if h.fetches++; h.down || r.URL.String() != gridURL+signer.KeySetPath {
		return nil, errBoom
	}
	reply := httptest.NewRecorder()
	check(json.NewEncoder(reply).Encode(must(h.signer.KeySet())))
	return reply.Result(), nil
}

func withHook(t *testing.T, verify bool, test func(*hook)) {
	synctest.Test(t, func(t *testing.T) {
		h := &hook{T: t, effect: func(context.Context, consumers.Event) error { return nil }}
		config := consumers.WebhookConfig{InsecureSkipVerify: true}
		if verify {
			h.signer = newSigner(0)
			config = consumers.WebhookConfig{
				KeySetURL: gridURL + signer.KeySetPath, Issuer: gridURL + signer.IssuerPath, Audience: audience,
				Role: "AzureEventGridSecureWebhookSubscriber", Client: &http.Client{Transport: h},
			}
		}
		config.OnError = quiet
		h.handler = must(consumers.NewWebhook(consumers.NewMemoryStore[int](consumers.MemoryStoreConfig{}),
			func(ctx context.Context, _ *consumers.MemoryTx[int], e consumers.Event) error {
				err := h.effect(ctx, e)
				if err == nil {
					h.effects = append(h.effects, e)
				}
				return err
			}, config))
		test(h)
	})
}

func (h *hook) serve(want int, r *http.Request, headers ...string) *httptest.ResponseRecorder {
	h.Helper()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	reply := httptest.NewRecorder()
	if h.handler.ServeHTTP(reply, r); reply.Code != want {
		h.Errorf("got %d %q, want %d", reply.Code, reply.Body, want)
	}
	return reply
}

func (h *hook) post(want int, body string, headers ...string) *httptest.ResponseRecorder {
	h.Helper()
	return h.serve(want, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), headers...)
}

func (h *hook) postAs(want int, s *signer.Signer) {
	h.Helper()
	h.post(want, batch("a"), "Authorization", "Bearer "+must(s.Token("tenant", audience)))
}

func (h *hook) wantEffects(want string) {
	h.Helper()
	got := ""
	for _, e := range h.effects {
		got += e.ID
	}
	if got != want {
		h.Errorf("effects: got %q, want %q", got, want)
	}
}

// batch has an event for each letter.
func batch(ids string) string {
	var events []string
	for _, id := range ids {
		events = append(events, fmt.Sprintf(`{"specversion":"1.0","id":"%c","source":"/s","type":"t"}`, id))
	}
	return "[" + strings.Join(events, ",") + "]"
}

func TestWebhookHandshakes(t *testing.T) {
	const validation = `[{"id":"v","topic":"/t","subject":"","eventType":"Microsoft.EventGrid.SubscriptionValidationEvent","data":{"validationCode":"c0de"}}]`
	withHook(t, true, func(h *hook) {
		token := "Bearer " + must(h.signer.Token("tenant", audience))
		reply := h.post(200, validation, "Authorization", token, "aeg-event-type", "SubscriptionValidation")
		if got := reply.Body.String(); got != `{"validationResponse":"c0de"}`+"\n" {
			h.Errorf("the validation got %s", got)
		}
		h.post(401, validation, "aeg-event-type", "SubscriptionValidation")
		h.post(400, "[]", "Authorization", token, "aeg-event-type", "SubscriptionValidation")
		h.post(200, batch("d"), "Authorization", token, "aeg-event-type", "SubscriptionDeletion")
		for status, bearer := range map[int]string{200: token, 401: ""} {
			reply = h.serve(status, httptest.NewRequest(http.MethodOptions, "/", nil), "Authorization", bearer, "WebHook-Request-Origin", "eventgrid.azure.net")
			if got := reply.Header().Get("WebHook-Allowed-Origin"); (got == "eventgrid.azure.net") != (status == 200) {
				h.Errorf("with %d, the allowed origin is %q", status, got)
			}
		}
		h.serve(405, httptest.NewRequest(http.MethodGet, "/", nil), "Authorization", token)
		h.wantEffects("")
		h.post(200, validation, "Authorization", token, "aeg-event-type", "Notification")
		h.wantEffects("v")
	})
}

func TestWebhookReadsBothSchemas(t *testing.T) {
	const (
		grid   = `{"id":"1","topic":"/ab","subject":"s","eventType":"t","eventTime":"2030-01-02T03:04:05Z","dataVersion":"2","data":{"n":1.50}}`
		binary = `{"specversion":"1.0","id":"b1","source":"/a","type":"t","data_base64":"AP8=","tenant":"x"}`
	)
	withHook(t, false, func(h *hook) {
		h.post(200, "["+grid+"]")
		h.post(200, " "+binary)
		h.post(200, "["+binary+`,{"specversion":"1.0","id":"1","source":"/ab","type":"the same, in the other schema"}]`)
		want := []consumers.Event{
			{ID: "1", Source: "/ab", Subject: "s", Type: "t", Time: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), DataVersion: "2", Data: []byte(`{"n":1.50}`), JSON: []byte(grid)},
			{ID: "b1", Source: "/a", Type: "t", Data: []byte{0, 255}, JSON: []byte(binary)},
		}
		if !reflect.DeepEqual(h.effects, want) {
			h.Errorf("got %+v\nwant %+v", h.effects, want)
		}
		h.post(200, `{"specversion":"1.0","id":"1","source":"/`+strings.Repeat("long", 500)+`","type":"t"}`)
		h.wantEffects("1b11")
	})
}

func TestWebhookRefusesBadBodies(t *testing.T) {
	withHook(t, false, func(h *hook) {
		for _, body := range []string{"", "{", "7", "null", "[null]", `{"id":"1"}`, `{"id":"1","topic":"/t","eventType":"t","data_base64":"?"}`, strings.Repeat("[", 20_000)} {
			h.post(400, body)
		}
		h.post(413, batch("a")+strings.Repeat(" ", 2<<20))
		h.post(413, batch(strings.Repeat("a", 5001)))
		h.serve(503, httptest.NewRequest(http.MethodPost, "/", iotest.ErrReader(io.ErrUnexpectedEOF)))
		h.wantEffects("")
	})
}

func TestWebhookStatusOfABatch(t *testing.T) {
	withHook(t, false, func(h *hook) {
		failures := map[string]error{"P": consumers.Permanent("Unpaid", errBoom), "E": errBoom, "R": consumers.RetryAfter(errBoom, 1500*time.Millisecond)}
		h.effect = func(_ context.Context, e consumers.Event) error {
			if e.ID == "!" {
				panic("boom")
			}
			return failures[e.ID]
		}
		h.post(500, batch("aPEb"))
		h.post(500, batch("EP"))
		h.wantEffects("ab")
		delete(failures, "E")
		if got := h.post(400, batch("aPEb")).Body.String(); got != "events[1]: Unpaid\n" {
			h.Errorf("the sender was told %q", got)
		}
		h.wantEffects("abE")
		if got := h.post(503, batch("PcRd")).Header().Get("Retry-After"); got != "2" {
			h.Errorf("Retry-After is %q, want 2", got)
		}
		h.post(500, batch("!e"))
		h.post(400, `[7,`+batch("f")[1:])
		h.wantEffects("abEcef")
	})
}

func TestWebhookDuplicateWaitsForTheFirst(t *testing.T) {
	for firstStatus, firstResult := range map[int]error{200: nil, 500: errBoom} {
		withHook(t, false, func(h *hook) {
			results := make(chan error, 2)
			h.effect = func(context.Context, consumers.Event) error { return <-results }
			var requests sync.WaitGroup
			for _, status := range []int{firstStatus, 200} {
				requests.Go(func() { h.post(status, batch("a")) })
				synctest.Wait()
			}
			brief, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			h.serve(503, httptest.NewRequestWithContext(brief, http.MethodPost, "/", strings.NewReader(batch("a"))))
			results <- firstResult
			results <- nil
			requests.Wait()
			h.wantEffects("a")
		})
	}
}

func TestWebhookRefusesBadTokens(t *testing.T) {
	withHook(t, true, func(h *hook) {
		id, now := must(h.signer.KeySet()).Keys[0].KeyID, clockx.Real().Now().Unix()
		sign := func(algorithm jose.SignatureAlgorithm, key any, claim string, value any) string {
			claims := map[string]any{"iss": gridURL + signer.IssuerPath, "aud": audience, "exp": now + 60, "roles": "AzureEventGridSecureWebhookSubscriber"}
			claims[claim] = value
			with := must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, new(jose.SignerOptions).WithHeader("kid", id)))
			return "Bearer " + must(jwt.Signed(with).Claims(claims).Serialize())
		}
		ours, other := signingKeys()[0], signingKeys()[1]
		good := sign(jose.RS256, ours, "sub", "")
		for _, token := range []string{
			"", "Bearer", "Bearer a.b.c", "Basic" + good[6:], good[:len(good)-4],
			"Bearer " + base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(good, ".")[1] + ".",
			sign(jose.RS256, other, "sub", ""), sign(jose.PS256, ours, "sub", ""), sign(jose.HS256, x509.MarshalPKCS1PublicKey(&ours.PublicKey), "sub", ""),
			sign(jose.RS256, ours, "iss", gridURL), sign(jose.RS256, ours, "aud", "api://other"), sign(jose.RS256, ours, "roles", []string{"Reader"}),
			sign(jose.RS256, ours, "exp", now-61), sign(jose.RS256, ours, "exp", nil), sign(jose.RS256, ours, "nbf", now+61),
		} {
			h.post(401, batch("x"), "Authorization", token)
		}
		h.post(200, batch("a"), "Authorization", good)
		if h.wantEffects("a"); h.fetches != 1 {
			h.Errorf("the keys were fetched %d times, want once", h.fetches)
		}
	})
}

func TestWebhookFollowsTheKeySet(t *testing.T) {
	withHook(t, true, func(h *hook) {
		first, second := h.signer, newSigner(1)
		h.down = true
		h.postAs(503, first)
		h.down = false
		h.postAs(200, first)
		h.postAs(401, second)
		for range 20 {
			h.postAs(503, second) // it may have been published since
			h.postAs(200, first)
		}
		if h.fetches != 3 {
			h.Errorf("the keys were fetched %d times, want 3", h.fetches)
		}
		h.signer = second
		pass(10 * time.Second)
		h.postAs(200, second)

		h.signer, h.down = first, true
		pass(10 * time.Minute)
		h.postAs(200, second)
		h.down = false
		h.postAs(401, second)
	})
}

func TestWebhookMustBeToldHowToVerify(t *testing.T) {
	store := consumers.NewMemoryStore[int](consumers.MemoryStoreConfig{})
	for field, configs := range map[string][]consumers.WebhookConfig{
		"KeySetURL":          {{}, {KeySetURL: "http://grid.test/keys", Issuer: "i", Audience: "a"}},
		"Issuer":             {{KeySetURL: gridURL, Audience: "a"}},
		"Audience":           {{KeySetURL: gridURL, Issuer: "i"}},
		"InsecureSkipVerify": {{InsecureSkipVerify: true, Audience: "a"}},
		"MaxBodyBytes":       {{InsecureSkipVerify: true, MaxBodyBytes: -1}},
	} {
		for _, config := range configs {
			_, err := consumers.NewWebhook(store, func(context.Context, *consumers.MemoryTx[int], consumers.Event) error { return nil }, config)
			wantField(t, err, field)
		}
	}
}

func TestTheLibraryLinksNoStoreOrServer(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(imports), "peeklock/actors") {
		t.Fatalf("go list: %v", err)
	}
	for _, heavy := range []string{"cockroachdb/pebble", "google.golang.org/grpc", "gocloud.dev"} {
		if strings.Contains(string(imports), heavy) {
			t.Errorf("consumers imports %s", heavy)
		}
	}
}

func TestWebhookKnowsTheMarksThatStoresHold(t *testing.T) {
	const mark = "event-ceb46cd0b1cd7081934274748fe51b1ab71a2745bf9e17af6b9bcc266b47a8de" // of source "/s" and id "a"
	store := consumers.NewMemoryStore[int](consumers.MemoryStoreConfig{})
	must(store.Once(ctx, mark, func(context.Context, *consumers.MemoryTx[int]) error { return nil }))
	h := &hook{T: t, handler: must(consumers.NewWebhook(store, func(context.Context, *consumers.MemoryTx[int], consumers.Event) error { return errBoom },
		consumers.WebhookConfig{InsecureSkipVerify: true, OnError: quiet}))}
	h.post(200, batch("a"))
	h.post(500, batch("b"))
}
