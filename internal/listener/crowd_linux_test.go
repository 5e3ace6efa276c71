package listener

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/certs"
	"github.com/peeklock/peeklock/internal/workers"
)

// patient reads a polled socket as if it were a plain one.
type patient struct{ amqp.Polled }

func (c patient) Read(p []byte) (int, error) {
	for {
		if n, err := c.Polled.Read(p); !errors.Is(err, syscall.EAGAIN) {
			return n, err
		}
		arrived := make(chan struct{})
		c.OnInput(workers.Func(func() { close(arrived) }))
		<-arrived
	}
}

func adopted(t *testing.T, gathering func() bool) (client *net.TCPConn, server amqp.Polled) {
	var ended atomic.Bool
	p := must(newPoller(func() bool { return !ended.Load() && gathering() }))
	listening := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listening.Close()
	client = dial(t, listening.Addr().String())
	server = must(p.adopt(must(listening.Accept()).(*net.TCPConn)))
	t.Cleanup(func() { server.Close(); ended.Store(true); p.close() })
	return client, server
}

func never() bool { return false }

// fitful starts and stops every few calls.
func fitful() func() bool {
	var calls atomic.Int32
	return func() bool { return calls.Add(1)%7 < 3 }
}

func TestThePollerMissesNoArrivalWhileItStartsAndStopsGathering(t *testing.T) {
	client, server := adopted(t, fitful())
	go io.Copy(server, patient{server}) //nolint:errcheck // the echoes show whether it worked
	for i := range 200 {
		wantEcho(t, client, strings.Repeat("x", 1+i%3*40_000))
	}
}

func TestTheEndIsHeardWhenItArrivesTogetherWithTheLastBytes(t *testing.T) {
	looking := make(chan struct{})
	client, server := adopted(t, func() bool { <-looking; return false })
	if _, err := server.Read(make([]byte, 8)); !errors.Is(err, syscall.EAGAIN) {
		t.Fatalf("with no input, a read gave %v", err)
	}
	must(io.WriteString(client, "last"))
	client.Close()
	close(looking)
	if got, err := io.ReadAll(patient{server}); string(got) != "last" || err != nil {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestOneLookTakesInMoreNewsThanFitsItsList(t *testing.T) {
	busy, release := make(chan struct{}), make(chan struct{})
	p := must(newPoller(sync.OnceValue(func() bool { close(busy); <-release; return false })))
	defer p.close()
	defer close(release)
	<-busy
	listening := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listening.Close()
	for range 3 { // each is reported at once, since it can be written to
		dial(t, listening.Addr().String())
		defer must(p.adopt(must(listening.Accept()).(*net.TCPConn))).Close()
	}
	events := make([]unix.EpollEvent, 1)
	if p.look(events); poll(p.epoll, events) > 0 {
		t.Fatal("news was left for the next beat")
	}
}

// flood is more than the kernel holds for a client that does not read.
var flood = bytes.Repeat([]byte("0123456789abcde"), 2<<20)

func TestAWriteWaitsForRoom(t *testing.T) {
	client, server := adopted(t, fitful())
	go func() {
		if _, err := server.Write(flood); err == nil {
			_ = closeWrite(inCrowd{&sniffed{Conn: server}, server})
		}
	}()
	if got, err := io.ReadAll(client); err != nil || !bytes.Equal(got, flood) {
		t.Fatalf("got %d of %d bytes, %v", len(got), len(flood), err)
	}
}

func TestAWriteAndAReadThatWaitAreEnded(t *testing.T) {
	for name, tc := range map[string]struct {
		end  func(client *net.TCPConn, server amqp.Polled)
		want []error
	}{
		"by Close": {func(_ *net.TCPConn, server amqp.Polled) { server.Close() }, []error{net.ErrClosed}},
		"by a reset": {
			func(client *net.TCPConn, _ amqp.Polled) { _ = client.SetLinger(0); client.Close() },
			[]error{syscall.ECONNRESET, syscall.EPIPE},
		},
		"by a deadline": {
			func(client *net.TCPConn, server amqp.Polled) {
				_, _ = client.CloseWrite(), server.SetWriteDeadline(clockx.Real().Now().Add(time.Millisecond))
			},
			[]error{os.ErrDeadlineExceeded},
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, server := adopted(t, never)
			var waiting sync.WaitGroup
			var err error
			waiting.Go(func() { _, err = server.Write(flood) })
			waiting.Go(func() { _, _ = io.Copy(io.Discard, patient{server}) })
			must(client.Read(make([]byte, 1))) // so the write has begun
			tc.end(client, server)
			if waiting.Wait(); !errors.Is(err, tc.want[0]) && !errors.Is(err, tc.want[len(tc.want)-1]) {
				t.Fatalf("the write ended with %v", err)
			}
		})
	}
}

func TestConnectionsPastTheFirstFewJoinTheCrowdAndLeaveNoFile(t *testing.T) {
	listening := must(net.Listen("tcp", "127.0.0.1:0"))
	files := len(must(os.ReadDir("/proc/self/fd")))
	logger := slog.New(slog.DiscardHandler)
	ca := certs.NewLocal(certs.Names{}, func(fresh []byte) ([]byte, error) { return fresh, nil }, logger)
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	trust.RootCAs.AppendCertsFromPEM(must(ca.PEM(false)))
	var polled atomic.Int32
	group := Serve([]net.Listener{listening}, Options{
		AMQP: func(ctx context.Context, c net.Conn) {
			defer context.AfterFunc(ctx, func() { c.Close() })()
			var from io.Reader = c
			if p, ok := c.(amqp.Polled); ok {
				polled.Add(1)
				from = patient{p}
			}
			_, _ = io.Copy(struct{ io.Writer }{c}, from)
		},
		Certificate: ca.Certificate, MayUsePlainText: IsLoopback, Gathering: fitful(), Logger: logger,
	})
	var clients []net.Conn
	for i := range crowdSize + 4 {
		var c net.Conn = dial(t, listening.Addr().String())
		if i%2 == 0 {
			c = tls.Client(c, trust)
		}
		wantEcho(t, c, "AMQP"+strings.Repeat("x", 100_000))
		clients = append(clients, c)
	}
	listening.Close()
	group.Close()
	for _, c := range clients {
		c.Close()
	}
	if left := len(must(os.ReadDir("/proc/self/fd"))); polled.Load() != 4 || left >= files {
		t.Fatalf("%d joined; %d files are open, and %d were with the port's", polled.Load(), left, files)
	}
}
