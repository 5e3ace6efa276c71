// Package etcdtest runs a real etcd for a test.
package etcdtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/listener/porttest"
)

// version is the one that scripts/etcd.sh installs.
const version = "3.4.16"

const loopback = "127.0.0.1"

// Server is an etcd of one member. It is not safe for concurrent use.
type Server struct {
	t                   testing.TB
	binary, dir         string
	address, peer, kind string
	flags               []string
	process             *os.Process
	ended               chan struct{}
}

// Start runs an etcd until the test ends. If none is installed it skips the
// test, or fails it where CI is true. With --cert-file among flags, it serves TLS.
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	return StartOn(t, loopback, flags...)
}

// StartOn is [Start] for clients that dial another of this machine's addresses.
func StartOn(t testing.TB, host string, flags ...string) *Server {
	t.Helper()
	s := &Server{t: t, binary: Binary(t), dir: t.TempDir(), flags: flags, kind: "http://"}
	if strings.Contains(strings.Join(flags, " "), "--cert-file") {
		s.kind = "https://"
	}
	s.address, s.peer = reserve(t, host), reserve(t, loopback)
	t.Cleanup(s.Stop)
	s.Restart()
	return s
}

// Binary returns the path of etcd. Without one it skips or fails, as [Start] does.
func Binary(t testing.TB) string {
	t.Helper()
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if path, err := exec.LookPath(filepath.Join(dir, ".tools", "etcd-"+version, "bin", "etcd")); err == nil {
			return path
		}
	}
	path, err := exec.LookPath("etcd")
	if err != nil {
		const missing = "etcd is not installed: run scripts/etcd.sh"
		if os.Getenv("CI") == "true" {
			t.Fatal(missing)
		}
		fmt.Fprintf(os.Stderr, "SKIPPED %s: %s\n", t.Name(), missing)
		t.Skip(missing)
	}
	return path
}

// Address returns the HOST:PORT for clients, which does not change.
func (s *Server) Address() string { return s.address }

// Signal sends a signal to the running server, such as one that pauses it.
func (s *Server) Signal(signal os.Signal) {
	s.t.Helper()
	if err := s.process.Signal(signal); err != nil {
		s.t.Fatal(err)
	}
}

// Stop kills the server, if it runs, and keeps its data.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Kill() // it may have ended by itself
		<-s.ended
		s.process = nil
	}
}

// Wipe stops the server and deletes its data.
func (s *Server) Wipe() {
	s.t.Helper()
	s.Stop()
	if err := os.RemoveAll(filepath.Join(s.dir, "data")); err != nil {
		s.t.Fatal(err)
	}
}

// Restart stops the server, if it runs, and starts it on the same address.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	if err := s.run(); err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) run() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	client, peer := s.kind+s.address, "http://"+s.peer
	cmd := exec.Command(s.binary, append([]string{
		"--name=test", "--data-dir=" + filepath.Join(s.dir, "data"), "--initial-cluster=test=" + peer,
		"--listen-client-urls=" + client, "--advertise-client-urls=" + client,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer,
		"--heartbeat-interval=20", "--election-timeout=100", // so that it elects itself at once
	}, s.flags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	endWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	running, exited := context.WithCancel(context.Background())
	ended := make(chan struct{})
	s.process, s.ended = cmd.Process, ended
	go func() {
		_ = cmd.Wait() // its log says more
		exited()
		close(ended)
	}()

	ctx, cancel := context.WithTimeout(running, 30*time.Second)
	defer cancel()
	for clock := clockx.Real(); ; {
		gaveUp := clockx.SleepUntil(ctx, clock, clock.Now().Add(20*time.Millisecond))
		said, _ := os.ReadFile(log.Name())
		if gaveUp != nil {
			s.Stop()
			return fmt.Errorf("etcd did not start:\n%s", said)
		}
		if strings.Contains(string(said), "ready to serve client requests") {
			return nil
		}
	}
}

func reserve(t testing.TB, host string) string {
	t.Helper()
	address, release, err := porttest.Reserve(host)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return address
}
