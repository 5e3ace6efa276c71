package cli

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/wire"
)

// The answers are made up, since a cluster needs PostgreSQL and etcd. Package server tests the real ones.
func TestClusterShowsANodeThatHasALeaseButDoesNotAnswer(t *testing.T) {
	sh := start(t, false)
	sh.fails("cluster nodes").has("without --cluster")

	answers := map[string]any{
		"cluster": wire.Cluster{
			Self: "a:1", Nodes: []string{"a:1", "b:2"}, Services: "b:2",
			Entities: map[string]string{"carts": "a:1", "clicks": "b:2", "orders": "b:2", "spare": ""},
		},
		"entities":  wire.EntityList{Total: 2, Entities: []wire.Summary{{Path: "carts"}, {Path: "orders", Unavailable: true}}},
		"eventhubs": wire.EventHubList{Total: 1, Hubs: []wire.EventHub{{Name: "clicks", Unavailable: true}}},
	}
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = wire.Reply(w, http.StatusOK, answers[strings.TrimPrefix(r.URL.Path, "/-/api/")])
	}))
	defer node.Close()
	t.Setenv(client.Variable, connstr.Connection{Host: node.Listener.Addr().String(), KeyName: "a", Key: "b"}.String())

	out, remarks, err := sh.run("cluster nodes")
	if err != nil {
		t.Fatal(err)
	}
	printed{t, out}.has("a:1 (this node) 1 0 -", "b:2 2 2 Event Grid and workflows")
	printed{t, remarks}.has("Entities of b:2 do not answer a:1", "no node just now: 1").lacks("of a:1")
	sh.ok("cluster owners").has("clicks b:2 (unavailable)", "orders b:2 (unavailable)", "spare (moving)").lacks("a:1 (")
	sh.ok("cluster nodes --json").has(`{"address":"b:2","entities":2,"unavailable":2,"services":true,"self":false}`)
}
