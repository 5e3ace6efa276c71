package server

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
)

// observed is a server with a log in JSON, and a caller over HTTP.
type observed struct {
	*Server
	t   *testing.T
	log string // its file
}

func startObserved(t *testing.T) *observed {
	file := must(os.Create(filepath.Join(t.TempDir(), "log")))
	s := must(Start(t.Context(), Config{
		Memory: true, Listen: []string{"127.0.0.1:0"}, RootKey: "top-secret", Queues: []Queue{{Name: "orders"}},
		Logger: slog.New(slog.NewJSONHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}))
	t.Cleanup(func() {
		stop(t, s)
		file.Close()
	})
	return &observed{s, t, file.Name()}
}

func (o *observed) call(secret string, want int, method, path, body string) string {
	o.t.Helper()
	r := must(http.NewRequestWithContext(o.t.Context(), method, "http://"+o.Addrs()[0].String()+path, strings.NewReader(body)))
	r.Header.Set("Authorization", auth.Sign(auth.Key{Name: "RootManageSharedAccessKey", Secret: secret}, "sb://localhost/", clockx.Real().Now().Add(time.Hour)))
	r.Header.Set("Content-Type", "application/json")
	r.Close = true
	response, err := new(http.Transport).RoundTrip(r)
	if err != nil {
		o.t.Fatal(err)
	}
	defer response.Body.Close()
	text := string(must(io.ReadAll(response.Body)))
	if response.StatusCode/100 != want/100 {
		o.t.Fatalf("%s %s gave %d: %s", method, path, response.StatusCode, text)
	}
	return text
}

func TestMetricsNeedAKey(t *testing.T) {
	o := startObserved(t)
	o.call("a-wrong-secret", http.StatusUnauthorized, "GET", "/metrics", "")
	o.call("top-secret", http.StatusCreated, "POST", "/orders/messages", "a body")
	text := o.call("top-secret", http.StatusOK, "GET", "/metrics", "")
	if !strings.Contains(text, `peeklock_messages{entity="orders",kind="queue",state="active"} 1`) {
		t.Fatal(text)
	}
}

func TestEachChangeIsLoggedOnce(t *testing.T) {
	o := startObserved(t)
	const arm, version = "/subscriptions/s/resourceGroups/g/providers/Microsoft.ServiceBus/namespaces/n", "?api-version=2021-11-01"
	const audit = "/topics/events/subscriptions/audit"
	for _, step := range [][3]string{
		{"PUT", arm + "/topics/events" + version, "{}"},
		{"PUT", arm + audit + version, "{}"},
		{"PUT", arm + audit + version, `{"properties":{"maxDeliveryCount":3}}`},
		{"PUT", arm + audit + "/rules/big" + version, `{"properties":{"filterType":"SqlFilter","sqlFilter":{"sqlExpression":"a = 'secret'"}}}`},
		{"DELETE", "/events/Subscriptions/audit/Rules/big?api-version=2021-05", ""},
		{"POST", "/-/api/entities", `{"kind":"subscription","path":"events/Subscriptions/b"}`},
		{"PATCH", "/-/api/entity?path=events/Subscriptions/b", `{"maxDeliveryCount":3}`},
		{"POST", "/-/api/rules?path=events/Subscriptions/b", `{"name":"r","filter":{"expression":"a = 'secret'"}}`},
		{"PUT", "/-/api/rules?path=events/Subscriptions/b", `{"name":"r","filter":{"expression":"1=1"}}`},
		{"DELETE", "/-/api/rules?path=events/Subscriptions/b&name=r", ""},
		{"DELETE", "/-/api/entity?path=events/Subscriptions/b", ""},
		{"POST", "/orders/messages", "a secret body"},
		{"DELETE", "/orders?api-version=2021-05", ""},
	} {
		o.call("top-secret", http.StatusOK, step[0], step[1], step[2])
	}
	o.call("top-secret", http.StatusNotFound, "DELETE", "/orders?api-version=2021-05", "")
	o.call("a-wrong-secret", http.StatusUnauthorized, "DELETE", "/events?api-version=2021-05&sig=secret", "")
	stop(t, o.Server)

	log := string(must(os.ReadFile(o.log)))
	if strings.Contains(log, "secret") || strings.Contains(log, "sig=") {
		t.Errorf("the log holds a key, a token or content:\n%s", log)
	}
	var got []string
	for line := range strings.Lines(log) {
		var record map[string]any
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			t.Fatal(err)
		}
		text := fmt.Sprint(record["msg"])
		for _, key := range []string{"entity", "kind", "removed", "added", "status", "path", "by"} {
			if value, ok := record[key]; ok {
				text += fmt.Sprint(", ", value)
			}
		}
		got = append(got, text)
	}
	const by = ", RootManageSharedAccessKey from 127.0.0.1"
	want := []string{
		"an entity was created, orders, queue",
		"the server started",
		"an entity was created, events, topic" + by,
		"an entity was created, events/Subscriptions/audit, subscription" + by,
		"an entity was updated, events/Subscriptions/audit, subscription" + by,
		"rules were changed, events/Subscriptions/audit, [], [big]" + by,
		"rules were changed, events/Subscriptions/audit, [big], []" + by,
		"an entity was created, events/Subscriptions/b, subscription" + by,
		"an entity was updated, events/Subscriptions/b, subscription" + by,
		"rules were changed, events/Subscriptions/b, [], [r]" + by,
		"rules were changed, events/Subscriptions/b, [r], [r]" + by,
		"rules were changed, events/Subscriptions/b, [r], []" + by,
		"an entity was deleted, events/Subscriptions/b, subscription" + by,
		"an entity was deleted, orders, queue" + by,
		"an HTTP request was refused, 401, /events",
		"the server stopped",
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the log is:\n%s", strings.Join(got, "\n"))
	}
}
