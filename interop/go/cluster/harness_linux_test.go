package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/internal/cluster/etcdtest"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/storage/postgres/pgtest"
	"github.com/peeklock/peeklock/internal/wire"
)

// A cluster is PostgreSQL, etcd and three nodes. Its methods, and its nodes', belong on the test's goroutine.
type cluster struct {
	t        *testing.T
	database *pgtest.Server
	etcd     *etcdtest.Server
	nodes    []*node
	homes    map[string]*node // of the entities from createOn, while all nodes are up
	names    int
}

// newCluster starts all but the nodes. With separate, each has a network of its own.
func newCluster(t *testing.T, separate bool) *cluster {
	t.Helper()
	pgtest.Require(t)
	etcdtest.Binary(t)
	program, err := binary()
	check(t, err)

	c := &cluster{t: t, homes: map[string]*node{}}
	var store string
	if separate {
		rules, err := os.CreateTemp("", "pg_hba") // the test's own folder is closed to the database's user
		check(t, err)
		t.Cleanup(func() { os.Remove(rules.Name()) })
		_, err = rules.WriteString("host all all samenet trust\n")
		check(t, errors.Join(err, rules.Chmod(0o644), rules.Close()))
		c.database, c.etcd = pgtest.New(t, "listen_addresses=127.0.0.1,"+databaseHost, "hba_file="+rules.Name()), etcdtest.StartOn(t, etcdHost)
		store = strings.Replace(c.database.Database(t), "127.0.0.1", databaseHost, 1)
	} else {
		c.database, c.etcd = pgtest.New(t), etcdtest.Start(t)
		store = c.database.Database(t)
	}
	for i := range 3 {
		n := &node{t: t, number: i, machine: loopbackMachine(), program: program, store: store, log: filepath.Join(t.TempDir(), "log")}
		if separate {
			n.machine = separateMachine(t)
		}
		n.listen, n.address = n.addresses(t)
		n.flags = []string{"serve", "--dev", "--listen", n.listen, "--node-listen", n.address, "--cluster", "etcd://" + c.etcd.Address()}
		t.Cleanup(n.end)
		c.nodes = append(c.nodes, n)
	}
	return c
}

// start starts all the nodes at once.
func (c *cluster) start() {
	c.t.Helper()
	for _, n := range c.nodes {
		n.start()
	}
	c.settle(c.nodes...)
}

func (c *cluster) without(victim *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n == victim })
}

func (c *cluster) at(address string) *node {
	return c.nodes[slices.IndexFunc(c.nodes, func(n *node) bool { return n.address == address })]
}

// settle waits until just these nodes have leases and are healthy, and everything is at its home among them.
func (c *cluster) settle(nodes ...*node) (state wire.Cluster) {
	c.t.Helper()
	var want []string
	for _, n := range nodes {
		want = append(want, n.address)
	}
	slices.Sort(want)
	eventually(c.t, fmt.Sprint("a cluster of ", want), func() error {
		for _, n := range nodes {
			n.wantRunning()
		}
		for _, n := range nodes {
			state = wire.Cluster{}
			if err := errors.Join(n.call("GET", "/health", nil, nil), n.call("GET", "/-/api/cluster", nil, &state)); err != nil {
				return err
			}
			if !slices.Equal(state.Nodes, want) || state.Services == "" {
				return fmt.Errorf("%s sees %+v", n, state)
			}
			for name, owner := range state.Entities {
				if owner == "" || len(nodes) == len(c.nodes) && c.homes[name] != nil && owner != c.homes[name].address {
					return fmt.Errorf("%s is at %q", name, owner)
				}
			}
		}
		return nil
	})
	return state
}

// createOn creates an entity under the first name, from a stem, that falls to a node. All nodes must be up.
func (c *cluster) createOn(home *node, stem string, create func(name string) error) string {
	c.t.Helper()
	for range 100 {
		c.names++
		name := fmt.Sprint(stem, "-", c.names)
		check(c.t, create(name))
		if c.settle(c.nodes...).Entities[name] == home.address {
			c.homes[name] = home
			return name
		}
	}
	c.t.Fatalf("nothing falls to %s", home)
	return ""
}

// entityOn is createOn for a queue or a topic, which it creates through another node.
func (c *cluster) entityOn(home *node, kind, stem string, settings wire.Settings) string {
	c.t.Helper()
	return c.createOn(home, stem, func(name string) error { return c.without(home)[0].create(kind, name, settings) })
}

