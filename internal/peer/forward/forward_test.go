package forward

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/internal/peer/peertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pair is a client's node and the node that hosts handler. The first believes homes in turn, and then the truth.
func pair(t *testing.T, entry, host Openness, handler http.HandlerFunc, homes ...string) (door *httptest.Server, endTerm func()) {
	var network peertest.Network
	var asked atomic.Int64
	join := func(address string, openness Openness) *Forwarder {
		f := New(Options{Mesh: network.Join(address), Openness: openness, Logger: slog.New(slog.DiscardHandler), Home: func() string {
			if i := int(asked.Add(1)) - 1; i < len(homes) {
				return homes[i]
			}
			return "host:1"
		}})
		t.Cleanup(f.Close)
		return f
	}
	door = httptest.NewTLSServer(join("entry:1", entry))
	ctx, cancel := context.WithCancel(context.Background())
	f, ended := join("host:1", host), make(chan struct{})
	go func() {
		defer close(ended)
		f.Host(ctx, handler)
	}()
	endTerm = func() {
		cancel()
		<-ended
	}
	t.Cleanup(endTerm)
	t.Cleanup(door.Close)
	return door, endTerm
}

func post(t *testing.T, door *httptest.Server, header http.Header) *http.Response {
	r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, door.URL+"/a%2Fb?x=1;y", strings.NewReader("the body"))
	r.Header, r.Host = header, "front.test"
	answer, err := door.Client().Do(r)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func TestARequestArrivesAsItsClientSentItOnceThereIsAHome(t *testing.T) {
	door, _ := pair(t, Closed, Closed, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(w, r.Host, r.URL.RequestURI(), string(body), r.TLS != nil, strings.HasPrefix(r.RemoteAddr, "127.0.0.1:"), r.Header.Get("Authorization"))
	}, "", "entry:1", "dead:1")
	answer := post(t, door, http.Header{"Authorization": {"token"}, clientHeader: {"10.0.0.1:1"}, tlsHeader: {"false"}})
	defer answer.Body.Close()
	if got, _ := io.ReadAll(answer.Body); string(got) != "front.test /a%2Fb?x=1;y the body true true token\n" {
		t.Errorf("%s", got)
	}
}

func TestALaxNodeServesNothingThatCameThroughAStricterOne(t *testing.T) {
	for _, c := range []struct {
		entry, host Openness
		want        int
	}{{Closed, WellKnown, 403}, {WellKnown, Dev, 403}, {Dev, Closed, 200}, {Dev, Dev, 200}} {
		door, _ := pair(t, c.entry, c.host, func(http.ResponseWriter, *http.Request) {})
		answer := post(t, door, http.Header{opennessHeader: {"2"}})
		if answer.Body.Close(); answer.StatusCode != c.want {
			t.Errorf("%+v: got %s", c, answer.Status)
		}
	}
}

func TestAStreamFlowsUntilTheServicesMove(t *testing.T) {
	var ended atomic.Bool
	door, endTerm := pair(t, Closed, Closed, func(w http.ResponseWriter, r *http.Request) {
		defer ended.Store(true)
		fmt.Fprintln(w, "work")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	answer := post(t, door, http.Header{})
	defer answer.Body.Close()
	lines := bufio.NewScanner(answer.Body)
	if !lines.Scan() || lines.Text() != "work" || ended.Load() {
		t.Fatalf("read %q, %v", lines.Text(), lines.Err())
	}
	if endTerm(); !ended.Load() || lines.Scan() {
		t.Error("the stream outlived the term")
	}
}

// Java's HttpClient and curl --http2 offer that on every plain connection.
func TestAnOfferToUpgradeIsPassedOverAndAProxysHeadersAreKept(t *testing.T) {
	door, _ := pair(t, Closed, Closed, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["X-Forwarded-For"], r.Header["Forwarded"], r.Header["X-Forwarded-Host"])
	})
	answer := post(t, door, http.Header{
		"Connection": {"Upgrade, HTTP2-Settings"}, "Upgrade": {"h2c"}, "Http2-Settings": {"AAMAAABk"},
		"X-Forwarded-For": {"192.0.2.1"}, "Forwarded": {"proto=https"},
	})
	defer answer.Body.Close()
	if got, _ := io.ReadAll(answer.Body); string(got) != "[192.0.2.1] [proto=https] []" {
		t.Errorf("%s: %s", answer.Status, got)
	}
}

func TestARequestThatAMoveCutsShortIsNoSuccess(t *testing.T) {
	begun := make(chan struct{})
	door, endTerm := pair(t, Closed, Closed, func(_ http.ResponseWriter, r *http.Request) {
		close(begun)
		<-r.Context().Done() // as gRPC's server does, it takes the client for gone
	})
	go func() {
		<-begun
		endTerm()
	}()
	answer := post(t, door, http.Header{})
	if answer.Body.Close(); answer.StatusCode != http.StatusServiceUnavailable {
		t.Error(answer.Status)
	}
}
