package logicapp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/front"
	"github.com/peeklock/peeklock/internal/logicapp/plug"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
	"github.com/peeklock/peeklock/internal/outbound"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// rig is an engine with one workflow, named "w", on a clock that stands still.
type rig struct {
	*testing.T
	*logicapp.Service
	namespace *actors.Namespace
	clock     *clockx.Mock
	triggers  chan plug.Trigger
	network   outbound.Options
}

type unclosed struct{ storage.Store }

func (unclosed) Close() error { return nil }

func openRig(t *testing.T, store storage.Store) *rig {
	r := &rig{T: t, clock: clockx.NewMock(), triggers: make(chan plug.Trigger, 8)}
	r.namespace = must(actors.Open(t.Context(), actors.Options{Store: storage.NewHandle(unclosed{store}), Clock: r.clock, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(r.close)
	return r
}

// start takes a workflow.json, or "" for a file that has gone.
func (r *rig) start(source string) *rig {
	options := logicapp.Options{Namespace: r.namespace, Connectors: r, Outbound: r.network, BaseURL: "http://localhost", Logger: slog.New(slog.NewTextHandler(r.Output(), nil))}
	if source != "" {
		options.Workflows = append(options.Workflows, must(definition.Parse("w", []byte(source))))
	}
	r.Service = must(logicapp.Start(r.Context(), options))
	return r
}

func start(t *testing.T, source string) *rig { return openRig(t, storage.NewMemory()).start(source) }

func (r *rig) close() {
	if r.Service != nil {
		r.Stop()
	}
	check(r.namespace.Close(context.Background()))
}

// Operate stands in for the connectors: it sends a message to the queue that an action names.
func (r *rig) Operate(_ context.Context, call plug.Call) (plug.Result, error) {
	q, err := r.namespace.Queue(expr.Text(expr.Field(call.Inputs, "parameters", "entityName")))
	if err != nil {
		return plug.Result{}, &plug.Failure{Status: http.StatusNotFound, Code: "NotFound", Message: err.Error()}
	}
	body := expr.Text(expr.Field(call.Inputs, "parameters", "message", "contentData"))
	return plug.Result{Outputs: expr.NewObject("statusCode", 200), Sends: []plug.Send{{To: q, Messages: []broker.Message{{Body: []byte(body)}}}}}, nil
}

func (r *rig) Listen(ctx context.Context, trigger plug.Trigger) error {
	r.triggers <- trigger
	<-ctx.Done()
	return nil
}

func (*rig) Subscribe(context.Context, []plug.Trigger) error { return nil }

func (*rig) Problem(context.Context, plug.Trigger) error { return nil }

func (*rig) Ended(string) {}

const manual = `"triggers": {"manual": {"type": "Request", "kind": "Http"}}`

func flowOf(actions string) string { return `{` + manual + `, "actions": {` + actions + `}}` }

func after(name string, statuses ...string) string {
	return fmt.Sprintf(`"runAfter": {%q: %s}`, name, must(json.Marshal(append(statuses, "Succeeded")[:max(len(statuses), 1)])))
}

func sendTo(queue, content string) string {
	return `"type": "ServiceProvider", "inputs": {"parameters": {"entityName": "` + queue + `", "message": {"contentData": "` + content + `"}},
		"serviceProviderConfiguration": {"connectionName": "bus", "operationId": "sendMessage", "serviceProviderId": "/serviceProviders/serviceBus"}}`
}

func (r *rig) fire(body string) string {
	return must(r.Fire(r.Context(), "w", wire.WorkflowFiring{Body: body})).Runs[0]
}

func (r *rig) advance(d time.Duration) {
	check(actors.Plumbing{Namespace: r.namespace}.Advance(r.Context(), d, r.clock.Advance))
}

func (r *rig) depot() *depot.Depot { return must(depot.Find(r.namespace, "logicapp/w")) }

// rest waits until a run waits or has ended.
func (r *rig) rest(id string) run {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	for r.depot().Await(ctx, turn.RunKey(id), func(records *depot.Records) bool {
		var heading turn.Run
		return records.Load(turn.RunKey(id), &heading) && heading.Status != turn.Running
	}) != nil {
		check(ctx.Err())
	}
	return r.run(id)
}

func (r *rig) run(id string) run { return run{must(r.Service.Run("w", id, 1<<20)), r.T} }

func (r *rig) call(method, url, body string) *httptest.ResponseRecorder {
	w, request := httptest.NewRecorder(), httptest.NewRequestWithContext(r.Context(), method, url, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	front.Handler{Service: r.Service, Logger: slog.Default()}.ServeHTTP(w, request)
	return w
}

func (r *rig) workflow() wire.Workflow { return must(r.Workflow(r.Context(), "w")) }

type run struct {
	wire.WorkflowRun
	t *testing.T
}

func (r run) step(name string) *wire.WorkflowStep {
	for _, a := range r.Actions {
		if a.Name == name && a.Step != nil {
			return a.Step
		}
	}
	return &wire.WorkflowStep{}
}

// want takes the run's status, and then NAME=STATUS for some of its actions.
func (r run) want(statuses string) run {
	r.t.Helper()
	got := r.Status
	for _, pair := range strings.Fields(statuses)[1:] {
		name, _, _ := strings.Cut(pair, "=")
		got += " " + name + "=" + r.step(name).Status
	}
	if got != statuses {
		r.t.Fatalf("got %s, want %s\n%s", got, statuses, must(json.Marshal(r.WorkflowRun)))
	}
	return r
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// endpoint notes the bodies of its requests by path. Its handler is told how many there have been.
type endpoint struct {
	*httptest.Server
	mu    sync.Mutex
	calls map[string][]string
}

func serve(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, n int)) *endpoint {
	e := &endpoint{calls: map[string][]string{}}
	e.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		e.mu.Lock()
		e.calls[r.URL.Path] = append(e.calls[r.URL.Path], string(body))
		n := len(e.calls[r.URL.Path])
		e.mu.Unlock()
		if w.Header().Set("Content-Type", "application/json"); handle != nil {
			handle(w, r, n)
		}
	}))
	t.Cleanup(e.Close)
	return e
}

func (e *endpoint) bodies(path string) []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.calls[path]
}

func (e *endpoint) post(path, more string) string {
	return `"type": "Http", "inputs": {"method": "POST", "uri": "` + e.URL + path + `"` + more + `}`
}

func (e *endpoint) webhook() string {
	return `"type": "HttpWebhook", "inputs": {"subscribe": {"method": "POST", "uri": "` + e.URL + `/ask", "body": "@listCallbackUrl()"},
		"unsubscribe": {"method": "POST", "uri": "` + e.URL + `/done"}}`
}
