package auth_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/auth/oidctest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type claims = map[string]any

func startIssuer(t *testing.T) *oidctest.Issuer {
	issuer := oidctest.Start()
	t.Cleanup(issuer.Close)
	return issuer
}

func trusting(t *testing.T, url string, audiences ...string) *auth.Keyring {
	issuer, err := auth.NewIssuer(auth.IssuerConfig{URL: url, Audiences: audiences})
	if err != nil {
		t.Fatal(err)
	}
	return auth.New(auth.Options{Issuer: issuer})
}

// sign makes an owner's token that lasts until later, unless changes say otherwise.
func sign(issuer *oidctest.Issuer, changes ...any) string {
	all := claims{"exp": later.Unix(), "roles": []string{"Azure Service Bus Data Owner"}}
	for i := 0; i < len(changes); i += 2 {
		all[changes[i].(string)] = changes[i+1]
	}
	return "Bearer " + issuer.Sign(all)
}

// wantVerdict takes "" for success.
func wantVerdict(t *testing.T, ring *auth.Keyring, header string, at time.Time, want string) {
	t.Helper()
	grant, err := ring.VerifyFor(t.Context(), header, "", at)
	if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "eyJ") || grant != auth.Grant{}) {
		t.Errorf("got %v, %v; want %q", grant, err, want)
	}
}

