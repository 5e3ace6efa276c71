package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/clockx"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var quiet = slog.New(slog.DiscardHandler)

func nowhere(fresh []byte) ([]byte, error) { return fresh, nil }

// arrival is a connection that has only a local address.
type arrival struct {
	net.Conn
	ip string
}

func (a arrival) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(a.ip), Port: 5671} }

func leafFor(l *Local, asked, localIP string) *x509.Certificate {
	cert := must(l.Certificate(&tls.ClientHelloInfo{ServerName: asked, Conn: arrival{ip: localIP}}))
	return must(x509.ParseCertificate(cert.Certificate[0]))
}

func verify(leaf *x509.Certificate, trusted []byte, name string, now time.Time) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(trusted)
	_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name, CurrentTime: now})
	return err
}

func TestWhichNamesAreSigned(t *testing.T) {
	hosts := []string{"Bus.Example", "203.0.113.9"}
	strict, dev := NewLocal(Names{Hosts: hosts}, nowhere, quiet), NewLocal(Names{Hosts: hosts, Private: true}, nowhere, quiet)
	for name, want := range map[string][2]bool{ // without and with private names
		"localhost": {true, true}, "LOCALHOST:32768": {true, true}, "a.localhost": {true, true},
		"127.0.0.1": {true, true}, "127.0.0.1:5671": {true, true}, "::1": {true, true}, "[::1]:9": {true, true},
		"bus.example": {true, true}, "bus.example:443": {true, true}, "203.0.113.9": {true, true}, "203.0.113.9:1": {true, true},
		"172.17.0.2": {true, true}, "172.17.0.2:5671": {true, true},

		"servicebus-emulator": {false, true}, "service_bus:5672": {false, true}, "host.docker.internal": {false, true},
		"bus.default.svc.cluster.local": {false, true}, "172.17.0.1:32768": {false, true},

		"bank.example": {}, "bank.example:443": {}, "a.bus.example": {}, "localhost.bank.example": {}, "198.51.100.1:443": {},
		"*.localhost": {}, "localhost:bank.example": {}, "localhost:65536": {}, strings.Repeat("a.", 200) + "localhost": {},
	} {
		asked := name
		if net.ParseIP(name) != nil {
			asked = "" // as TLS has it
		}
		for i, l := range []*Local{strict, dev} {
			if err := verify(leafFor(l, asked, "172.17.0.2"), must(l.PEM(false)), name, time.Time{}); (err == nil) != want[i] {
				t.Errorf("%.40s with private names %v: want a certificate: %v, got %v", name, i == 1, want[i], err)
			}
		}
	}
}

func TestTheLocalhostCertificateVouchesForNothingElse(t *testing.T) {
	l := NewLocal(Names{Hosts: []string{"bank.example", "203.0.113.9"}}, nowhere, quiet)
	for name, want := range map[string]bool{"localhost": true, "127.0.0.1": true, "bank.example": false, "203.0.113.9": false} {
		leaf := leafFor(l, name, "127.0.0.1")
		if full, limited := verify(leaf, must(l.PEM(false)), name, time.Time{}), verify(leaf, must(l.PEM(true)), name, time.Time{}); full != nil || (limited == nil) != want {
			t.Errorf("%s: %v, and under the constraints: %v", name, full, limited)
		}
	}
	if err := verify(leafFor(l, "", "127.0.0.1"), must(l.PEM(true)), "127.0.0.1", time.Time{}); err != nil {
		t.Errorf("a client that names nothing: %v", err)
	}
}

// These are what OpenSSL's strict mode, the default of Python 3.13, asks beyond a valid chain.
func TestCertificatesHaveWhatStrictVerifiersWant(t *testing.T) {
	l := NewLocal(Names{}, nowhere, quiet)
	leaf, ca := leafFor(l, "localhost", "127.0.0.1"), l.authority.cert
	if len(ca.SubjectKeyId) == 0 || !bytes.Equal(leaf.AuthorityKeyId, ca.SubjectKeyId) || ca.KeyUsage&x509.KeyUsageCertSign == 0 || !ca.MaxPathLenZero || leaf.IsCA {
		t.Errorf("authority: %+v\nleaf: %+v", ca, leaf)
	}
	if bytes.Contains(must(l.PEM(false)), []byte("KEY-")) || bytes.Contains(must(l.PEM(true)), []byte("KEY-")) {
		t.Error("the private key is published")
	}
}