// A node keeps its addresses when it is restarted, and so gets the same entities back.
type node struct {
	machine
	t               *testing.T
	number          int
	listen, address string
	program, store  string
	flags           []string
	log             string

	cmd    *exec.Cmd
	exited chan struct{}
}

func (n *node) String() string { return fmt.Sprint("node ", n.number) }

func (n *node) start() {
	n.t.Helper()
	log, err := os.OpenFile(n.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	check(n.t, err)
	defer log.Close()
	words := slices.Concat(n.enter, []string{n.program}, n.flags, []string{"--store", n.store})
	cmd, exited := exec.Command(words[0], words[1:]...), make(chan struct{})
	cmd.Dir, cmd.Stderr, cmd.Env = filepath.Dir(n.log), log, []string{"GORACE=atexit_sleep_ms=0"} // none of the developer's settings
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(n.t, cmd.Start())
	n.cmd, n.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // the outcome is in ProcessState
		close(exited)
	}()
}

func (n *node) wantRunning() {
	n.t.Helper()
	select {
	case <-n.exited:
		n.t.Fatalf("%s has ended by itself: %s", n, n.cmd.ProcessState)
	default:
	}
}

func (n *node) signal(signal os.Signal) {
	n.t.Helper()
	check(n.t, n.cmd.Process.Signal(signal))
}

// freeze returns once every thread has stopped. Until one has taken the signal, the others go on serving.
func (n *node) freeze() {
	n.t.Helper()
	n.signal(syscall.SIGSTOP)
	var status syscall.WaitStatus
	if _, err := syscall.Wait4(n.cmd.Process.Pid, &status, syscall.WUNTRACED, nil); err != nil || !status.Stopped() {
		n.t.Fatalf("%s has ended instead of pausing: status %#x, %v", n, status, err)
	}
}

func (n *node) kill() {
	n.t.Helper()
	n.signal(os.Kill)
	<-n.exited
}

func (n *node) stop() {
	n.t.Helper()
	n.signal(syscall.SIGTERM)
	select {
	case <-n.exited:
	case <-patient(n.t).Done():
		n.signal(syscall.SIGQUIT) // for the stacks
		<-n.exited
	}
	if !n.cmd.ProcessState.Success() {
		n.t.Fatalf("%s was told to stop, and ended with %s", n, n.cmd.ProcessState)
	}
}

func (n *node) end() {
	if n.cmd == nil {
		return
	}
	_ = n.cmd.Process.Kill() // it may have ended already
	<-n.exited
	log, _ := os.ReadFile(n.log)
	for _, word := range []string{"DATA RACE", "panic", pgtest.Password} {
		if bytes.Contains(log, []byte(word)) {
			n.t.Errorf("the log of %s has %q", n, word)
		}
	}
	if n.t.Failed() || *logs {
		n.t.Logf("the log of %s, at %s:\n%s", n, n.address, routine.ReplaceAll(log, nil))
	}
}

var routine = regexp.MustCompile(`.*msg="an entity was created".*\n`)

var web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 15 * time.Second}

// call sends and reads JSON, where those are not nil.
func (n *node) call(method, path string, body, answer any) error {
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body)
	}
	request, err := http.NewRequestWithContext(n.t.Context(), method, "http://"+n.listen+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch text, err = io.ReadAll(response.Body); {
	case response.StatusCode >= 300:
		return fmt.Errorf("%s answers %s %s with %s: %s", n, method, path, response.Status, text)
	case err != nil || answer == nil:
		return err
	}
	return json.Unmarshal(text, answer)
}

func (n *node) create(kind, path string, settings wire.Settings) error {
	return n.call("POST", "/-/api/entities", wire.NewEntity{Kind: kind, Path: path, Settings: settings}, nil)
}

func (n *node) connectionString() string {
	return fmt.Sprintf("Endpoint=sb://%s;SharedAccessKeyName=%s;SharedAccessKey=%s;UseDevelopmentEmulator=true", n.listen, connstr.RootKeyName, connstr.WellKnownKey)
}

// connect gives a client that lasts as long as the test, and reconnects by itself.
func (n *node) connect(retry sb.RetryOptions) *sb.Client {
	n.t.Helper()
	client, err := sb.NewClientFromConnectionString(n.connectionString(), &sb.ClientOptions{RetryOptions: retry})
	check(n.t, err)
	n.t.Cleanup(func() { discard(client) })
	return client
}

// discard closes what may have lost its server.
func discard(c interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.Close(ctx)
}
