// Host runs a Peeklock server for a test suite in another language, and lets the
// suite arrange it over HTTP. interop/README.md describes the calls.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth/oidctest"
	"github.com/peeklock/peeklock/internal/controls"
	"github.com/peeklock/peeklock/internal/storage/postgres/pgtest"
	"github.com/peeklock/peeklock/server"
)

// owner is the role with every right.
const owner = "Manage"

func main() {
	listen := flag.String("listen", "127.0.0.1:0", "serve on `HOST:PORT`, or on several with commas between them")
	flag.Parse()
	if err := run(strings.Split(*listen, ",")); err != nil {
		log.Fatal(err)
	}
}

func run(listen []string) error {
	dir, err := os.MkdirTemp("", "peeklock-host-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	issuer, stranger := oidctest.Start(), oidctest.Start()
	defer issuer.Close()
	stranger.Close()
	h := &host{clock: clockx.NewShiftable(clockx.Real())}
	h.config = server.Config{Listen: listen, DataDir: filepath.Join(dir, "data"), Clock: h.clock, OIDCIssuer: issuer.URL}
	if beside := os.Getenv(pgtest.Variable); beside != "" {
		h.config.DataDir = ""
		if h.config.Store, err = pgtest.CreateBeside(beside); err != nil {
			return err
		}
	}
	h.config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	if err := h.start(); err != nil {
		return err
	}
	caFile := filepath.Join(dir, "ca.pem")
	ca, err := h.server.CACertificate()
	if err := errors.Join(err, os.WriteFile(caFile, ca, 0o600)); err != nil {
		return errors.Join(err, h.stop())
	}
	control, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return errors.Join(err, h.stop())
	}
	web := &http.Server{Handler: h, ReadHeaderTimeout: time.Minute}
	go web.Serve(control) //nolint:errcheck // it ends only when closed

	err = json.NewEncoder(os.Stdout).Encode(map[string]string{
		"connectionString": h.server.ConnectionString(), "address": h.config.Listen[0], "control": "http://" + control.Addr().String(),
		"caFile": caFile, "tlsConnectionString": h.server.TLSConnectionString(),
		"token": issuer.Token(owner), "foreignToken": stranger.Sign(map[string]any{"iss": issuer.URL, "roles": []string{owner}}),
	})
	if err == nil {
		_, err = io.Copy(io.Discard, os.Stdin) // so it cannot outlive the suite, however that ends
	}
	return errors.Join(err, web.Shutdown(context.Background()), h.stop())
}

type host struct {
	mu     sync.Mutex
	config server.Config
	clock  *clockx.Shiftable
	server *server.Server // nil while it is stopped
}

func (h *host) start() (err error) {
	if h.server != nil {
		return errors.New("the server is running")
	}
	withControls := controls.WithOrder(context.Background(), new(controls.Order)) // under /-/api, without --dev
	if h.server, err = server.Start(withControls, h.config); err == nil {
		h.config.Listen = nil
		for _, addr := range h.server.Addrs() { // the same ports next time
			h.config.Listen = append(h.config.Listen, addr.String())
		}
	}
	return err
}

func (h *host) stop() error {
	running := h.server
	if h.server = nil; running == nil {
		return nil
	}
	return running.Close(context.Background())
}

func (h *host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var c call
	err := decode(r.Body, &c)
	var result any
	if err == nil {
		result, err = h.do(r.Context(), r.URL.Path, &c)
	}
	if err != nil {
		http.Error(w, fmt.Sprintf("%s: %v", r.URL.Path, err), http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(result) // fails only if the suite has gone
}

// decode refuses a misspelt field, which would otherwise test the wrong thing.
func decode(from io.Reader, into any) error {
	d := json.NewDecoder(from)
	d.DisallowUnknownFields()
	if err := d.Decode(into); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
