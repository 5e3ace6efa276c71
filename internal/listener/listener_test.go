package listener

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/certs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// port is served by an AMQP handler that echoes, and an HTTP handler that describes the request.
type port struct {
	addr  string
	trust *tls.Config
	group *Group
	stop  func() (log string)
}

func start(t *testing.T, allowPlainText bool, maxConnections int) port {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return serve(t, socket, allowPlainText, maxConnections)
}

func serve(t *testing.T, socket net.Listener, allowPlainText bool, maxConnections int) port {
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, nil))
	ca := certs.NewLocal(certs.Names{}, func(fresh []byte) ([]byte, error) { return fresh, nil }, logger)
	p := port{addr: socket.Addr().String(), trust: &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}}
	p.trust.RootCAs.AppendCertsFromPEM(must(ca.PEM(false)))
	p.group = Serve([]net.Listener{socket}, Options{
		AMQP: func(ctx context.Context, c net.Conn) {
			defer c.Close()
			defer context.AfterFunc(ctx, func() { c.Close() })()
			_, _ = io.Copy(c, c)
		},
		HTTP: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if IsWebSocketPath(r.URL.Path) {
				ServeWebSocket(w, r)
				return
			}
			fmt.Fprintf(w, "HTTP/%d TLS=%v web %s", r.ProtoMajor, r.TLS != nil, r.Method)
		}),
		Certificate:     ca.Certificate,
		MayUsePlainText: func(net.Addr) bool { return allowPlainText },
		MaxConnections:  maxConnections,
		Logger:          logger,
	})
	p.stop = func() string {
		socket.Close()
		p.group.Close()
		return log.String()
	}
	t.Cleanup(func() { p.stop() })
	return p
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantEcho(t *testing.T, c net.Conn, text string) {
	t.Helper()
	go io.WriteString(c, text) //nolint:errcheck // the read shows whether it worked
	got := make([]byte, len(text))
	if _, err := io.ReadFull(c, got); err != nil || string(got) != text {
		t.Fatalf("the AMQP handler got %.40q: %v", got, err)
	}
}

func dial(t *testing.T, addr string, pieces ...string) *net.TCPConn {
	c, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	for _, piece := range pieces {
		if _, err := io.WriteString(c, piece); err != nil {
			t.Fatal(err)
		}
	}
	return c.(*net.TCPConn)
}

func exchange(t *testing.T, addr string, pieces ...string) string {
	c := dial(t, addr, pieces...)
	_ = c.CloseWrite() // the server may have hung up already
	answer, _ := io.ReadAll(c)
	return string(answer)
}

func TestOnePortSpeaksBoth(t *testing.T) {
	addr := start(t, true, 0).addr
	dial(t, addr) // a silent client holds up nobody, and does not hold up Close
	dial(t, addr, "GET / HT")
	if got := exchange(t, addr, "AM", "QP rest"); got != "AMQP rest" {
		t.Errorf("the AMQP handler got %q", got)
	}
	if got := exchange(t, addr, "GET / HTTP/1.0\r\n\r\n"); !strings.HasSuffix(got, "web GET") {
		t.Errorf("HTTP gave %q", got)
	}
	if got := exchange(t, addr, "nonsense\r\n\r\n"); !strings.Contains(got, "400 Bad Request") {
		t.Errorf("nonsense gave %q", got)
	}
}

func TestHTTPInEveryForm(t *testing.T) {
	p := start(t, true, 0)
	for want, tc := range map[string]struct {
		scheme string
		set    func(*http.Protocols, bool)
	}{
		"HTTP/1 TLS=false": {"http", (*http.Protocols).SetHTTP1},
		"HTTP/2 TLS=false": {"http", (*http.Protocols).SetUnencryptedHTTP2},
		"HTTP/1 TLS=true":  {"https", (*http.Protocols).SetHTTP1},
		"HTTP/2 TLS=true":  {"https", (*http.Protocols).SetHTTP2},
	} {
		transport := &http.Transport{TLSClientConfig: p.trust.Clone(), Protocols: new(http.Protocols)}
		tc.set(transport.Protocols, true)
		response, err := (&http.Client{Transport: transport}).Get(tc.scheme + "://" + p.addr)
		if err != nil {
			t.Fatalf("%s: %v", want, err)
		}
		if got := string(must(io.ReadAll(response.Body))); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		response.Body.Close()
	}
}

