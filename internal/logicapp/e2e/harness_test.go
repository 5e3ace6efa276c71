package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/wire"
)

var binary string

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "peeklock-logicapp-"))
	binary = filepath.Join(dir, "peeklock.exe")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if out, err := exec.Command("go", "build", fmt.Sprint("-race=", race), "-ldflags=-s", "-o", binary, "../../../cmd/peeklock").CombinedOutput(); err != nil {
		panic(string(out))
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		os.RemoveAll(dir)
		os.Exit(code)
	}))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// site is a folder in which the program runs, with its workflows under "app".
type site struct {
	*testing.T
	dir        string
	connection string // of the last server
	kill       func()
}

// newSite takes paths and contents in turn.
func newSite(t *testing.T, files ...string) *site {
	t.Parallel()
	s := &site{T: t, dir: t.TempDir()}
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(s.dir, file[0])
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		must(0, os.WriteFile(path, []byte(file[1]), 0o600))
	}
	return s
}

// command leaves out the developer's own settings, which could name a real server.
func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), binary, args...)
	cmd.Dir = s.dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PEEKLOCK_") })
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	if s.connection != "" && args[0] != "serve" {
		cmd.Env = append(cmd.Env, "PEEKLOCK_CONNECTION_STRING="+s.connection)
	}
	return cmd
}

func (s *site) run(args ...string) string {
	s.Helper()
	cmd := s.command(args...)
	cmd.Stderr = s.Output()
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("%q: %v", args, err)
	}
	return strings.TrimSpace(string(out))
}

// serve returns once the server is ready.
func (s *site) serve(args ...string) {
	s.Helper()
	cmd := s.command(append([]string{"serve", "--dev", "--listen", "127.0.0.1:0", "--workflows", "app"}, args...)...)
	cmd.Stderr = s.Output()
	out := must(cmd.StdoutPipe())
	must(0, cmd.Start())
	s.kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // fails only if it is gone already
		_ = cmd.Wait()
	})
	s.Cleanup(s.kill)
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if i := strings.Index(lines.Text(), "Endpoint=sb://"); i >= 0 {
			s.connection = lines.Text()[i:]
			return
		}
	}
	s.Fatal("the server ended before it was ready")
}

var port = regexp.MustCompile(`:\d+`)

func (s *site) request(method, url, body string) (status int, answer string) {
	r := must(http.NewRequestWithContext(s.Context(), method, url, strings.NewReader(body)))
	r.Header.Set("Content-Type", "application/json")
	r.Close = true
	response, err := new(http.Transport).RoundTrip(r)
	if err != nil {
		s.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (s *site) url(path string) string {
	return "http://127.0.0.1" + port.FindString(s.connection) + path
}

func api[T any](s *site, method, path, body string) (v T) {
	s.Helper()
	status, answer := s.request(method, s.url("/-/api"+path), body)
	if status/100 != 2 || answer != "" && json.Unmarshal([]byte(answer), &v) != nil {
		s.Fatalf("%s %s gave %d: %s", method, path, status, answer)
	}
	return v
}

// await asks again until the other process has got that far.
func (s *site) await(what string, done func() bool) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	for !done() {
		if clockx.SleepUntil(ctx, clockx.Real(), clockx.Real().Now().Add(10*time.Millisecond)) != nil {
			s.Fatal("it never came to this:", what)
		}
	}
}

func (s *site) workflow() wire.Workflow {
	return api[wire.Workflow](s, "GET", "/workflow?workflow=w", "")
}

func (s *site) awaitRuns(want wire.WorkflowCounts) {
	s.Helper()
	s.await(fmt.Sprintf("%+v", want), func() bool { return s.workflow().Runs == want })
}

func bodiesOf(page wire.Page) string {
	var all []string
	for _, m := range page.Messages {
		all = append(all, *m.Body)
	}
	return strings.Join(all, " ")
}

func (s *site) bodies(queue string) string {
	return bodiesOf(api[wire.Page](s, "GET", "/messages?path="+queue, ""))
}

func (s *site) want(what string, got, want any) {
	s.Helper()
	if got != want {
		s.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// peer is a service that notes each request as "METHOD URI BODY".
type peer struct {
	*httptest.Server
	mu    sync.Mutex
	calls []string
}

// newPeer tells its handler how many requests there have been.
func newPeer(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, n int)) *peer {
	p := &peer{}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.mu.Lock()
		p.calls = append(p.calls, string(bytes.TrimSpace(fmt.Appendf(nil, "%s %s %s", r.Method, r.RequestURI, body))))
		n := len(p.calls)
		p.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		handle(w, r, n)
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *peer) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(p.calls, ", ")
}

// workflow has actions, named A0 and so on, that each run after the one before.
func workflow(trigger string, actions ...string) string {
	for i, action := range actions {
		if i > 0 {
			action += fmt.Sprintf(`, "runAfter": {"A%d": ["Succeeded"]}`, i-1)
		}
		actions[i] = fmt.Sprintf(`"A%d": {%s}`, i, action)
	}
	return fmt.Sprintf(`{"triggers": {"T": {%s}}, "actions": {%s}}`, trigger, strings.Join(actions, ","))
}

func builtIn(provider, operation, parameters string) string {
	return fmt.Sprintf(`"type": "ServiceProvider", "inputs": {"parameters": %s, "serviceProviderConfiguration":
		{"connectionName": %q, "operationId": %q, "serviceProviderId": "/serviceProviders/%[2]s"}}`, parameters, provider, operation)
}

func managed(connection, rest string) string {
	return fmt.Sprintf(`"type": "ApiConnection", "inputs": {"host": {"connection": {"referenceName": %q}}, %s}`, connection, rest)
}

func sendOut(content string) string {
	return builtIn("serviceBus", "sendMessage", fmt.Sprintf(`{"entityName": "out", "message": {"contentData": %q}}`, content))
}
