package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/cluster/etcdtest"
	"github.com/peeklock/peeklock/internal/storage/postgres/pgtest"
	"github.com/peeklock/peeklock/internal/wire"
)

func clusterConfig(t *testing.T) Config {
	return Config{Store: pgtest.New(t).Database(t), Cluster: "etcd://" + etcdtest.Start(t).Address()}
}

func fileWith(t *testing.T, content string) []string {
	name := filepath.Join(t.TempDir(), "Config.json")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{name}
}

// startNodes starts them at the same moment, so that they race for all that is made once.
func startNodes(t *testing.T, count int, config Config) []*observed {
	nodes := make([]*observed, count)
	var all sync.WaitGroup
	for i := range nodes {
		all.Go(func() {
			s, err := start(t, config)
			if nodes[i] = (&observed{Server: s, t: t}); err != nil {
				t.Error(err)
			}
		})
	}
	if all.Wait(); t.Failed() {
		t.FailNow()
	}
	return nodes
}

// until repeats a request while the cluster is busy moving things, as an SDK does.
func (o *observed) until(method, path, body string, done func(status int, answer string) bool) {
	o.t.Helper()
	ctx, cancel := context.WithTimeout(o.t.Context(), settleTime)
	defer cancel()
	for last := ""; ; {
		r := must(http.NewRequestWithContext(ctx, method, "http://"+o.Addrs()[0].String()+path, strings.NewReader(body)))
		r.Close, r.Header = true, http.Header{"Content-Type": {"application/json"}, "Aeg-Sas-Key": {"c2VjcmV0"}}
		response, err := new(http.Transport).RoundTrip(r)
		if err != nil {
			o.t.Fatalf("%s %s: %v, after %s", method, path, err, last)
		}
		answer, _ := io.ReadAll(response.Body)
		if response.Body.Close(); done(response.StatusCode, string(answer)) {
			return
		}
		last = response.Status + " " + string(answer)
	}
}

func (o *observed) awaitSettled(nodes int) (c wire.Cluster) {
	o.t.Helper()
	o.until("GET", "/-/api/cluster", "", func(_ int, answer string) bool {
		c = wire.Cluster{}
		return json.Unmarshal([]byte(answer), &c) == nil && len(c.Nodes) == nodes && c.Services == (actors.Plumbing{Namespace: o.namespace}).ServicesHome() &&
			c.Entities["inbox"] == o.mesh.Place("inbox", c.Nodes)
	})
	return c
}

func TestEveryNodeServesTheServicesWhereverTheyRun(t *testing.T) {
	t.Parallel()
	config := clusterConfig(t)
	config.Dev, config.Queues = true, []Queue{{Name: "inbox"}}
	config.Workflows = workflowsWith(t, `{"triggers": {"in": {"type": "Request"}}, "actions": {"Say": {"type": "Response", "inputs": {"body": "hello"}}}}`)
	config.ConfigFiles = fileWith(t, `{"Peeklock": {"EventGrid": {"Topics": [{"Name": "orders", "Key": "c2VjcmV0", "Subscriptions": [
		{"Name": "all", "Properties": {"destination": {"endpointType": "ServiceBusQueue", "properties": {"resourceId": "inbox"}}}}]}]}}}`)
	nodes, published := startNodes(t, 3, config), 0
	for len(nodes) > 0 {
		var state wire.Cluster
		for _, o := range nodes {
			state = o.awaitSettled(len(nodes))
		}
		for _, o := range nodes {
			o.call("", http.StatusOK, "POST", "/-/api/eventgrid/topics/orders/events", `{"events": [{"id": "1", "subject": "s", "eventType": "t", "eventTime": "2030-01-01T00:00:00Z"}]}`)
			o.until("POST", "/orders/api/events", `[{"id": "2", "subject": "s", "eventType": "t", "eventTime": "2030-01-01T00:00:00Z"}]`, func(status int, _ string) bool { return status == http.StatusOK })
			published += 2
			if got := startOrchestration(t, o.Server); got != codes.OK {
				t.Errorf("starting an orchestration gave %v", got)
			}
			_, callback, _ := strings.Cut(answerOf[wire.Workflow](o, "GET", "/workflow?workflow=gate", "").Trigger.CallbackURL, "/api/")
			if said := o.call("", http.StatusOK, "POST", "/api/"+callback, "{}"); said != "hello" {
				t.Errorf("the workflow said %q", said)
			}
			o.until("GET", "/-/api/entity?path=inbox", "", func(_ int, answer string) bool {
				return strings.Contains(answer, fmt.Sprintf(`"active":%d,`, published))
			})
			text := o.call("", http.StatusOK, "GET", "/metrics", "")
			if strings.Contains(text, "peeklock_eventgrid_") != (o.Node() == state.Services) || strings.Contains(text, `entity="inbox"`) != (o.Node() == state.Entities["inbox"]) {
				t.Errorf("%s has not just its own metrics, in %+v", o.Node(), state)
			}
		}
		host := slices.IndexFunc(nodes, func(o *observed) bool { return o.Node() == state.Services })
		stop(t, nodes[host].Server)
		nodes = slices.Delete(nodes, host, host+1)
	}
}

