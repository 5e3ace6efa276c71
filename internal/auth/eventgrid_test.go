package auth_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/auth/oidctest"
)

func gridSignature(secret, resource, expiry string) string {
	signed := "r=" + url.QueryEscape(resource) + "&e=" + url.QueryEscape(expiry)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(signed))
	return signed + "&s=" + url.QueryEscape(base64.StdEncoding.EncodeToString(mac.Sum(nil)))
}

func TestEventGridKeysAndSignatures(t *testing.T) {
	const (
		events = "/orders/api/events"
		later  = "2030-01-02T15:04:05Z"
		// Made by the JavaScript SDK.
		vector = "r=http%3A%2F%2Flocalhost%2Fapi%2Fevents%3FapiVersion%3D2018-01-01&e=1%2F2%2F2030%203%3A04%3A05%20PM&s=PYmu4wdco0oTxXRQVmwijXGcWc6Zd9jjD4j%2BVHMjw1s%3D"
	)
	keys, now := []string{"c2VjcmV0", "not+base64!", ""}, time.Date(2030, 1, 2, 15, 4, 4, 0, time.UTC)
	sas := func(resource, expiry string) string { return gridSignature("secret", "https://host"+resource, expiry) }
	for _, c := range []struct{ url, header, value, want string }{
		{events, "aeg-sas-key", "c2VjcmV0", ""},
		{events + "?aeg-sas-key=not+base64!", "Authorization", "Bearer ignored", ""},
		{events, "Authorization", "SharedAccessKey c2VjcmV0", ""},
		{events, "aeg-sas-key", "c2VjcmV1", "the key is wrong"},
		{events, "aeg-sas-key", "", "malformed"},
		{events, "Authorization", "Basic c2VjcmV0", "no credential"},
		{events, "Authorization", "Bearer a", "takes no bearer tokens"},
		{"/api/events", "aeg-sas-token", vector, ""},
		{events, "aeg-sas-token", vector, "another URL"},
		{events, "Authorization", "SharedAccessSignature " + sas("", later), ""},
		{events, "aeg-sas-token", sas("/Orders/", "1/2/2030 3:4:5\u202fPM"), ""},
		{events, "aeg-sas-token", sas(events, "2030-01-02 15:04:05.123456+00:00"), ""},
		{events, "aeg-sas-token", sas(events, "2030-01-02 15:04:05"), ""},
		{events, "aeg-sas-token", sas(events, "2030-01-02 15:04:05+01:00"), "expired"},
		{events, "aeg-sas-token", sas(events, "1/2/2030 3:04:04 PM"), "expired"},
		{events, "aeg-sas-token", sas(events, "tomorrow"), "malformed"},
		{events, "aeg-sas-token", sas("/ord", later), "another URL"},
		{events, "aeg-sas-token", gridSignature("", "https://host", later), "the key is wrong"},
		{events, "aeg-sas-token", "r=a&e=" + later, "malformed"},
		{"/topics/a:publish", "aeg-sas-token", sas("/topics/a", later), ""},
		{"/topics/a:publish", "aeg-sas-token", sas("/topics/a/eventsubscriptions/s", later), "another URL"},
	} {
		r := httptest.NewRequest("POST", c.url, nil)
		r.Header.Set(c.header, c.value)
		err := auth.NewKeyring().CheckEventGrid(r, "orders", keys, auth.Send, now)
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) || errors.Is(err, auth.ErrUnreadable) != (c.want == "malformed") {
			t.Errorf("%s with %s %s: got %v, want %q", c.url, c.header, c.value, err, c.want)
		}
	}
}

func TestEventGridRolesAndAudiences(t *testing.T) {
	const grid = "https://eventgrid.azure.net"
	provider := oidctest.Start()
	defer provider.Close()
	for _, c := range []struct {
		chosen         []string
		audience, role string
		want           auth.Rights
	}{
		{nil, grid, "EventGrid Data Sender", auth.Send},
		{nil, grid + "/", "EventGrid Data Receiver:Orders", auth.Listen},
		{nil, grid, "EventGrid Data Contributor", auth.Send | auth.Listen},
		{nil, oidctest.Audience, "Manage", auth.Send | auth.Listen},
		{nil, grid, "EventGrid Data Sender:other", 0},
		{nil, grid, "EventGrid Data Sender:", 0},
		{nil, grid, "Send:orders", 0},
		{nil, grid, "Azure Service Bus Data Owner", 0},
		{nil, "https://other.test", "Manage", 0},
		{[]string{"api://ours"}, "api://ours", "Send", auth.Send},
		{[]string{"api://ours"}, grid, "Send", 0},
	} {
		issuer, err := auth.NewIssuer(auth.IssuerConfig{URL: provider.URL, Audiences: c.chosen})
		if err != nil {
			t.Fatal(err)
		}
		ring, now := auth.New(auth.Options{Issuer: issuer}), clockx.Real().Now()
		r := httptest.NewRequest("POST", "/orders/api/events", nil)
		r.Header.Set("Authorization", "Bearer "+provider.Sign(map[string]any{"aud": c.audience, "roles": c.role}))
		var got auth.Rights
		for _, right := range []auth.Rights{auth.Send, auth.Listen} {
			if ring.CheckEventGrid(r, "orders", nil, right, now) == nil {
				got |= right
			}
		}
		if got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
		if _, err := ring.CheckRequest(r, "orders", auth.Send, now); err == nil && c.audience == grid {
			t.Errorf("%+v opens a queue", c)
		}
	}
}
