package listener

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start serves a port whose AMQP handler echoes. stop returns the log.
func start(t *testing.T, mayUseKey bool) (addr string, stop func() string) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	g := Serve([]net.Listener{socket}, Handlers{
		AMQP: func(ctx context.Context, c net.Conn) {
			defer context.AfterFunc(ctx, func() { c.Close() })()
			_, _ = io.Copy(c, c)
		},
		HTTP:      http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, "web "+r.Method) }),
		MayUseKey: func(net.Addr) bool { return mayUseKey },
		Logger:    slog.New(slog.NewTextHandler(&log, nil)),
	})
	stop = func() string {
		socket.Close()
		g.Close()
		return log.String()
	}
	t.Cleanup(func() { stop() })
	return socket.Addr().String(), stop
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
	addr, _ := start(t, true)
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

func TestTLSIsRefusedWithTheFix(t *testing.T) {
	addr, stop := start(t, true)
	err := tls.Client(dial(t, addr), &tls.Config{ServerName: "localhost"}).Handshake()
	if log := stop(); err == nil || !strings.Contains(log, "UseDevelopmentEmulator=true") {
		t.Fatalf("handshake: %v; log: %s", err, log)
	}
}

func TestAPeerThatMayNotUseAKeyGetsOnlyHTTP(t *testing.T) {
	addr, stop := start(t, false)
	amqp, web := exchange(t, addr, "AMQP"), exchange(t, addr, "GET / HTTP/1.0\r\n\r\n")
	if log := stop(); amqp != "" || !strings.HasSuffix(web, "web GET") || !strings.Contains(log, "plain text") {
		t.Fatalf("AMQP gave %q, HTTP %q; log: %s", amqp, web, log)
	}
}

func TestConnectionsLeaveFilesForTheStore(t *testing.T) {
	for files, want := range map[uint64]int64{256: 128, 4096: 3584, 1 << 63: 20_000} {
		if got := connectionLimit(files); got != want {
			t.Errorf("with %d files: %d connections, want %d", files, got, want)
		}
	}
}
