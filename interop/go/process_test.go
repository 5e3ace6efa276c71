package interop

import (
	"bufio"
	"bytes"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// process is a run of the binary. The end of its test kills it.
type process struct {
	t   *testing.T
	cmd *exec.Cmd

	ready            chan struct{} // closed once connectionString is set
	connectionString string

	exited chan struct{} // closed once all output is read, and stderr is safe to read
	stderr bytes.Buffer
}

// command runs the binary in an empty folder, and without the developer's own
// settings, which could name a real server.
func command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	path, err := binary()
	check(t, err)
	cmd := exec.Command(path, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PEEKLOCK_") })
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// serveCommand serves a folder, or a database by its URL, on a free port, with the two usual queues.
func serveCommand(t *testing.T, store string) *exec.Cmd {
	t.Helper()
	flag := "--data"
	if strings.HasPrefix(store, "postgres://") {
		flag = "--store"
	}
	return command(t, "serve", "--listen", "127.0.0.1:0", flag, store, "--queue", orders, "--session-queue", carts)
}

// serve returns once the server is ready.
func serve(t *testing.T, store string) *process {
	t.Helper()
	p := launch(t, serveCommand(t, store))
	p.wantReady()
	return p
}

func launch(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, ready: make(chan struct{}), exited: make(chan struct{})}
	cmd.Stderr = &p.stderr
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	go func() {
		defer close(p.exited)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if i := strings.Index(lines.Text(), "Endpoint=sb://"); i >= 0 && p.connectionString == "" {
				p.connectionString = lines.Text()[i:]
				close(p.ready)
			}
		}
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
	}()
	t.Cleanup(func() {
		p.kill()
		log := p.stderr.String()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Error("the server raced or panicked")
		}
		if t.Failed() && log != "" {
			t.Logf("stderr of %q:\n%s", cmd.Args[1:], log)
		}
	})
	return p
}

// becomesReady waits until the server is ready or has exited.
func (p *process) becomesReady() bool {
	p.t.Helper()
	select {
	case <-p.ready:
	case <-p.exited:
	case <-patient(p.t).Done():
		p.t.Fatal("the server is neither ready nor gone")
	}
	return closed(p.ready)
}

func (p *process) wantReady() {
	p.t.Helper()
	if !p.becomesReady() {
		p.t.Fatalf("the server ended before it was ready: %v", p.cmd.ProcessState)
	}
}

func (p *process) exitCode() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-patient(p.t).Done():
		p.t.Fatal("the process does not exit")
	}
	return p.cmd.ProcessState.ExitCode()
}

// wantFailure expects the process to exit by itself, and to name the cause.
func (p *process) wantFailure(cause string) {
	p.t.Helper()
	if p.exitCode() <= 0 {
		p.t.Fatalf("the process ended with %q, want a failing exit status", p.cmd.ProcessState)
	}
	wantText(p.t, p.stderr.String(), cause)
}

func (p *process) stop(signal os.Signal) {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(signal))
	equal(p.t, "exit status", p.exitCode(), 0)
}

// kill sends SIGKILL, and returns once the process is gone.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it is gone already
	<-p.exited
}

func (p *process) port() string {
	p.t.Helper()
	_, port, err := net.SplitHostPort(endpoint.FindStringSubmatch(p.connectionString)[1])
	check(p.t, err)
	return port
}

func (p *process) addr() string { return "127.0.0.1:" + p.port() }

// connect uses the official emulator's connection string, with the port added.
func (p *process) connect(queue string) *app {
	p.t.Helper()
	return connect(p.t, through("localhost:"+p.port(), emulatorConnectionString), queue)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
