package cluster

import (
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"testing"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/certs"
)

var quiet = slog.New(slog.DiscardHandler)

// shifted is a clock that is wrong.
type shifted struct {
	clockx.Clock
	by time.Duration
}

func (c *shifted) Now() time.Time { return c.Clock.Now().Add(c.by) }

func identify(t *testing.T, name string, authority certs.Keeper, clock clockx.Clock) *identity {
	t.Helper()
	id, err := newIdentity(Options{Name: name, Authority: authority, Logger: quiet}, clock)
	check(t, err)
	return id
}

// listenerCertificate is what a server shows to its clients on loopback.
func listenerCertificate(t *testing.T, local *certs.Local) *tls.Certificate {
	t.Helper()
	conn, _ := net.Pipe()
	leaf, err := local.Certificate(&tls.ClientHelloInfo{ServerName: "localhost", Conn: conn})
	check(t, err)
	return leaf
}

func startPort(t *testing.T, id *identity) (*port, string) {
	t.Helper()
	listener, address, err := Options{}.listen()
	check(t, err)
	p := openPort(listener, id, quiet)
	t.Cleanup(p.close)
	return p, address
}

func wantEcho(t *testing.T, near net.Conn, l net.Listener) {
	t.Helper()
	far, err := l.Accept()
	check(t, err)
	defer far.Close()
	defer near.Close()
	for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
		_, err := ends[0].Write([]byte("hello"))
		check(t, err)
		got := make([]byte, 5)
		if _, err := io.ReadFull(ends[1], got); err != nil || string(got) != "hello" {
			t.Fatalf("read %q, %v", got, err)
		}
	}
}

func TestStrangersAreRefusedAtBothEnds(t *testing.T) {
	t.Parallel()
	authority, clock := newAuthority(), clockx.Real()
	ours := identify(t, "a", authority, clock)
	node, address := startPort(t, ours)
	listener := node.listen("x")

	proofOf := func(id *identity) *tls.Certificate {
		leaf, err := id.certificate()
		check(t, err)
		return leaf
	}
	forClients := listenerCertificate(t, certs.NewLocal(certs.Names{}, authority, quiet))
	for name, c := range map[string]struct {
		proof   *tls.Certificate
		refusal string
	}{
		"a node":                 {proofOf(identify(t, "a", authority, clock)), ""},
		"another authority":      {proofOf(identify(t, "a", newAuthority(), clock)), "not a valid one from this cluster's authority"},
		"another cluster":        {proofOf(identify(t, "b", authority, clock)), "not that of a node of this cluster"},
		"the clients' listener":  {forClients, "not that of a node of this cluster"},
		"an expired certificate": {proofOf(identify(t, "a", authority, &shifted{clock, -2 * certificateLife})), "expired"},
		"no certificate":         {&tls.Certificate{}, "tls"},
	} {
		t.Run(name, func(t *testing.T) {
			// It trusts the node, so a refusal can only be the node's.
			other, otherAddress := startPort(t, ours)
			other.mu.Lock()
			other.tls.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.proof, nil }
			other.tls.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.proof, nil }
			other.mu.Unlock()
			otherListener := other.listen("x")

			in, inErr := other.dial(within(t, patience), address, "x")
			if c.refusal != "" {
				wantError(t, inErr, "remote error: tls")
				if c.proof.Certificate != nil {
					_, err := node.dial(within(t, patience), otherAddress, "x")
					wantError(t, err, c.refusal)
				}
				return
			}
			check(t, inErr)
			wantEcho(t, in, listener)
			out, err := node.dial(within(t, patience), otherAddress, "x")
			check(t, err)
			wantEcho(t, out, otherListener)
		})
	}
}

func TestCertificateIsReplacedBeforeItExpires(t *testing.T) {
	t.Parallel()
	clock := &shifted{Clock: clockx.Real()}
	id := identify(t, "a", newAuthority(), clock)
	for range 4 {
		clock.by += certificateLife / 3
		node, address := startPort(t, id)
		listener := node.listen("x")
		conn, err := node.dial(within(t, patience), address, "x")
		check(t, err)
		wantEcho(t, conn, listener)
		node.close()
	}
}

func TestStreams(t *testing.T) {
	t.Parallel()
	node, address := startPort(t, identify(t, "a", newAuthority(), clockx.Real()))
	listener := node.listen("x")
	dial := func(purpose string) (net.Conn, error) { return node.dial(within(t, patience), address, purpose) }

	_, err := dial("y")
	wantError(t, err, `does not listen for "y"`)

	// Neither one that says nothing nor one that talks nonsense is in the way.
	for _, said := range []string{"", "GET / HTTP/1.1\r\n\r\n"} {
		raw, err := net.Dial("tcp", address)
		check(t, err)
		defer raw.Close()
		_, err = raw.Write([]byte(said))
		check(t, err)
	}
	conn, err := dial("x")
	check(t, err)
	check(t, conn.SetReadDeadline(clockx.Real().Now()))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a read past its deadline gave %v", err)
	}
	check(t, conn.SetReadDeadline(time.Time{}))
	wantEcho(t, conn, listener)

	stalled, err := dial("x") // nobody reads its other end
	check(t, err)
	ended := make(chan error)
	go func() {
		_, err := stalled.Write(make([]byte, 32<<20))
		ended <- err
	}()
	check(t, stalled.Close())
	wantError(t, <-ended, "closed")

	idle, err := dial("x")
	check(t, err)
	node.close()
	if _, err := idle.Read(make([]byte, 1)); err == nil {
		t.Error("a stream outlived its port")
	}
	if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept on a closed port gave %v", err)
	}
	if _, err := dial("x"); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a dial from a closed port gave %v", err)
	}
}

func TestDialGivesUpOnAPausedNode(t *testing.T) {
	t.Parallel()
	node, _ := startPort(t, identify(t, "a", newAuthority(), clockx.Real()))
	paused, address, err := Options{}.listen()
	check(t, err)
	defer paused.Close()
	_, err = node.dial(within(t, 50*time.Millisecond), address, "x")
	wantError(t, err, "reach the node at "+address)
}
