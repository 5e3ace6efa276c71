package outbound_test

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/outbound"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// network resolves every name to the same addresses, and records dials. It opens
// no socket: a dial fails, or gives a pipe to peer.
type network struct {
	addrs string
	peer  func(net.Conn)

	mu      sync.Mutex
	dialled []string
}

func (n *network) client(t *testing.T, dev bool) *outbound.Client {
	return newClient(t, outbound.Options{Dev: dev, Resolve: n.resolve, Dial: n.dial})
}

func (n *network) resolve(context.Context, string) (addrs []netip.Addr, err error) {
	for text := range strings.FieldsSeq(n.addrs) {
		addr, err := netip.ParseAddr(text)
		if err != nil {
			return nil, errors.New("no such host")
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

func (n *network) dial(_ context.Context, to netip.AddrPort) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dialled = append(n.dialled, to.String())
	if n.peer == nil {
		return nil, errors.New("nobody listens")
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		n.peer(far)
	}()
	return near, nil
}

func (n *network) wantDialled(t *testing.T, want string) {
	t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if got := strings.Join(n.dialled, " "); got != want {
		t.Errorf("with %q: dialled %q, want %q", n.addrs, got, want)
	}
}

func newClient(t *testing.T, options outbound.Options) *outbound.Client {
	c := outbound.New(options)
	t.Cleanup(c.Close)
	return c
}

func get(ctx context.Context, c *outbound.Client, url string, limits outbound.Limits) (*outbound.Reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return c.Do(request, limits)
}

func wantClass(t *testing.T, what string, err, class error) {
	t.Helper()
	if !errors.Is(err, class) || strings.Contains(fmt.Sprint(err), "secret") {
		t.Errorf("%.80s: got %v, want %v and no secret", what, err, class)
	}
}

func TestForbiddenAddressesAreNeverDialled(t *testing.T) {
	for addr := range strings.FieldsSeq(`169.254.169.254 169.254.170.2 0.0.0.0 0.1.2.3 224.0.0.1 255.255.255.255
		168.63.129.16 100.100.100.200 192.0.0.192 :: fe80::1 fe80::1%eth0 ff02::1 fd00:ec2::254 fd00:ec2::254%eth0 fd20:ce::254
		::ffff:169.254.169.254 ::ffff:168.63.129.16 ::ffff:0.0.0.0 ::169.254.169.254 ::ffff:0:a9fe:a9fe 2002:a9fe:a9fe::1
		64:ff9b::a9fe:a9fe 64:ff9b::a83f:8110%eth0 64:ff9b:1::a9fe:a9fe 64:ff9b:1:a9fe:a9:fe00:: 64:ff9b:1:a9:fe:a9fe:: 64:ff9b:1:0:a9:fea9:fe00:0`) {
		n := &network{addrs: addr}
		c := n.client(t, true)
		literal := strings.ReplaceAll(net.JoinHostPort(addr, "80"), "%", "%25")
		for _, base := range []string{"https://hook.test", "http://hook.test", "https://" + literal, "http://" + literal} {
			_, err := get(t.Context(), c, base+"/?code=secret", outbound.Limits{})
			wantClass(t, addr+" at "+base, err, outbound.ErrRefused)
		}
		wantClass(t, literal, c.Check("https://"+literal), outbound.ErrRefused)
		n.wantDialled(t, "")
	}
}

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://proxy.test:3128")
	for _, test := range []struct {
		url, addrs, dialled string
		dev                 bool
		class               error
	}{
		{"https://hook.test", "169.254.169.254 192.0.2.1 fe80::1 2001:db8::1", "192.0.2.1:443 [2001:db8::1]:443", false, outbound.ErrConnection},
		{"https://hook.test:8", "10.0.0.1 64:ff9b::c000:201 64:ff9b:1::c000:201", "10.0.0.1:8 [64:ff9b::c000:201]:8 [64:ff9b:1::c000:201]:8", false, outbound.ErrConnection},
		{"https://2852039166", "169.254.169.254", "", false, outbound.ErrRefused},
		{"http://localhost", "192.0.2.1", "", false, outbound.ErrRefused},
		{"http://localhost", "64:ff9b::7f00:1", "", false, outbound.ErrRefused},
		{"http://localhost", "192.0.2.1 ::ffff:127.0.0.1 ::1", "127.0.0.1:80 [::1]:80", false, outbound.ErrConnection},
		{"http://hook.test", "192.0.2.1", "", false, outbound.ErrRefused},
		{"http://hook.test", "192.0.2.1", "192.0.2.1:80", true, outbound.ErrConnection},
		{"https://me:secret@hook.test", "", "", false, outbound.ErrResolution},
		{"https://hook.test", "unknown", "", false, outbound.ErrResolution},
	} {
		n := &network{addrs: test.addrs}
		_, err := get(t.Context(), n.client(t, test.dev), test.url+"/secret?code=secret", outbound.Limits{})
		wantClass(t, test.url, err, test.class)
		n.wantDialled(t, test.dialled)
	}
}

func TestCheckURL(t *testing.T) {
	for url, fix := range map[string]string{
		"https://hook.test/a?b": "", "HTTP://LocalHost.:1/": "", "http://app.localhost": "", "http://127.9.9.9": "", "http://[::1]:80": "",
		"http://me:secret@hook.test/?secret": "use https", "http://notlocalhost": "--dev", "http://10.0.0.1": "--dev",
		"": "https://", "me:secret@hook.test": "https://", "file:///secret": "https://", "https:///?secret": "no host",
		"https://me:secret/@hook.test": "malformed", "https://hook.test:65536": "65535", "https://hook.test:0": "65535",
		"https://hook.test/?" + strings.Repeat("secret", 3000): "shorten",
	} {
		err := outbound.CheckURL(url, false)
		if fix == "" {
			wantClass(t, url, err, nil)
		} else if wantClass(t, url, err, outbound.ErrRefused); !strings.Contains(fmt.Sprint(err), fix) {
			t.Errorf("%.80s: got %v, want it to say %q", url, err, fix)
		}
	}
}

func TestACallEnds(t *testing.T) {
	answering := func(text string) func(net.Conn) {
		return func(conn net.Conn) {
			if _, err := bufio.NewReader(conn).ReadString('\n'); err == nil && text != "" {
				fmt.Fprint(conn, text)
			}
			_, _ = io.Copy(io.Discard, conn) // until the client hangs up
		}
	}
	for name, test := range map[string]struct {
		scheme, answer string
		interrupt      error
		class          error
		after          time.Duration
	}{
		"silence":           {"http", "", nil, outbound.ErrTimeout, time.Minute},
		"silent handshake":  {"https", "", nil, outbound.ErrTimeout, time.Minute},
		"stalled body":      {"http", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", nil, outbound.ErrTimeout, time.Minute},
		"switched protocol": {"http", "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n", nil, nil, 0},
		"echo":              {"http", "GET /?code=secret HTTP/1.1\r\n\r\n", nil, outbound.ErrConnection, 0},
		"close":             {"http", "", outbound.ErrClosed, outbound.ErrClosed, time.Second},
		"cancel":            {"https", "", context.Canceled, context.Canceled, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := (&network{addrs: "127.0.0.1", peer: answering(test.answer)}).client(t, false)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			began := clockx.Real().Now()
			if interrupt := map[error]func(){outbound.ErrClosed: c.Close, context.Canceled: cancel}[test.interrupt]; interrupt != nil {
				clockx.Real().At(began.Add(time.Second), interrupt)
			}
			_, err := get(ctx, c, test.scheme+"://localhost/?code=secret", outbound.Limits{Timeout: time.Minute})
			wantClass(t, name, err, test.class)
			if took := clockx.Real().Now().Sub(began); took != test.after {
				t.Errorf("%s ended after %v, want %v", name, took, test.after)
			}
		})
	}
}

func TestReplies(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
		case "/packed":
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			defer packed.Close()
			fmt.Fprint(packed, strings.Repeat("a", 5000))
		default:
			user, password, _ := r.BasicAuth()
			fmt.Fprint(w, user, " ", password)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	_, err := get(t.Context(), newClient(t, outbound.Options{}), server.URL+"/?secret", outbound.Limits{})
	wantClass(t, "an unknown root", err, outbound.ErrConnection)

	c := newClient(t, outbound.Options{Roots: []*x509.Certificate{server.Certificate()}})
	reply, err := get(t.Context(), c, strings.Replace(server.URL, "//", "//me:pw@", 1), outbound.Limits{MaxReply: 5})
	if err != nil || string(reply.Body) != "me pw" {
		t.Errorf("a reply at the limit: %+v, %v", reply, err)
	}
	reply, err = get(t.Context(), c, server.URL+"/packed", outbound.Limits{MaxReply: 4999})
	if !errors.Is(err, outbound.ErrReplyTooLarge) || reply.Status != 200 || len(reply.Body) != 4999 {
		t.Errorf("a reply over the limit: %v", err)
	}
	reply, err = get(t.Context(), c, server.URL+"/moved", outbound.Limits{})
	if err != nil || reply.Status != 307 || reply.Header.Get("Location") != "/" {
		t.Errorf("a redirect: %+v, %v", reply, err)
	}
	response, err := (&http.Client{Transport: c.Transport(outbound.Limits{})}).Get(server.URL + "/moved")
	if err != nil || response.StatusCode != 307 {
		t.Fatalf("a redirect through an http.Client: %+v, %v", response, err)
	}
	response.Body.Close()

	request, _ := http.NewRequest(http.MethodGet, server.URL, nil)
	request.Header.Set("X-Key", "secret\n")
	_, err = c.Do(request, outbound.Limits{})
	wantClass(t, "a bad header", err, outbound.ErrRefused)

	c.Close()
	_, err = get(t.Context(), c, server.URL, outbound.Limits{})
	wantClass(t, "after Close", err, outbound.ErrClosed)
}

func TestRetryAfter(t *testing.T) {
	const none = -1
	synctest.Test(t, func(t *testing.T) { // where it is the start of 2000
		for lines, want := range map[string]time.Duration{
			"Retry-After: 7": 7 * time.Second, "Retry-After: 0": 0, "Retry-After: 1.5": 1500 * time.Millisecond,
			"Retry-After: 99999999999999999999": math.MaxInt64,
			"Retry-After: 7|retry-after-ms: 20": 20 * time.Millisecond, "x-ms-retry-after-ms: 30": 30 * time.Millisecond,
			"Retry-After: Sat, 01 Jan 2000 00:01:00 GMT": time.Minute, "Retry-After: Fri, 31 Dec 1999 00:00:00 GMT": 0,
			"Retry-After: Sat, 01 Jan 2000 05:01:00 GMT|Date: Sat, 01 Jan 2000 05:00:00 GMT": time.Minute,
			"Other: 1": none, "Retry-After: -1": none, "Retry-After: NaN": none, "Retry-After: 1e3": none, "Retry-After: soon": none,
		} {
			header := http.Header{}
			for line := range strings.SplitSeq(lines, "|") {
				name, value, _ := strings.Cut(line, ": ")
				header.Set(name, value)
			}
			if got, ok := outbound.RetryAfter(header); ok != (want != none) || ok && got != want {
				t.Errorf("%s: got %v, %v, want %v", lines, got, ok, want)
			}
		}
	})
}
