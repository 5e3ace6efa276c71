package interop

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/consumers"
	"github.com/peeklock/peeklock/internal/wire"
	"github.com/peeklock/peeklock/server/servertest"
)

func TestEventGridSignsForTheLibrarysWebhook(t *testing.T) {
	for _, schema := range []string{gridSchema, cloudSchema} {
		t.Run(schema, func(t *testing.T) {
			t.Parallel()
			g := gridOf(t, servertest.Start(t))
			issuer := discover(g)
			store := consumers.NewMemoryStore[string](consumers.MemoryStoreConfig{})
			handler, err := consumers.NewWebhook(store, func(_ context.Context, tx *consumers.MemoryTx[string], e consumers.Event) error {
				tx.Set(e.ID, tx.Get(e.ID)+e.Type+string(e.Data))
				return nil
			}, consumers.WebhookConfig{
				KeySetURL: issuer.KeySet, Issuer: issuer.Name, Audience: "api://shop", Role: "AzureEventGridSecureWebhookSubscriber",
				Client: g.http, OnError: func(err error) { t.Log(err) },
			})
			check(t, err)
			webhook := httptest.NewServer(handler)
			t.Cleanup(webhook.Close)

			g.putTopic(schema)
			subscribe := func(audience string) error {
				return g.subscribe("WebHook", map[string]any{"endpointUrl": webhook.URL, "azureActiveDirectoryApplicationIdOrUri": audience})
			}
			for _, audience := range []string{"", "api://other"} {
				if err := subscribe(audience); err == nil || !strings.Contains(err.Error(), " 401") {
					t.Fatalf("the handshake for the audience %q gave %v, want the webhook's 401", audience, err)
				}
			}
			check(t, subscribe("api://shop"))

			g.publish(schema, "a", "b", "a")
			check(t, g.advance("PT1S")) // it returns once what is due has been tried
			var hook wire.GridSubscription
			g.show("", &hook)
			equal(t, "outcomes", hook.Outcomes, map[string]uint64{"Delivered": 3})
			equal(t, "effects", []string{store.Get("a"), store.Get("b")}, []string{`Paid{"total":12}`, `Paid{"total":12}`})
		})
	}
}

type gridIssuer struct {
	Name   string `json:"issuer"`
	KeySet string `json:"jwks_uri"`
}

func discover(g *grid) (issuer gridIssuer) {
	reply, err := g.http.Get("http://" + g.addr + "/-/eventgrid/.well-known/openid-configuration")
	check(g.t, err)
	defer reply.Body.Close()
	check(g.t, json.NewDecoder(reply.Body).Decode(&issuer))
	return issuer
}

func TestEventGridWebhookMayConsentByAVisit(t *testing.T) {
	for schema, method := range map[string]string{gridSchema: "GET", cloudSchema: "POST"} {
		t.Run(schema, func(t *testing.T) {
			t.Parallel()
			g := gridOf(t, servertest.Start(t))
			urls, kinds := make(chan string, 1), make(chan string, 2)
			webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				var validation []struct {
					Data struct{ ValidationURL string }
				}
				switch kind := r.Header.Get("aeg-event-type"); {
				case r.Method == http.MethodOptions:
					urls <- r.Header.Get("WebHook-Request-Callback")
				case kind == "SubscriptionValidation" && json.NewDecoder(r.Body).Decode(&validation) == nil:
					urls <- validation[0].Data.ValidationURL
				default:
					kinds <- kind
				}
			}))
			t.Cleanup(webhook.Close)
			g.putTopic(schema)
			check(t, g.subscribe("WebHook", map[string]any{"endpointUrl": webhook.URL}))

			url := await(t, urls)
			visit := func(url string) []any {
				r, _ := http.NewRequestWithContext(patient(t), method, url, nil)
				reply, err := g.http.Do(r)
				check(t, err)
				check(t, reply.Body.Close())
				var hook wire.GridSubscription
				g.show("", &hook)
				return []any{reply.StatusCode, hook.State}
			}
			equal(t, "a wrong code", visit(strings.Replace(url, "code=", "code=0", 1)), []any{404, "AwaitingManualAction"})
			equal(t, "the right code", visit(url), []any{200, "Succeeded"})
			g.publish(schema, "a")
			equal(t, "delivery", await(t, kinds), "Notification")
		})
	}
}