func TestNodesShareKeysAndTakeTurnsToEdit(t *testing.T) {
	t.Parallel()
	config := clusterConfig(t)
	config.NodeListen, config.NodeAdvertise = "0.0.0.0:0", "127.0.0.1" // not on loopback only, so the key is generated
	nodes := startNodes(t, 2, config)
	key := nodes[0].access.root
	if isWellKnown(key) || key != nodes[1].access.root || string(must(nodes[0].CACertificate())) != string(must(nodes[1].CACertificate())) {
		t.Fatal("the nodes have not one generated root key and one authority")
	}
	var rivals sync.WaitGroup
	defer rivals.Wait()
	for _, elsewhere := range []string{config.Cluster + "/another", "etcd://" + etcdtest.Start(t).Address()} {
		rival := config
		rival.Cluster = elsewhere
		rivals.Go(func() {
			if _, err := start(t, rival); err == nil || !strings.Contains(err.Error(), "from another cluster") {
				t.Errorf("a node of %s got %v", elsewhere, err)
			}
		})
	}
	nodes[0].call(key.Secret, http.StatusCreated, "POST", "/-/api/eventhubs", `{"name": "log"}`)
	var all sync.WaitGroup
	for i := range 10 {
		all.Go(func() {
			manager := nodes[i%2].wiring.manager
			if err := insist(t.Context(), func() error { return manager.AddConsumerGroup(t.Context(), manager.Hubs()[0], fmt.Sprint("g", i)) }); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if groups := nodes[1].wiring.manager.Hubs()[0].ConsumerGroups; len(groups) != 11 {
		t.Errorf("edits were lost: %v", groups)
	}
	for _, control := range []string{"clock/advance", "reset", "faults"} {
		if why := nodes[1].call(key.Secret, http.StatusForbidden, "POST", "/-/api/"+control, "{}"); !strings.Contains(why, strings.ReplaceAll(control, "/", " ")+`\" cannot work across`) {
			t.Error(why)
		}
	}
}

func TestAStoreOrAClusterThatMakesNoSenseIsRefused(t *testing.T) {
	const database = "postgres://u:hunter2@127.0.0.1:1/db"
	for want, config := range map[string]Config{
		"choose one":       {Store: database, Memory: true},
		"add --store":      {Cluster: "etcd://127.0.0.1:1"},
		"add --cluster":    {Memory: true, NodeListen: "127.0.0.1:0"},
		"etcd://HOST:PORT": {Store: database, Cluster: "127.0.0.1:1"},
		"postgres://":      {Store: "mysql://u:hunter2@127.0.0.1:1/db"},
	} {
		if _, err := start(t, config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	o := &observed{Server: must(start(t, Config{Memory: true, Dev: true})), t: t}
	o.call("", http.StatusNotFound, "GET", "/-/api/cluster", "")
}
