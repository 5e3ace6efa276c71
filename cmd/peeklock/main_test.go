package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/server/servertest"
	"github.com/peeklock/peeklock/store/pebblestore"
)

// beTheProgram is a variable that makes the test binary act as peeklock.
const beTheProgram = "TEST_BE_PEEKLOCK"

func TestMain(m *testing.M) {
	if os.Getenv(beTheProgram) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func execute(ctx context.Context, out io.Writer, args ...string) error {
	root := newRoot()
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(io.Discard)
	return root.ExecuteContext(ctx)
}

func peeklock(t *testing.T, args ...string) (string, error) {
	var out bytes.Buffer
	err := execute(t.Context(), &out, args...)
	return out.String(), err
}

func wantRefusal(t *testing.T, mention string, args ...string) {
	t.Helper()
	if _, err := peeklock(t, args...); err == nil || !strings.Contains(err.Error(), mention) {
		t.Errorf("%q: got %v, want a mention of %q", args, err, mention)
	}
}

// serveBriefly returns all that a server prints, stopping it once it is ready.
func serveBriefly(t *testing.T, args ...string) string {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, out := io.Pipe()
	go func() { out.CloseWithError(execute(ctx, out, append([]string{"serve"}, args...)...)) }()
	var all strings.Builder
	lines := bufio.NewScanner(io.TeeReader(printed, &all))
	for lines.Scan() {
		if strings.HasPrefix(lines.Text(), "Endpoint=") {
			stop()
		}
	}
	if err := lines.Err(); err != nil {
		t.Fatal(err)
	}
	return all.String()
}

func TestFlagsOverrideTheEnvironment(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PEEKLOCK_LISTEN", "127.0.0.1:0")
	t.Setenv("PEEKLOCK_QUEUE", "ignored")
	t.Setenv("PEEKLOCK_SESSION_QUEUE", "carts, chats")
	t.Setenv("PEEKLOCK_DATA", "ignored")
	t.Setenv("PEEKLOCK_ROOT_KEY", "hush")
	out := serveBriefly(t, "--memory", "--queue", "a", "--queue", "b")
	for _, want := range []string{"a, b, carts (sessions), chats (sessions)\n", "in memory", "SharedAccessKey=<your root key>;", "has stopped"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
	if strings.Contains(out, "hush") || len(must(os.ReadDir("."))) > 0 {
		t.Errorf("the key was printed, or a folder was made:\n%s", out)
	}
}

func TestTheBannerListsTopicsAndHidesAFilesRootKey(t *testing.T) {
	t.Chdir(t.TempDir())
	const config = `{"UserConfig": {"Namespaces": [{"Name": "n", "Topics": [{"Name": "events"}]}]},
		"Peeklock": {"EventGrid": {"Topics": [{"Name": "routed"}]}, "Keys": [{"Name": "RootManageSharedAccessKey", "Key": "hush;hush", "Rights": ["Manage"]}]}}`
	if err := os.WriteFile("Config.json", []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	out := serveBriefly(t, "--memory", "--listen", "127.0.0.1:0", "--config", "Config.json")
	if !strings.Contains(out, "  Topics:     events\n  Event Grid: routed\n") || strings.Contains(out, "hush") {
		t.Error(out)
	}
}

func TestBackupOverTLS(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE is not read here")
	}
	t.Chdir(t.TempDir())
	srv, stranger := servertest.Start(t), servertest.Start(t)
	response, err := srv.HTTPClient().Get("https://" + srv.Addr + "/-/ca.pem")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if err := os.WriteFile("ca.pem", must(io.ReadAll(response.Body)), 0o600); err != nil {
		t.Fatal(err)
	}
	// The system's roots are read once in a process, so the command gets its own.
	run := func(connection string) (string, error) {
		cmd := exec.Command(must(os.Executable()), "backup", "copy", "--force", "--connection-string", connection)
		cmd.Env = append(os.Environ(), beTheProgram+"=1", "SSL_CERT_FILE=ca.pem")
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := run(srv.TLSConnectionString); err != nil || !strings.Contains(out, "Wrote copy") {
		t.Errorf("%v: %s", err, out)
	}
	if out, err := run(stranger.TLSConnectionString); err == nil || !strings.Contains(out, "SSL_CERT_FILE") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestAMisspeltVariableIsReported(t *testing.T) {
	for name, want := range map[string]bool{
		"PEEKLOCK_QUEUES": true, "PEEKLOCK_ROOTKEY": true,
		"PEEKLOCK_ROOT_KEY": false, "PEEKLOCK_CONNECTION_STRING": false,
		"PEEKLOCK_SERVICE_HOST": false, "PEEKLOCK_PORT_5672_TCP": false,
	} {
		t.Setenv(name, "hush")
		var log strings.Builder
		warnOfUnknownVariables(newServe().Flags(), slog.New(slog.NewTextHandler(&log, nil)))
		if got := log.String(); strings.Contains(got, "="+name+"\n") != want || strings.Contains(got, "hush") {
			t.Errorf("%s: logged %q", name, got)
		}
	}
}

func TestMistakesNameTheirFix(t *testing.T) {
	t.Chdir(t.TempDir())
	wantRefusal(t, "serve --help", "serve", "--topic", "t")
	wantRefusal(t, "choose one", "serve", "--memory", "--data", "d")
	wantRefusal(t, "--data is empty", "serve", "--data", "")
	wantRefusal(t, "--queue is empty", "serve", "--queue", "")
	wantRefusal(t, "--queue orders", "serve", "orders")
	wantRefusal(t, "--config Config.json", "serve", "Config.json")
	wantRefusal(t, "--dev=false", "serve", "--dev", "false")
	wantRefusal(t, "65535", "serve", "--listen", "127.0.0.1:99999")
	wantRefusal(t, "name a shell", "completion", "bsh")
	wantRefusal(t, "name one file", "backup")
	wantRefusal(t, "missing.backup", "restore", "missing.backup")
	t.Setenv("PEEKLOCK_MEMORY", "perhaps")
	wantRefusal(t, "PEEKLOCK_MEMORY", "serve")
}

func TestBackupAndRestore(t *testing.T) {
	t.Chdir(t.TempDir())
	srv := servertest.Start(t)
	must(srv.Queue("orders", broker.QueueConfig{}).Send(t.Context(), broker.Message{Body: []byte("kept")}))
	t.Setenv("PEEKLOCK_CONNECTION_STRING", srv.ConnectionString)

	must(peeklock(t, "backup", "copy"))
	wantRefusal(t, "--force", "backup", "copy")
	wantRefusal(t, "does not exist", "backup", filepath.Join("nowhere", "copy"))
	wantRefusal(t, "401", "backup", "copy", "--force", "--connection-string", strings.Replace(srv.ConnectionString, "SAS_KEY_VALUE", "wrong", 1))

	whole := must(os.ReadFile("copy"))
	if err := saveBackup("copy", bytes.NewReader(whole[:len(whole)-1])); err == nil || len(must(os.ReadDir("."))) != 1 {
		t.Fatalf("a cut stream gave %v, and left %v", err, must(os.ReadDir(".")))
	}

	must(peeklock(t, "restore", "copy", "--data", "restored"))
	wantRefusal(t, "already holds a store", "restore", "copy", "--data", "restored")
	store := must(pebblestore.Open("restored"))
	defer store.Close()
	ns := must(actors.Open(t.Context(), actors.Options{Store: store}))
	defer ns.Close(context.Background())
	if m := must(must(ns.Queue("orders")).TryReceive(t.Context())); string(m.Body) != "kept" {
		t.Fatalf("got %q", m.Body)
	}
}

func TestBenchSessionsPrintsATableAndWritesAChart(t *testing.T) {
	t.Chdir(t.TempDir())
	out := must(peeklock(t, "bench", "sessions", "--sessions", "200,100", "--consumers", "2", "--duration", "1ms", "--rounds", "1"))
	if !strings.Contains(out, "2 consumers") || !strings.Contains(out, "at 200 sessions") || !bytes.HasPrefix(must(os.ReadFile("sessions.svg")), []byte("<svg")) {
		t.Fatal(out)
	}
	wantRefusal(t, "--sessions", "bench", "sessions", "--sessions", "0")
	wantRefusal(t, "--out", "bench", "sessions", "--out", filepath.Join("nowhere", "chart.svg"))
	wantRefusal(t, "unknown command", "bench", "nonsense")
}
