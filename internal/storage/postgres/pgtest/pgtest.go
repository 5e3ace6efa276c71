// Package pgtest runs a real PostgreSQL for tests, on a free loopback port.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/listener/porttest"
)

// Password is that of the user in every URL. The server does not ask for it.
const Password = "never-to-be-shown"

// ErrAbsent is returned where PostgreSQL is not installed.
var ErrAbsent = errors.New("no initdb on PATH or in /usr/lib/postgresql/*/bin: install PostgreSQL")

// Server is a PostgreSQL with its data in a temporary folder.
type Server struct {
	Addr string // 127.0.0.1:PORT, the same after a restart

	bin, dir string
	settings []string
	freePort func()

	mu      sync.Mutex
	process *os.Process // nil while it is stopped
	exited  chan struct{}
}

// Find returns [ErrAbsent] if PostgreSQL is not installed.
func Find() error {
	_, err := findBin()
	return err
}

// Require skips a test loudly if PostgreSQL is absent, or fails it under CI=true.
func Require(t testing.TB) {
	t.Helper()
	if err := Find(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		fmt.Fprintf(os.Stderr, "SKIPPED: %s did NOT run: %v\n", t.Name(), err)
		t.Skip(err)
	}
}

// New starts a server that ends with the test. Settings are as for [Launch].
func New(t testing.TB, settings ...string) *Server {
	t.Helper()
	Require(t)
	s, err := Launch(settings...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Launch starts a server that the caller closes. Settings are NAME=VALUE. It does not
// sync unless they say fsync=on: killing it loses nothing while the machine stays up.
func Launch(settings ...string) (_ *Server, err error) {
	s := &Server{settings: settings, freePort: func() {}}
	if s.bin, err = findBin(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "pg"); err != nil { // a test's own folder is closed to other users
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	initdb, err := s.command("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--no-sync")
	if err != nil {
		return nil, err
	}
	if out, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, out)
	}
	addr, freePort, err := porttest.Reserve("127.0.0.1")
	if err != nil {
		return nil, err
	}
	s.Addr, s.freePort = addr, freePort
	if err = s.Start(); err != nil {
		return nil, err
	}
	return s, nil
}

func findBin() (string, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is valid
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 {
		return "", ErrAbsent
	}
	initdb, err := filepath.EvalSymlinks(found[len(found)-1])
	return filepath.Dir(initdb), err
}

func (s *Server) command(name string, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command(filepath.Join(s.bin, name), append([]string{"-D", filepath.Join(s.dir, "data")}, args...)...)
	cmd.Dir, cmd.Env = s.dir, []string{"LC_ALL=C"}
	return cmd, runUnprivileged(cmd, s.dir)
}

// URL returns the URL of a database.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("postgres://test:%s@%s/%s?sslmode=disable", Password, s.Addr, database)
}

// CreateDatabase returns the URL of a new, empty database.
func (s *Server) CreateDatabase() (string, error) { return CreateBeside(s.URL("postgres")) }

// Variable is set by scripts/postgres-test.sh to a URL for [CreateBeside]. The SDK suites then run on PostgreSQL.
const Variable = "INTEROP_POSTGRES"

// CreateBeside returns the URL of a new, empty database on the server that another URL names.
func CreateBeside(other string) (string, error) {
	address, err := url.Parse(other)
	if err != nil {
		return "", err
	}
	name := "test" + strings.ToLower(rand.Text()[:12])
	address.Path = "/" + name
	_, err = Query(other, "CREATE DATABASE "+name)
	return address.String(), err
}

// Database is [Server.CreateDatabase] for a test.
func (s *Server) Database(t testing.TB) string {
	t.Helper()
	url, err := s.CreateDatabase()
	if err != nil {
		t.Fatal(err)
	}
	return url
}

// Query runs statements on a connection of their own, and returns the first value that the last gives, if any.
func Query(url, sql string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results[len(results)-1].Rows) == 0 {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

// Start starts a server that was stopped or killed, and returns once it takes connections.
func (s *Server) Start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	host, port, _ := net.SplitHostPort(s.Addr)
	args := []string{"-h", host, "-p", port, "-k", "", "-c", "fsync=off"}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	cmd, err := s.command("postgres", args...)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	const ready = "ready to accept connections"
	starts := strings.Count(s.Log(), ready)
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	alive, died := context.WithTimeout(context.Background(), time.Minute)
	go func() {
		_ = cmd.Wait() // the log says why
		died()
		close(exited)
	}()
	for system := clockx.Real(); strings.Count(s.Log(), ready) == starts; {
		if clockx.SleepUntil(alive, system, system.Now().Add(10*time.Millisecond)) != nil {
			return fmt.Errorf("postgres did not start:\n%s", s.Log())
		}
	}
	return nil
}

// Log returns all that the server has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log")) // there is none before the first start
	return string(text)
}

// Pid is that of the server's first process, whose children the others are. The server must be running.
func (s *Server) Pid() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process.Pid
}

// Stop shuts the server down in good order, without waiting for its clients.
func (s *Server) Stop() { s.signal(os.Interrupt) }

// Kill ends all the server's processes at once, so that its next start is a recovery from a crash.
func (s *Server) Kill() { s.signal(quit) }

func (s *Server) signal(signal os.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		_ = s.process.Signal(signal) // it may have ended by itself
		<-s.exited
		s.process = nil
	}
}

// Close ends the server and removes its data.
func (s *Server) Close() {
	s.Kill()
	s.freePort()
	os.RemoveAll(s.dir)
}