func TestCertificatesAreReusedRenewedAndBounded(t *testing.T) {
	l, clock := NewLocal(Names{}, nowhere, quiet), clockx.NewShiftable(clockx.Real())
	l.clock = clock
	if first := leafFor(l, "localhost", "127.0.0.1"); !first.Equal(leafFor(l, "localhost", "127.0.0.1")) {
		t.Error("a second handshake got another certificate")
	}
	clock.Advance(2 * leafLife)
	if err := verify(leafFor(l, "localhost", "127.0.0.1"), must(l.PEM(false)), "localhost", clock.Now()); err != nil {
		t.Error(err)
	}
	for port := range maxLeaves + 1 {
		leafFor(l, fmt.Sprint("localhost:", port), "127.0.0.1")
	}
	if len(l.leaves) > maxLeaves {
		t.Errorf("%d certificates are kept", len(l.leaves))
	}
}

func TestAnAuthorityThatWasNotKeptIsNotUsed(t *testing.T) {
	full := errors.New("disk full")
	l := NewLocal(Names{}, func([]byte) ([]byte, error) { return nil, full }, quiet)
	if _, err := l.PEM(false); !errors.Is(err, full) {
		t.Fatal(err)
	}
	l.keep = nowhere
	must(l.PEM(false))
}

func TestCheckHost(t *testing.T) {
	for host, good := range map[string]bool{
		"Bus.example.": true, "a_b": true, "10.0.0.1": true, "[::1]": true,
		"": false, "bus:5671": false, "*.example": false, "https://bus": false, "a b": false, "bücher.example": false,
	} {
		if err := CheckHost(host); (err == nil) != good {
			t.Errorf("%q: %v", host, err)
		}
	}
}

// userFolder gives the test a configuration folder of its own, and returns the authority's file in it.
func userFolder(t *testing.T) string {
	for _, variable := range []string{"XDG_CONFIG_HOME", "HOME", "AppData"} {
		t.Setenv(variable, t.TempDir())
	}
	return filepath.Join(must(os.UserConfigDir()), "peeklock", "ca-key.pem")
}

func TestServersThatStartTogetherShareOneAuthority(t *testing.T) {
	path := userFolder(t)
	var all sync.WaitGroup
	pems := make([][]byte, 8)
	for i := range pems {
		all.Go(func() { pems[i] = must(NewLocal(Names{}, InUserFolder(quiet), quiet).PEM(false)) })
	}
	all.Wait()
	for _, pem := range pems {
		if !bytes.HasPrefix(must(os.ReadFile(path)), pem) {
			t.Fatal("a server uses an authority that is not the file's")
		}
	}
	if mode := must(os.Stat(path)).Mode(); runtime.GOOS != "windows" && mode != 0o600 || len(must(os.ReadDir(filepath.Dir(path)))) != 1 {
		t.Errorf("the mode is %v, and the folder has %v", mode, must(os.ReadDir(filepath.Dir(path))))
	}
}

func TestWithoutAUsableFileTheAuthorityIsInMemory(t *testing.T) {
	path := userFolder(t)
	if err := createWhole(path, []byte("damaged")); err != nil {
		t.Fatal(err)
	}
	for _, mention := range []string{"delete it", "defined"} {
		var log bytes.Buffer
		must(NewLocal(Names{}, InUserFolder(slog.New(slog.NewTextHandler(&log, nil))), quiet).PEM(false))
		if !strings.Contains(log.String(), "after each start") || !strings.Contains(log.String(), mention) && runtime.GOOS == "linux" {
			t.Errorf("no %q in: %s", mention, &log)
		}
		for _, variable := range []string{"XDG_CONFIG_HOME", "HOME", "AppData"} {
			t.Setenv(variable, "")
		}
	}
	if string(must(os.ReadFile(path))) != "damaged" {
		t.Error("the user's file was replaced")
	}
}
