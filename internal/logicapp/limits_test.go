package logicapp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/wire"
)

func TestAnUnusedServiceKeepsNothing(t *testing.T) {
	store := newTape()
	openRig(t, store).start(flowOf("")).close()
	if r := openRig(t, store).start(""); r.Service != nil || len(depot.List(r.namespace, "")) > 0 {
		t.Error("a workflow with no file and no runs is still there")
	}
	var none *logicapp.Service // as Start has returned it
	check(none.Restart(t.Context()))
	none.Stop()
}

func TestWaitingRunsHoldNoGoroutineAndEndAfter90Days(t *testing.T) {
	const runs = 300
	r := start(t, `{"triggers": {"in": {"type": "Request", "splitOn": "@range(0, triggerBody())"}},
		"actions": {"W": {"type": "Wait", "inputs": {"until": {"timestamp": "2100-01-01T00:00:00Z"}}}}}`)
	before := runtime.NumGoroutine()
	r.fire("300")
	r.advance(time.Minute)
	same(t, "counts", r.workflow().Runs, wire.WorkflowCounts{Waiting: runs})
	if more := runtime.NumGoroutine() - before; more > runs/4 {
		t.Errorf("there are %d more goroutines", more)
	}
	r.advance(90 * 24 * time.Hour)
	same(t, "counts", r.workflow().Runs, wire.WorkflowCounts{TimedOut: runs})
}

func TestARunThatNeverRestsCanBeCancelled(t *testing.T) {
	loop := func(name, inner string) string {
		return `"` + name + `": {"type": "Until", "expression": "@equals(1, 2)", "limit": {"count": 5000}, "actions": {` + inner + `}}`
	}
	r := start(t, flowOf(loop("U", loop("V", `"A": {`+fine+`}`))))
	id := r.fire("")
	check(r.Cancel(t.Context(), "w", id, "ann"))
	same(t, "by", r.run(id).want("Cancelled").CancelledBy, "ann")
}

func TestWhatCannotBeDoneFailsItsAction(t *testing.T) {
	schema := filepath.Join(t.TempDir(), "schema.json")
	check(os.WriteFile(schema, []byte("{}"), 0o600))
	e := serve(t, nil)
	r := start(t, flowOf(`"Ref": {"type": "ParseJson", "inputs": {"content": {}, "schema": {"$ref": "@triggerBody()"}}},
		"Many": {"type": "Foreach", "foreach": "@union(range(0, 100000), createArray(-1))", "actions": {}},
		"Header": {`+e.post("/", `, "headers": {"X": "a\r\nY: b"}`)+`},
		"Big": {`+sendTo("out", "@{join(range(0, 100000), ',')}")+`}`))
	must(r.namespace.CreateQueue(t.Context(), "out", broker.QueueConfig{}))
	run := r.rest(r.fire(`"file://` + filepath.ToSlash(schema) + `"`)).want("Failed Ref=Failed Many=Failed Header=Failed Big=Failed")
	same(t, "a message that is too large", run.step("Big").Code, "RequestEntityTooLarge")
	same(t, "calls", len(e.bodies("/")), 0)
	same(t, "a body that is too large", r.call("POST", r.workflow().Trigger.CallbackURL, strings.Repeat(" ", 32<<20+1)).Code, 413)
}

func TestSecretAppSettingsAreHiddenAndASlowWorkflowHoldsUpNoOther(t *testing.T) {
	arrived := make(chan struct{}, 300)
	e := serve(t, func(_ http.ResponseWriter, r *http.Request, _ int) {
		if r.URL.Path == "/slow" {
			arrived <- struct{}{}
			<-r.Context().Done()
		}
	})
	dir := t.TempDir()
	check(os.CopyFS(dir, fstest.MapFS{
		"local.settings.json": {Data: []byte(`{"Values": {"ApiKey": "SECRET-1", "Address": "a?sig=SECRET-2", "Region": "visible", "QueueKey": "SECRET-3"}}`)},
		"parameters.json":     {Data: []byte(`{"p": {"type": "String", "value": "@appsetting('Address')"}}`)},
		"w/workflow.json":     {Data: []byte(flowOf(`"A": {` + e.post("/", `, "body": ["@appsetting('ApiKey')", "@parameters('p')", "@appsetting('Region')"]`) + `}`))},
		"slow/workflow.json":  {Data: []byte(`{"triggers": {"in": {"type": "Request", "splitOn": "@range(0, 300)"}}, "actions": {"A": {` + e.post("/slow", "") + `}}}`)},
		"queue/workflow.json": {Data: []byte(`{"triggers": {"in": {"type": "ServiceProvider", "inputs": {"parameters": {"queueName": "@appsetting('QueueKey')"},
			"serviceProviderConfiguration": {"connectionName": "bus", "operationId": "receiveQueueMessages", "serviceProviderId": "/serviceProviders/serviceBus"}}}}, "actions": {}}`)},
	}))
	project, r := definition.Load(dir), openRig(t, storage.NewMemory())
	check(project.Problems.Err())
	r.Service = must(logicapp.Start(t.Context(), logicapp.Options{Namespace: r.namespace, Workflows: project.Workflows, Connectors: r}))
	(<-r.triggers).Report(errors.New("there is no queue SECRET-3"))
	must(r.Fire(t.Context(), "slow", wire.WorkflowFiring{}))
	for range 256 {
		<-arrived
	}
	shown := string(must(json.Marshal([]any{r.rest(r.fire("")).want("Succeeded").WorkflowRun, must(r.Workflows(t.Context()))})))
	if strings.Contains(shown, "SECRET") || !strings.Contains(shown, "visible") {
		t.Errorf("too much or too little is shown: %s", shown)
	}
	same(t, "what was sent", e.bodies("/")[0], `["SECRET-1","a?sig=SECRET-2","visible"]`)
}

func TestACallAndAResponseAreAwaitedFor120Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := openRig(t, storage.NewMemory())
		r.network.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, far) }() // and never answers
			return near, nil
		}
		r.start(flowOf(`"A": {"type": "Http", "inputs": {"method": "GET", "uri": "http://127.0.0.1:1", "retryPolicy": {"type": "fixed", "count": 1, "interval": "PT1M"}}},
			"R": {"type": "Response", "inputs": {},` + after("A", "Failed") + `}`))
		began := clockx.Real().Now()
		waited := func() time.Duration { return clockx.Real().Now().Sub(began) }
		w := r.call("POST", r.workflow().Trigger.CallbackURL, "{}")
		same(t, "the answer", fmt.Sprint(w.Code, waited()), "504 2m0s")
		id := w.Header().Get("x-ms-workflow-run-id")
		same(t, "the first attempt", r.rest(id).want("Waiting").step("A").Retries[0].Error.Code, "RequestTimedOut")
		r.clock.Advance(time.Minute)
		check(clockx.SleepUntil(t.Context(), clockx.Real(), began.Add(239*time.Second)))
		r.run(id).want("Running")
		same(t, "the second", fmt.Sprint(r.rest(id).step("A").Code, " ", waited()), "RequestTimedOut 4m0s")
	})
}