func TestBearerTokensAreVerified(t *testing.T) {
	issuer, other := startIssuer(t), startIssuer(t)
	ring := trusting(t, issuer.URL+"/")
	parts := strings.Split(sign(issuer), ".")
	altered := parts[0] + "." + strings.Split(sign(issuer, "sub", "x"), ".")[1] + "." + parts[2]
	withAlgorithm := func(name string) string {
		return "Bearer " + base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"`+name+`"}`)) + "." + parts[1] + "." + parts[2]
	}
	for header, want := range map[string]string{
		sign(issuer): "",
		sign(issuer, "aud", []string{"x", oidctest.Audience + "/"}): "",
		sign(issuer, "roles", "send"):                               "",
		sign(issuer, "nbf", now.Add(time.Minute).Unix()):            "",
		sign(issuer, "nbf", now.Add(6*time.Minute).Unix()):          "not valid yet",
		sign(issuer, "exp", now.Unix()):                             "expired at",
		sign(issuer, "exp", nil):                                    "never expires",
		sign(issuer, "aud", "https://management.azure.com"):         "another audience",
		sign(issuer, "roles", []string{"Reader", "Send:"}):          "no role",
		sign(issuer, "roles", nil):                                  "no role",
		sign(issuer, "roles", 7):                                    "malformed",
		sign(issuer, "pad", strings.Repeat("x", 16<<10)):            "over the limit",
		sign(other):                    "another issuer",
		sign(other, "iss", issuer.URL): "not signed",
		altered:                        "not signed",
		withAlgorithm("none"):          "malformed",
		withAlgorithm("HS256"):         "malformed",
		"Bearer":                       "empty",
	} {
		wantVerdict(t, ring, header, now, want)
	}
	if other.Fetches() != 0 {
		t.Error("a token chose whom to ask")
	}
	own := trusting(t, issuer.URL, "api://bus")
	wantVerdict(t, own, sign(issuer, "aud", "api://bus"), now, "")
	wantVerdict(t, own, sign(issuer), now, "get one for api://bus")
}

func TestRolesAddUp(t *testing.T) {
	issuer := startIssuer(t)
	grant, err := trusting(t, issuer.URL).VerifyFor(t.Context(), sign(issuer, "roles", []string{"Azure Service Bus Data Receiver", "Azure Service Bus Data Sender:Orders"}), "", now)
	if err != nil || !grant.Expires.Equal(later) || !grant.Allows("orders", auth.Send|auth.Listen, now) || !grant.Allows("x", auth.Listen, now) ||
		grant.Allows("x", auth.Send, now) || grant.Allows("orders", auth.Manage, now) || grant.Allows("orders", auth.Send, later) {
		t.Fatalf("got %v, %v", grant, err)
	}
}

func TestKeysAreFetchedLateAndSeldomAndFollowRotation(t *testing.T) {
	issuer, forger := startIssuer(t), startIssuer(t)
	ring, old := trusting(t, issuer.URL), sign(issuer)
	wantFetches := func(n int) {
		t.Helper()
		if issuer.Fetches() != n {
			t.Fatalf("got %d fetches, want %d", issuer.Fetches(), n)
		}
	}
	wantFetches(0)
	for range 5 {
		wantVerdict(t, ring, old, now, "")
	}
	wantFetches(1)
	for range 10 {
		wantVerdict(t, ring, sign(forger, "iss", issuer.URL), now, "not signed")
	}
	wantFetches(3)

	issuer.Rotate()
	second := sign(issuer)
	wantVerdict(t, ring, second, now.Add(10*time.Second), "")
	wantVerdict(t, ring, old, now.Add(10*time.Second), "not signed")

	issuer.Rotate() // and nobody uses the new key
	wantVerdict(t, ring, second, now.Add(10*time.Minute), "")
	wantVerdict(t, ring, second, now.Add(11*time.Minute), "not signed")

	issuer.Close()
	wantVerdict(t, ring, sign(issuer), now.Add(30*time.Minute), "")
	wantVerdict(t, ring, second, now.Add(30*time.Minute), "could not be fetched")
}

// startDiscovery serves a discovery document of the test's own.
func startDiscovery(t *testing.T, document func(self string) string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, document("http://"+r.Host))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func discovery(issuer, keys string) string {
	return fmt.Sprintf(`{"issuer":%q,"jwks_uri":%q}`, issuer, keys)
}

func TestASlowIssuerHoldsUpOnlyUnknownKeys(t *testing.T) {
	issuer, forger := startIssuer(t), startIssuer(t)
	var slow atomic.Bool
	asked, answer, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	url := startDiscovery(t, func(self string) string {
		if slow.Load() {
			close(asked)
			<-answer
		}
		return discovery(self, issuer.URL+"/keys")
	})
	ring, good := trusting(t, url), sign(issuer, "iss", url)
	wantVerdict(t, ring, good, now, "")
	slow.Store(true)
	go func() {
		defer close(done)
		wantVerdict(t, ring, sign(forger, "iss", url), now, "not signed")
	}()
	<-asked
	wantVerdict(t, ring, good, now.Add(30*time.Minute), "")
	close(answer)
	<-done
}

func TestABadIssuerIsRefusedByName(t *testing.T) {
	for url, want := range map[string]string{"http://issuer.invalid": "must use https", "localhost": "must be a URL", "https://a:b@issuer.invalid": "must be a URL"} {
		if _, err := auth.NewIssuer(auth.IssuerConfig{URL: url}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", url, err)
		}
	}
	issuer := startIssuer(t)
	for want, document := range map[string]func(string) string{
		"calls itself":   func(string) string { return discovery(issuer.URL, issuer.URL+"/keys") },
		"must use https": func(self string) string { return discovery(self, "file:///keys") },
		"answered 404":   func(self string) string { return discovery(self, issuer.URL+"/missing") },
		"up to 1048576":  func(self string) string { return strings.Repeat(" ", 1<<20) + discovery(self, issuer.URL+"/keys") },
	} {
		url := startDiscovery(t, document)
		wantVerdict(t, trusting(t, url), sign(issuer, "iss", url), now, want)
	}
}

func check(ring *auth.Keyring, header, url, path string) error {
	r := httptest.NewRequest(http.MethodGet, url, nil)
	r.Header.Set("Authorization", header)
	_, err := ring.CheckRequest(r, path, auth.Manage, now)
	return err
}

func TestDurableTasksAudienceOpensOnlyTaskHubs(t *testing.T) {
	const call, hub = "/TaskHubSidecarService/Hello", "$taskhubs/default"
	issuer := startIssuer(t)
	ring, header := trusting(t, issuer.URL), sign(issuer, "aud", "https://durabletask.io")
	for _, good := range []string{header, sign(issuer, "aud", oidctest.Audience)} {
		if err := check(ring, good, call, hub); err != nil {
			t.Error(err)
		}
	}
	if check(ring, header, "/q", "q") == nil || check(ring, header, "/-/api/info", "") == nil {
		t.Error("it opens more than task hubs")
	}
	if check(trusting(t, issuer.URL, "api://bus"), header, call, hub) == nil {
		t.Error("it is taken beside the audience that the operator chose")
	}
}

func TestResourceManagersAudienceOpensOnlyItsRoutes(t *testing.T) {
	issuer := startIssuer(t)
	ring, header := trusting(t, issuer.URL), sign(issuer, "aud", "https://management.azure.com/")
	if err := check(ring, header, "/subscriptions/0/resourceGroups/g/providers/Microsoft.ServiceBus/namespaces/n/queues/q", "q"); err != nil {
		t.Error(err)
	}
	if check(ring, header, "/q", "q") == nil {
		t.Error("it opens the Atom API")
	}
}

func TestATokenForAURLOpensThatURL(t *testing.T) {
	ring := auth.New(auth.Options{Keys: []auth.Key{root}, EntityKeys: func(path string) (string, []auth.Key) {
		return map[string]string{"a/messages": "a/messages"}[path], nil
	}})
	for _, c := range []struct {
		audience, url, path string
		want                error
	}{
		{"/$resources/queues?api-version=2021-05", "/$Resources/Queues", "", nil},
		{"/%24namespaceinfo", "/$namespaceinfo", "", nil},
		{"/q/messages", "/q/messages/head", "q", nil},
		{"/q/messages/head", "/q/messages", "q", auth.ErrMissingRight},
		{"/$resources/queues", "/-/api/backup", "", auth.ErrMissingRight},
		{"/subscriptions", "/subscriptions/0/resourceGroups", "", auth.ErrMissingRight},
		{"/a/messages", "/a/messages", "a", auth.ErrMissingRight}, // it is another queue's
	} {
		if err := check(ring, auth.Sign(root, "https://host"+c.audience, later), c.url, c.path); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAnyBearerLeavesKeysInForce(t *testing.T) {
	ring := auth.New(auth.Options{Keys: []auth.Key{sender}, AnyBearer: true})
	for header, want := range map[string]bool{
		"Bearer x": true, "bearer eyJ": true, "x": true, "a fake token": true, "": false, auth.Sign(sender, "host", later): false, auth.Sign(root, "host", later): false,
		"Bearer " + auth.Sign(sender, "host", later): false, strings.ToLower(auth.Sign(sender, "host", later)): false,
	} {
		if err := check(ring, header, "/q", "q"); (err == nil) != want {
			t.Errorf("%q: got %v", header, err)
		}
	}
}

func TestSchemesAsSDKsWriteThem(t *testing.T) {
	issuer := startIssuer(t)
	for header, ring := range map[string]*auth.Keyring{
		"Bearer " + auth.Sign(root, "host", later):  ring,
		strings.TrimPrefix(sign(issuer), "Bearer "): trusting(t, issuer.URL),
	} {
		wantVerdict(t, ring, header, now, "")
		if err := check(ring, header, "/q", "q"); err != nil {
			t.Error(err)
		}
	}
}

func TestParseRights(t *testing.T) {
	if got, err := auth.ParseRights("send", "Listen", "Send"); got != auth.Send|auth.Listen || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := auth.ParseRights("Send", "Write"); err == nil || !strings.Contains(err.Error(), `"Write"`) {
		t.Errorf("got %v", err)
	}
}