func TestAMQPOverWebSockets(t *testing.T) {
	p := start(t, true, 0)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: p.trust}}
	for url, protocol := range map[string]string{
		"ws://" + p.addr + "/$servicebus/websocket":     "AMQPWSB10",
		"wss://" + p.addr + "/$servicebus/websocket/":   "amqp",
		"wss://" + p.addr + "/%24servicebus/websocket?": "AMQPWSB10",
	} {
		ws, _, err := websocket.Dial(t.Context(), url, &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{protocol}}) //nolint:bodyclose // it is the WebSocket
		if err != nil || ws.Subprotocol() != protocol {
			t.Fatalf("%s: %v", url, err)
		}
		defer ws.CloseNow() //nolint:errcheck // the server has hung up
		wantEcho(t, websocket.NetConn(t.Context(), ws, websocket.MessageBinary), "AMQP"+strings.Repeat("x", 1<<20))
	}
	if got := exchange(t, p.addr, "GET /$servicebus/websocket HTTP/1.1\r\nHost: h\r\n\r\n"); !strings.Contains(got, "426") {
		t.Errorf("a request without an upgrade got %q", got)
	}
	if open := p.group.open.Load(); open < 3 {
		t.Errorf("%d connections count against the limit, and 3 WebSockets are open", open)
	}
	p.stop() // though no client answers the goodbye
}

func TestAFailedHandshakeIsLogged(t *testing.T) {
	p := start(t, true, 0)
	c := dial(t, p.addr)
	err := tls.Client(c, &tls.Config{ServerName: "localhost", RootCAs: x509.NewCertPool()}).Handshake()
	_, _ = io.ReadAll(c) // until the server has given up
	if log := p.stop(); err == nil || !strings.Contains(log, "trust") {
		t.Fatalf("handshake: %v; log: %s", err, log)
	}
}

func TestWithoutPlainTextAMQPNeedsTLS(t *testing.T) {
	p := start(t, false, 0)
	wantEcho(t, tls.Client(dial(t, p.addr), p.trust), "AMQP in private")
	amqp, web := exchange(t, p.addr, "AMQP"), exchange(t, p.addr, "GET / HTTP/1.0\r\n\r\n")
	if log := p.stop(); amqp != "" || !strings.HasSuffix(web, "web GET") || !strings.Contains(log, "plain text") {
		t.Fatalf("AMQP gave %q, HTTP %q; log: %s", amqp, web, log)
	}
}

func TestAConnectionPastTheLimitIsRefused(t *testing.T) {
	p := start(t, true, 1)
	first := dial(t, p.addr)
	wantEcho(t, first, "AMQP")
	if got, _ := io.ReadAll(dial(t, p.addr)); len(got) > 0 {
		t.Errorf("the second got %q", got)
	}
	wantEcho(t, first, "still served")
	if log := p.stop(); !strings.Contains(log, "--max-connections") {
		t.Errorf("log: %s", log)
	}
}

func TestHugeHeadersAreRefused(t *testing.T) {
	c := dial(t, start(t, true, 0).addr)
	go io.WriteString(c, "GET / HTTP/1.1\r\nHost: "+strings.Repeat("x", 2*maxHeaderBytes)) //nolint:errcheck // the server may hang up first
	if got, _ := io.ReadAll(c); !bytes.Contains(got, []byte(" 431 ")) {
		t.Errorf("got %q", got)
	}
}

func TestAClientThatStallsIsDropped(t *testing.T) {
	const (
		get     = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
		preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	)
	for name, tc := range map[string]struct {
		tls    bool
		says   string
		within time.Duration
	}{
		"at once":               {false, "", greetingTime},
		"in the handshake":      {false, "\x16\x03\x01\x02\x00", greetingTime},
		"after the handshake":   {true, "", greetingTime},
		"in the headers":        {true, "GET / HT", greetingTime},
		"in the body":           {false, "PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\nx", requestTime},
		"between requests":      {false, get, requestTime},
		"with HTTP/2 unstarted": {false, preface, requestTime},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				socket := newHandOver(&net.TCPAddr{})
				p := serve(t, socket, true, 0)
				c, served := net.Pipe()
				socket.give(served)
				if tc.tls {
					c = tls.Client(c, p.trust)
				}
				began := clockx.Real().Now()
				if tc.tls || tc.says != "" {
					go io.WriteString(c, tc.says) //nolint:errcheck // the server may hang up first
				}
				_, _ = io.Copy(io.Discard, c)
				if took := clockx.Real().Now().Sub(began); took < tc.within || took > tc.within+2*time.Second {
					t.Errorf("dropped after %v, want %v", took, tc.within)
				}
				p.stop()
				_ = clockx.SleepUntil(t.Context(), clockx.Real(), began.Add(time.Hour)) // net/http lingers
			})
		})
	}
}

func TestConnectionsLeaveFilesForTheStore(t *testing.T) {
	for files, want := range map[uint64]int64{256: 128, 4096: 3584, 1 << 63: 20_000} {
		if got := connectionLimit(DefaultMaxConnections, files); got != want {
			t.Errorf("with %d files: %d connections, want %d", files, got, want)
		}
	}
}
