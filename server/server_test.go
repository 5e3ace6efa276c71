package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/storage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T, config Config) (*Server, error) {
	config.Logger = slog.New(slog.DiscardHandler)
	if config.Listen == nil {
		config.Listen = []string{"127.0.0.1:0"}
	}
	s, err := Start(t.Context(), config)
	if err == nil {
		t.Cleanup(func() { stop(t, s) })
	}
	return s, err
}

func stop(t *testing.T, s *Server) {
	if err := s.Close(context.Background()); err != nil {
		t.Error(err)
	}
}

func TestEveryListenerAnswersHealth(t *testing.T) {
	s := must(start(t, Config{Memory: true, Listen: []string{"127.0.0.1:0", "127.0.0.1:0"}}))
	client := &http.Client{Transport: &http.Transport{}}
	for _, addr := range s.Addrs() {
		response, err := client.Get("http://" + addr.String() + "/health")
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatal(response, err)
		}
		response.Body.Close()
	}
	want := "Endpoint=sb://" + s.Addrs()[0].String() + ";SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=SAS_KEY_VALUE;UseDevelopmentEmulator=true;"
	if s.ConnectionString() != want {
		t.Fatal(s.ConnectionString())
	}
}

func TestTheDefaultIsDurableAndLeavesExistingQueuesAlone(t *testing.T) {
	t.Chdir(t.TempDir())
	s := must(start(t, Config{Queues: []Queue{{Name: "orders", Config: broker.QueueConfig{MaxDeliveryCount: 3}}}}))
	must(must(s.Namespace().Queue("orders")).Send(t.Context(), broker.Message{Body: []byte("kept")}))
	if _, err := start(t, Config{Listen: []string{s.Addrs()[0].String()}}); err == nil || !strings.Contains(err.Error(), DefaultDataDir) {
		t.Fatalf("a second server on the folder: %v", err)
	}
	stop(t, s)

	s = must(start(t, Config{Queues: []Queue{{Name: "ORDERS", Config: broker.QueueConfig{RequiresSession: true}}}}))
	q := must(s.Namespace().Queue("orders"))
	if m := must(q.TryReceive(t.Context())); string(m.Body) != "kept" || q.Config().MaxDeliveryCount != 3 || q.Config().RequiresSession {
		t.Fatalf("got %q from a queue with %+v", m.Body, q.Config())
	}
}

func TestDifferencesNameOnlyWhatWasAskedFor(t *testing.T) {
	existing := broker.QueueConfig{MaxDeliveryCount: 10, MaxSizeInMegabytes: 5, LockDuration: 1, RequiresSession: true}
	got := Queue{Config: broker.QueueConfig{MaxDeliveryCount: 3, LockDuration: 1}}.differences(existing)
	if strings.Join(got, " ") != "MaxDeliveryCount RequiresSession" {
		t.Fatal(got)
	}
}

func TestABadConfigIsRefusedBeforeAnythingIsMade(t *testing.T) {
	t.Chdir(t.TempDir())
	for mention, config := range map[string]Config{
		"choose one":        {Memory: true, DataDir: "d"},
		"HOST:PORT":         {Listen: []string{"5672"}},
		"semicolons":        {RootKey: "a;b"},
		"Name":              {Queues: []Queue{{Name: "two words"}}},
		"LockDuration":      {Queues: []Queue{{Name: "q", Config: broker.QueueConfig{LockDuration: -1}}}},
		"no scheme, port":   {Hosts: []string{"bus:5671"}},
		"both files":        {TLSCertFile: "cert.pem"},
		"missing.pem":       {TLSCertFile: "missing.pem", TLSKeyFile: "missing.pem"},
		"missing.json":      {ConfigFiles: []string{"missing.json"}},
		"negative":          {MaxConnections: -1},
		"Read":              {Keys: []Key{{Name: "k", Secret: "s", Rights: []string{"Read"}}}},
		"a secret":          {Keys: []Key{{Name: "k", Rights: []string{"Send"}}}},
		"https":             {OIDCIssuer: "http://issuer.example"},
		"without an issuer": {OIDCAudiences: []string{"a"}},
		"declared twice":    {Queues: []Queue{{Name: "q"}, {Name: "Q", Config: broker.QueueConfig{RequiresSession: true}}}},
	} {
		if _, err := start(t, config); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want a mention of %s", err, mention)
		}
	}
	if made := must(os.ReadDir(".")); len(made) > 0 {
		t.Errorf("a refused start made %v", made)
	}
}

func TestATakenPortFreesAllElse(t *testing.T) {
	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	dir := t.TempDir()
	if _, err := start(t, Config{DataDir: dir, Listen: []string{"127.0.0.1:0", taken.Addr().String()}}); err == nil || !strings.Contains(err.Error(), taken.Addr().String()) {
		t.Fatalf("got %v", err)
	}
	must(start(t, Config{DataDir: dir}))
}

func TestTheWellKnownKeyIsForLoopbackOnly(t *testing.T) {
	store := newKeyStore(t)
	if _, err := rootKey(connstr.WellKnownKey, false, store); err == nil {
		t.Error("the well-known key was accepted off loopback")
	}
	generated := must(rootKey("", false, store)).Secret
	if other := must(rootKey("", false, newKeyStore(t))).Secret; len(generated) != 44 || generated == other {
		t.Errorf("generated %q and %q", generated, other)
	}
	for _, tc := range []struct {
		given string
		local bool
		want  string
	}{{"", false, generated}, {"", true, connstr.WellKnownKey}, {"mine", false, "mine"}, {"mine", true, "mine"}} {
		if got := must(rootKey(tc.given, tc.local, store)).Secret; got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}

func newKeyStore(t *testing.T) func() (string, error) {
	s := storage.NewMemory()
	return func() (string, error) { return storedSecret(t.Context(), s) }
}
