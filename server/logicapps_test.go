package server

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/peeklock/peeklock/internal/wire"
)

func workflowsWith(t *testing.T, source string) string {
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{"gate/workflow.json": {Data: []byte(source)}}); err != nil {
		t.Fatal(err)
	}
	return dir
}

func answerOf[T any](o *observed, method, path, body string) (v T) {
	o.t.Helper()
	if err := json.Unmarshal([]byte(o.call("top-secret", http.StatusOK, method, "/-/api"+path, body)), &v); err != nil {
		o.t.Fatal(err)
	}
	return v
}

func TestAWorkflowIsCalledAndApprovedAcrossARestart(t *testing.T) {
	asked := make(chan struct{}, 2)
	approver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { asked <- struct{}{} }))
	defer approver.Close()
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer log.Close()
	config := Config{
		DataDir: t.TempDir(), Listen: []string{"127.0.0.1:0"}, RootKey: "top-secret", Queues: []Queue{{Name: "api/gate/triggers/in/invoke"}},
		Logger: slog.New(slog.NewJSONHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
		Workflows: workflowsWith(t, `{"triggers": {"in": {"type": "Request"}}, "actions": {
			"Ask": {"type": "HttpWebhook", "inputs": {"subscribe": {"method": "POST", "uri": "`+approver.URL+`"}}},
			"Say": {"type": "Response", "inputs": {"body": "@body('Ask')?['approver']"}, "runAfter": {"Ask": ["Succeeded"]}}}}`),
	}
	o := &observed{must(Start(t.Context(), config)), t, log.Name()}
	callback := must(url.Parse(answerOf[wire.Workflow](o, "GET", "/workflow?workflow=gate", "").Trigger.CallbackURL))
	invoke := func(o *observed) <-chan string {
		said := make(chan string, 1)
		go func() {
			defer close(said)
			r := must(http.NewRequestWithContext(t.Context(), "POST", "http://"+o.Addrs()[0].String()+callback.RequestURI(), nil))
			r.Close = true
			if response, err := new(http.Transport).RoundTrip(r); err == nil {
				defer response.Body.Close()
				body, _ := io.ReadAll(response.Body)
				said <- string(body)
			}
		}()
		<-asked
		return said
	}
	o.call("wrong", http.StatusUnauthorized, "GET", "/-/api/workflows", "")
	o.call("top-secret", http.StatusUnauthorized, "POST", callback.Path, "{}")
	o.call("top-secret", http.StatusCreated, "POST", callback.Path+"/messages", "the queue keeps its routes")
	o.call("top-secret", http.StatusOK, "GET", callback.Path+"?api-version=2021-05", "")
	said := invoke(o)
	runs := func() []wire.WorkflowRun {
		return answerOf[wire.WorkflowRunList](o, "GET", "/workflow/runs?workflow=gate", "").Runs
	}
	first := runs()[0].ID
	o.call("top-secret", http.StatusOK, "POST", "/-/api/workflow/run/decide?workflow=gate&run="+first, `{"decision": "approved"}`)
	if got := <-said; !strings.Contains(got, "RootManageSharedAccessKey") {
		t.Errorf("the approver is %q", got)
	}
	stop(t, o.Server)

	o.Server = must(Start(t.Context(), config))
	said = invoke(o) // with the same signature
	if text := o.call("top-secret", http.StatusOK, "GET", "/metrics", ""); !strings.Contains(text, `peeklock_workflow_runs_ended_total{status="Succeeded",workflow="gate"} 1`) {
		t.Errorf("the metrics lack the first run:\n%s", text)
	}
	stop(t, o.Server) // which does not wait for the response
	<-said
	if strings.Contains(string(must(os.ReadFile(o.log))), callback.Query().Get("sig")) {
		t.Error("the log has the signature")
	}
}

func TestABadWorkflowStopsTheStart(t *testing.T) {
	_, err := Start(t.Context(), Config{Memory: true, Listen: []string{"127.0.0.1:0"}, Workflows: workflowsWith(t, `{"triggers": {"in": {"type": "Telepathy"}}}`)})
	if err == nil || !strings.Contains(err.Error(), "Telepathy") {
		t.Errorf("got %v", err)
	}
}
