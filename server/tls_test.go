package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/store/pebblestore"
)

// fetchAs gets a URL from s, whatever its host, and trusts the authorities in ca.
func fetchAs(s *Server, url string, ca []byte) (status int, body []byte, err error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	response, err := (&http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{RootCAs: roots},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, s.Addrs()[0].String())
		},
	}}).Get(url)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

func wantStatusOf(t *testing.T, s *Server, url string, ca []byte, want int) []byte {
	t.Helper()
	status, body, err := fetchAs(s, url, ca)
	if status != want {
		t.Fatalf("%s: got %d %.200q (%v), want %d", url, status, body, err, want)
	}
	return body
}

func TestTheAuthorityOutlivesARestartAndARestore(t *testing.T) {
	dir, restored := t.TempDir(), t.TempDir()
	s := must(start(t, Config{DataDir: dir, Dev: true}))
	ca := wantStatusOf(t, s, "http://localhost/-/ca.pem", nil, 200)
	backup := wantStatusOf(t, s, "https://localhost/-/api/backup", ca, 200)
	stop(t, s)
	if err := pebblestore.Restore(restored, bytes.NewReader(backup)); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{dir, restored} {
		wantStatusOf(t, must(start(t, Config{DataDir: dir})), "https://127.0.0.1/health", ca, 200)
	}
	if _, _, err := fetchAs(must(start(t, Config{Memory: true})), "https://localhost/health", ca); err == nil {
		t.Error("another server has the same authority")
	}
}

func TestOnlyUserCAUsesTheUsersFolderAndOnlyWhenAsked(t *testing.T) {
	home := t.TempDir()
	for _, variable := range []string{"XDG_CONFIG_HOME", "HOME", "AppData"} {
		t.Setenv(variable, home)
	}
	must(must(start(t, Config{Memory: true})).CACertificate())
	first := must(start(t, Config{Memory: true, UserCA: true}))
	if made := must(os.ReadDir(home)); len(made) > 0 {
		t.Fatalf("made %v", made)
	}
	wantStatusOf(t, must(start(t, Config{Memory: true, UserCA: true})), "https://localhost/health", must(first.CACertificate()), 200)
}

func TestHostsAreCheckedWhereTheKeyIsNoSecret(t *testing.T) {
	known := []Key{{Name: "k", Secret: connstr.WellKnownKey, Rights: []string{"Send"}}}
	for _, tc := range []struct {
		config Config
		url    string
		want   int
	}{
		{Config{}, "http://localhost", 401},
		{Config{}, "http://rebound.example", 403},
		{Config{Hosts: []string{"bus.example"}}, "https://bus.example", 401},
		{Config{RootKey: "mine"}, "http://proxied.example", 401},
		{Config{RootKey: "mine", Keys: known}, "http://rebound.example", 403},
		{Config{RootKey: "mine", Dev: true}, "http://rebound.example", 403},
		{Config{Dev: true}, "https://servicebus-emulator:5300", 200},
	} {
		tc.config.Memory = true
		s := must(start(t, tc.config))
		wantStatusOf(t, s, tc.url+"/-/api/backup", must(s.CACertificate()), tc.want)
	}
}

func TestTheOperatorsCertificate(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // its certificate is for example.com
	donor.Close()
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey))})
	file := filepath.Join(t.TempDir(), "both.pem")
	if err := os.WriteFile(file, append(key, cert...), 0o600); err != nil {
		t.Fatal(err)
	}
	s := must(start(t, Config{Memory: true, TLSCertFile: file, TLSKeyFile: file}))
	wantStatusOf(t, s, "https://example.com/-/api/backup", cert, 401)
	wantStatusOf(t, s, "https://example.com/-/ca.pem", cert, 404)
	if _, err := s.CACertificate(); err == nil || !strings.HasPrefix(s.TLSConnectionString(), "Endpoint=sb://example.com:") {
		t.Errorf("%v, %s", err, s.TLSConnectionString())
	}
}

// bound is a listener that has only an address, so that no test opens a port to other machines.
type bound struct {
	net.Listener
	ip string
}

