package api

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/internal/certs"
	"github.com/peeklock/peeklock/internal/listener"
)

func TestGuard(t *testing.T) {
	const here, elsewhere = "127.0.0.1:1", "192.0.2.1:1"
	const link = "Sec-Fetch-Site: cross-site\nSec-Fetch-Mode: navigate\nSec-Fetch-Dest: "
	var (
		secret = Guard{MayUsePlainText: listener.IsLoopback}
		local  = Guard{MayUsePlainText: listener.IsLoopback, IsOwnName: certs.Names{Hosts: []string{"bus.example"}}.Has}
		dev    = Guard{MayUsePlainText: listener.IsLoopback, IsOwnName: certs.Names{Private: true}.Has}
	)
	for name, tc := range map[string]struct {
		guard                 Guard
		peer, request, header string
		refusal               string // what it mentions
	}{
		"plain text from here":       {secret, here, "GET http://any.example/q", "", ""},
		"TLS from elsewhere":         {secret, elsewhere, "PUT https://any.example/q", "", ""},
		"plain text from elsewhere":  {secret, elsewhere, "PUT http://localhost/q", "", "--allow-plaintext"},
		"a forged forwarding header": {secret, elsewhere, "GET http://localhost/q", "X-Forwarded-For: 127.0.0.1", "--allow-plaintext"},
		"a plain WebSocket":          {secret, elsewhere, "GET http://localhost/$servicebus/websocket", "", "--allow-plaintext"},
		"a probe":                    {local, elsewhere, "GET http://any.example/health", "", ""},
		"the authority":              {local, elsewhere, "GET http://any.example/-/ca.pem", "", ""},
		"a queue named health":       {local, elsewhere, "GET http://localhost/health?api-version=2021-05", "", "--allow-plaintext"},
		"deleting health":            {local, elsewhere, "DELETE http://localhost/health", "", "--allow-plaintext"},

		"localhost":             {local, here, "GET http://LocalHost.:5300/q", "", ""},
		"an address":            {local, here, "GET http://[::1]:5300/q", "", ""},
		"the operator's name":   {local, here, "GET http://bus.example:5300/q", "", ""},
		"a rebound name":        {local, here, "GET http://rebound.example:5300/q", "", "--host"},
		"a look-alike":          {local, here, "GET http://localhost.rebound.example/q", "", "--host"},
		"a service":             {local, here, "GET http://servicebus-emulator:5300/q", "", "--host"},
		"a service in dev":      {dev, here, "GET http://servicebus-emulator:5300/q", "", ""},
		"Docker's host in dev":  {dev, here, "GET http://host.docker.internal:5300/q", "", ""},
		"a rebound name in dev": {dev, here, "GET https://rebound.example/q", "", "--host"},

		"our own origin":        {local, here, "GET http://localhost:5300/q", "Origin: https://localhost:5300", ""},
		"our own page":          {local, here, "POST http://localhost/q", "Sec-Fetch-Site: same-origin", ""},
		"the address bar":       {local, here, "GET http://localhost/q", "Sec-Fetch-Site: none", ""},
		"another site's socket": {dev, here, "GET http://localhost/$servicebus/websocket", "Origin: https://site.example", "origin"},
		"another port":          {dev, here, "POST http://localhost:5300/q", "Origin: http://localhost:3000", "origin"},
		"a sandboxed page":      {dev, here, "POST http://localhost/q", "Origin: null", "origin"},
		"another site's image":  {dev, here, "GET http://localhost" + BackupPath, "Sec-Fetch-Site: cross-site", "origin"},
		"a sibling site":        {secret, here, "POST http://localhost/q", "Sec-Fetch-Site: same-site", "origin"},

		"a link to the root":     {dev, here, "GET http://localhost/?from=wiki", link + "document", ""},
		"a link to the console":  {dev, here, "GET http://localhost/-/", link + "document", ""},
		"a link without a slash": {dev, here, "GET http://localhost/-", link + "document", ""},
		"a link to a backup":     {dev, here, "GET http://localhost" + BackupPath, link + "document", "origin"},
		"a link to management":   {dev, here, "GET http://localhost/?api-version=2021-05", link + "document", "origin"},
		"a link by another name": {dev, here, "GET http://rebound.example/-/", link + "document", "--host"},
		"a form":                 {dev, here, "POST http://localhost/-/", link + "document", "origin"},
		"a frame":                {dev, here, "GET http://localhost/-/", link + "iframe", "origin"},
	} {
		method, url, _ := strings.Cut(tc.request, " ")
		r, w := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
		r.RemoteAddr = tc.peer
		for line := range strings.Lines(tc.header) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			r.Header.Set(name, value)
		}
		passed := false
		tc.guard.Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { passed = true })).ServeHTTP(w, r)
		if passed != (tc.refusal == "") || !passed && (w.Code != http.StatusForbidden || !strings.Contains(w.Body.String(), tc.refusal)) {
			t.Errorf("%s: passed: %v, with %d %s", name, passed, w.Code, w.Body)
		}
	}
}
