package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/certs"
	"github.com/peeklock/peeklock/internal/listener"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/backup"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	manager = auth.Key{Name: "manager", Secret: "m", Rights: auth.Manage}
	reader  = auth.Key{Name: "reader", Secret: "r", Rights: auth.Listen}
)

func start(t *testing.T, options Options) (http.Handler, *storagetest.Faulty) {
	disk := storagetest.NewFaulty(storage.NewMemory())
	ns, err := actors.Open(t.Context(), actors.Options{Store: storage.NewHandle(disk), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ns.Close(context.Background()) })
	options.Namespace, options.Keys = ns, auth.NewKeyring(manager, reader)
	return Guard{MayUsePlainText: listener.IsLoopback, IsOwnName: certs.Names{}.Has}.Protect(New(options)), disk
}

// recorder takes write deadlines, as a real connection does.
type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetWriteDeadline(time.Time) error { return nil }

// get calls the handler directly, so the peer is only a name.
func get(h http.Handler, url, peer, token string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodGet, url, nil)
	r.RemoteAddr = net.JoinHostPort(peer, "1234")
	r.Header.Set("Authorization", token)
	w := httptest.NewRecorder()
	h.ServeHTTP(recorder{w}, r)
	return w
}

func TestHealthFollowsTheStore(t *testing.T) {
	h, disk := start(t, Options{})
	if w := get(h, "/health", "192.0.2.1", ""); w.Code != 200 || w.Body.String() != `{"status":"healthy","message":"Service is healthy."}`+"\n" {
		t.Errorf("%d %s", w.Code, w.Body)
	}
	disk.Fail(errors.New("/secret/path is full"))
	if w := get(h, "/health", "192.0.2.1", ""); w.Code != 503 || !strings.Contains(w.Body.String(), `"unhealthy"`) || strings.Contains(w.Body.String(), "secret") {
		t.Errorf("%d %s", w.Code, w.Body)
	}
}

func TestOnlyAManagerGetsABackup(t *testing.T) {
	h, _ := start(t, Options{})
	now := clockx.Real().Now()
	sign := func(key auth.Key, path string, life time.Duration) string {
		return auth.Sign(key, "sb://localhost/"+path, now.Add(life))
	}
	good := sign(manager, "", time.Hour)
	for name, tc := range map[string]struct {
		host, peer, token string
		want              int
	}{
		"a manager":         {"localhost:5672", "127.0.0.1", good, 200},
		"by address":        {"[::1]", "::1", good, 200},
		"no token":          {"localhost", "127.0.0.1", "", 401},
		"a wrong key":       {"localhost", "127.0.0.1", sign(auth.Key{Name: "manager", Secret: "x"}, "", time.Hour), 401},
		"an expired token":  {"localhost", "127.0.0.1", sign(manager, "", -time.Hour), 401},
		"one queue's token": {"localhost", "127.0.0.1", sign(manager, "orders", time.Hour), 401},
		"too few rights":    {"localhost", "127.0.0.1", sign(reader, "", time.Hour), 401},
		"another machine":   {"localhost", "192.0.2.1", good, 403},
		"a web page":        {"rebound.example", "127.0.0.1", good, 403},
	} {
		w := get(h, "http://"+tc.host+BackupPath, tc.peer, tc.token)
		if isBackup := backup.Verify(w.Body) == nil; w.Code != tc.want || isBackup != (tc.want == 200) {
			t.Errorf("%s: status %d, want %d; got a backup: %v", name, w.Code, tc.want, isBackup)
		}
	}
}

func TestDevNeedsNoKeyButIsGuarded(t *testing.T) {
	h, _ := start(t, Options{Dev: true})
	if err := backup.Verify(get(h, "http://localhost"+BackupPath, "127.0.0.1", "").Body); err != nil {
		t.Error(err)
	}
	if w := get(h, "http://rebound.example"+BackupPath, "127.0.0.1", ""); w.Code != 403 {
		t.Errorf("a web page got %d", w.Code)
	}
}

func TestAnyoneGetsTheAuthority(t *testing.T) {
	own, _ := start(t, Options{Authority: func(localhostOnly bool) ([]byte, error) { return fmt.Append(nil, localhostOnly), nil }})
	broken, _ := start(t, Options{Authority: func(bool) ([]byte, error) { return nil, errors.New("/secret/path") }})
	none, _ := start(t, Options{})
	for _, tc := range []struct {
		h       http.Handler
		path    string
		status  int
		mention string
	}{{own, caPath, 200, "false"}, {own, localhostCAPath, 200, "true"}, {broken, caPath, 503, "log"}, {none, caPath, 404, "operator"}} {
		w := get(tc.h, tc.path, "192.0.2.1", "")
		if body := w.Body.String(); w.Code != tc.status || !strings.Contains(body, tc.mention) || strings.Contains(body, "secret") {
			t.Errorf("%s: got %d %s, want %d and %q", tc.path, w.Code, body, tc.status, tc.mention)
		}
	}
}

func TestAnUnknownRouteIsToldTheOthers(t *testing.T) {
	h, _ := start(t, Options{})
	if w := get(h, "http://localhost/-/nothing", "127.0.0.1", ""); w.Code != 404 || !strings.Contains(w.Body.String(), openAPIPath) {
		t.Errorf("%d %s", w.Code, w.Body)
	}
}