func (b bound) Addr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(b.ip), Port: 1} }

func TestTheConnectionStringWorksForThoseWhoCanReachTheServer(t *testing.T) {
	for _, tc := range []struct {
		ip     string
		config Config
		host   string
		tls    bool
	}{
		{"::1", Config{Hosts: []string{"bus"}}, "[::1]:1", false},
		{"::", Config{}, "localhost:1", false},
		{"192.0.2.1", Config{}, "192.0.2.1:1", true},
		{"::", Config{Dev: true}, "localhost:1", false},
		{"192.0.2.1", Config{AllowPlaintext: true}, "192.0.2.1:1", false},
		{"::", Config{Hosts: []string{"bus", "other"}}, "bus:1", true},
	} {
		s := &Server{
			sockets: []net.Listener{bound{ip: tc.ip}}, local: tc.ip == "::1", config: tc.config,
			identity: &identity{}, access: &access{root: auth.Key{Name: "n", Secret: "s"}},
		}
		if got := must(connstr.Parse(s.ConnectionString())); got.Host != tc.host || got.TLS != tc.tls {
			t.Errorf("%+v: got %v", tc, got)
		}
		if all := s.PrintableConnectionStrings(); must(connstr.Parse(all[len(all)-1])).TLS != s.refusesPlainText() {
			t.Errorf("%+v: printed %q", tc, all)
		}
	}
}

func TestTheStringForOtherMachinesDoesNotNameTheirOwnLoopback(t *testing.T) {
	machine := must(os.Hostname())
	for _, tc := range []struct {
		ips, hosts []string
		want       string
	}{
		{[]string{"::"}, nil, machine},
		{[]string{"127.0.0.1", "::"}, nil, machine},
		{[]string{"127.0.0.1", "::"}, []string{"bus"}, "bus"},
		{[]string{"127.0.0.1", "192.0.2.1"}, nil, "192.0.2.1"},
	} {
		s := &Server{config: Config{Hosts: tc.hosts}, identity: &identity{}, access: &access{root: auth.Key{Name: "n", Secret: "s"}}}
		for _, ip := range tc.ips {
			s.sockets = append(s.sockets, bound{ip: ip})
		}
		if all := s.PrintableConnectionStrings(); len(all) != 2 || must(connstr.Parse(all[1])).Host != tc.want+":1" {
			t.Errorf("%+v: printed %q", tc, all)
		}
	}
}

func TestDeclaredKeysAndTheRootKey(t *testing.T) {
	settle := func(key auth.Key, allowWellKnown bool) (*access, error) {
		a := must(newAccess(Config{}, []auth.Key{key}, auth.IssuerConfig{}))
		return a, a.settleRootKey("", allowWellKnown, newKeyStore(t))
	}
	if _, err := settle(auth.Key{Name: "any", Secret: connstr.WellKnownKey, Rights: auth.Send}, false); err == nil || !strings.Contains(err.Error(), "--dev") {
		t.Errorf("a file's well-known key off loopback: %v", err)
	}
	if _, err := settle(auth.Key{Name: connstr.RootKeyName, Secret: "mine", Rights: auth.Send}, true); err == nil || !strings.Contains(err.Error(), "Manage") {
		t.Errorf("a weak root key: %v", err)
	}
	if a := must(settle(auth.Key{Name: connstr.RootKeyName, Secret: "mine", Rights: auth.Manage}, true)); len(a.Keys) != 1 || a.root.Secret != "mine" || !a.rootIsChosen {
		t.Errorf("a file's root key must replace the well-known one: %+v", a)
	}

	a := must(newAccess(Config{RootKey: "new"}, []auth.Key{{Name: strings.ToLower(connstr.RootKeyName), Secret: connstr.WellKnownKey, Rights: auth.Manage}}, auth.IssuerConfig{}))
	if err := a.settleRootKey("new", false, nil); err != nil || len(a.Keys) != 1 || a.root.Secret != "new" {
		t.Errorf("the operator's root key must replace a file's: %v, %v", a.Keys, err)
	}
}
