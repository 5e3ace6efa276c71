package sink

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/internal/outbound"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestNamesAreAzures(t *testing.T) {
	at := time.Date(2026, 1, 9, 6, 59, 0, 0, time.FixedZone("", 3600))
	if got := Name("orders", "audit", at, "g"); got != "orders/AUDIT/2026/1/9/5/g.json" {
		t.Error(got)
	}
	if got := NamespaceName("ns", "orders", "audit", at, "g"); got != "ns/orders/audit/2026/1/9/5/g.json" {
		t.Error(got)
	}
}

func TestFolderKeepsOneCopyOfARepeatedWrite(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	for _, body := range []string{"[1]", "[2]"} {
		if err := Folder(dir).Write(t.Context(), "t/S/a.json", []byte(body)); err != nil {
			t.Fatal(err)
		}
	}
	files, _ := os.ReadDir(filepath.Join(dir, "t/S"))
	if body, _ := os.ReadFile(filepath.Join(dir, "t/S/a.json")); len(files) != 1 || string(body) != "[2]" {
		t.Errorf("files %v, body %q", files, body)
	}
	for _, name := range []string{"../out.json", "t/S/a.json/below.json"} {
		if err := Folder(dir).Write(t.Context(), name, nil); err == nil {
			t.Errorf("%s was written", name)
		}
	}
}

// offline is a client that can reach nothing.
func offline(t *testing.T) *outbound.Client {
	client := outbound.New(outbound.Options{
		Resolve: func(context.Context, string) ([]netip.Addr, error) { return nil, errors.New("offline") },
		Dial:    func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, errors.New("offline") },
	})
	t.Cleanup(client.Close)
	return client
}

func TestContainerAddresses(t *testing.T) {
	for _, c := range []struct{ address, name, want string }{
		{"UseDevelopmentStorage=true", "dead", "http://127.0.0.1:10000/devstoreaccount1/dead"},
		{"AccountName=a;AccountKey=SECRETAA;EndpointSuffix=test", "dead", "https://a.blob.test/dead"},
		{"BlobEndpoint=https://a.test;SharedAccessSignature=sig=SECRET", "dead", "https://a.test/dead"},
		{"https://a.test/dead?sig=SECRET", "", "https://a.test/dead"},
		{"https://a.test/dead?sig=SECRET", "dead", "https://a.test/dead"},
		{"https://a.test/?sig=SECRET", "dead", "https://a.test/dead"},
		{"https://a.test/?sig=SECRET", "", "names no container"},
		{"https://a.test/dead", "", "must carry a shared access signature"},
		{"http://a.test/dead?sig=SECRET", "", "plain http"},
		{"AccountName=a;AccountKey=SECRET!", "dead", "base64 AccountKey"},
		{"UseDevelopmentStorage=true", "Dead", "not a container's name"},
		{"UseDevelopmentStorage=true", "", "not a container's name"},
	} {
		var got string
		if container, err := NewContainer(c.address, c.name, offline(t)); err != nil {
			got = err.Error()
		} else {
			got = container.URL()
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "SECRET") {
			t.Errorf("%s, %q: got %q, want %q", c.address, c.name, got, c.want)
		}
	}
}

func TestContainerIsCreatedAndWritten(t *testing.T) {
	var mu sync.Mutex
	var created bool
	blobs := map[string]string{}
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		status := http.StatusCreated
		switch {
		case r.URL.Query().Get("sig") != "SECRET" || strings.Join(r.Header.Values("X-Ms-Version"), ",") != apiVersion:
			w.Header().Set("X-Ms-Error-Code", "AuthenticationFailed")
			w.WriteHeader(http.StatusForbidden)
			_, _ = io.WriteString(w, r.URL.String())
			return
		case r.URL.Query().Get("restype") == "container":
			created = true
		case !created:
			w.Header().Set("X-Ms-Error-Code", "ContainerNotFound")
			status = http.StatusNotFound
		default:
			blobs[r.URL.Path] = r.Header.Get("X-Ms-Blob-Content-Type") + " " + string(body)
		}
		w.WriteHeader(status)
	}))
	defer storage.Close()
	calls := outbound.New(outbound.Options{})
	defer calls.Close()
	write := func(signature string, calls *outbound.Client) error {
		container, err := NewContainer(storage.URL+"/account?sig="+signature, "dead", calls)
		if err != nil {
			t.Fatal(err)
		}
		return container.Write(t.Context(), "t/S/a.json", []byte("[1]"))
	}
	if err := write("SECRET", calls); err != nil || blobs["/account/dead/t/S/a.json"] != "application/json [1]" {
		t.Errorf("error %v, blobs %v", err, blobs)
	}
	if err := write("OLDSECRET", calls); err == nil || !strings.HasSuffix(err.Error(), `/account/dead answered 403 "AuthenticationFailed"`) {
		t.Errorf("with a wrong signature: %v", err)
	}
	if err := write("SECRET", offline(t)); !errors.Is(err, outbound.ErrConnection) || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("with no connection: %v", err)
	}
}
