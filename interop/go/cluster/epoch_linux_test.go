package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Leases alone stop an old owner from starting a commit. Only the epoch stops one
// that it had started in time, and that reaches the database late.
func TestLateCommitIsFenced(t *testing.T) {
	t.Parallel()
	if faults := commitLate(newCluster(t, false)); faults != nil {
		t.Errorf("promises were broken: %q", faults)
	}
}

func TestWithoutTheEpochCheckTheHistoryFails(t *testing.T) {
	t.Parallel()
	overlay := withoutEpochCheck(t) // first, so that every run notices a mutant that no longer applies
	if !*full {
		t.Skip("the mutant is built only in the full form")
	}
	c := newCluster(t, false)
	mutant, err := build("mutant", "-overlay", overlay)
	check(t, err)
	for _, n := range c.nodes {
		n.program = mutant
	}
	faults := commitLate(c)
	t.Logf("the checker says %q", faults)
	if !slices.ContainsFunc(faults, func(fault string) bool { return strings.HasSuffix(fault, ": after was lost") }) {
		t.Error("it did not miss the message that the late commit wrote over")
	}
}

func withoutEpochCheck(t *testing.T) (overlay string) {
	const sound = "IF item.epoch <> 0 AND item.epoch IS DISTINCT FROM n THEN"
	original, err := filepath.Abs(root + "/internal/storage/postgres/schema.sql")
	check(t, err)
	source, err := os.ReadFile(original)
	check(t, err)
	if n := bytes.Count(source, []byte(sound)); n != 1 {
		t.Fatalf("%s has %q %d times, not once: bring the mutant up to date", original, sound, n)
	}
	mutated, overlay := filepath.Join(t.TempDir(), "schema.sql"), filepath.Join(t.TempDir(), "overlay.json")
	check(t, os.WriteFile(mutated, bytes.Replace(source, []byte(sound), []byte("IF false THEN"), 1), 0o600))
	text, _ := json.Marshal(map[string]any{"Replace": map[string]string{original: mutated}})
	check(t, os.WriteFile(overlay, text, 0o600))
	return overlay
}

// commitLate holds back an owner's commit until its successor has confirmed another, and returns what the checker finds.
func commitLate(c *cluster) []string {
	const late = "held-on-its-way"
	t, owner, other, r := c.t, c.nodes[0], c.nodes[1], new(recorder)
	proxy := startDelayer(t, c.database.Addr, late)
	owner.store = strings.Replace(owner.store, c.database.Addr, proxy.address, 1)
	c.start()
	queue := direct(c.queueOn(owner))
	near, far := r.producer(owner, queue, ""), r.producer(other, queue, "")
	defer near.close()
	defer far.close()
	check(t, near.send(t.Context(), "before"))

	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() { _ = near.send(t.Context(), late) }) // the history has the outcome
	await(t, "the commit to be held", proxy.holding)
	owner.kill()
	eventually(t, "a successor", func() error { return far.send(t.Context(), "after") })
	proxy.release()
	await(t, "the database to answer the late commit", proxy.answered)

	owner.start() // which reads the queue from the database
	c.settle(c.nodes...)
	return r.check(r.drain(c, other), 2)
}

func await[T any](t *testing.T, what string, c <-chan T) (got T) {
	t.Helper()
	select {
	case got = <-c:
	case <-patient(t).Done():
		t.Fatalf("waited in vain for %s", what)
	}
	return got
}

// A delayer is a proxy that holds a connection's bytes from where a word is among
// them, even after their sender has gone, as a slow network might.
type delayer struct {
	address           string
	holding, answered chan struct{}
	release           func()
}

func startDelayer(t *testing.T, target, word string) *delayer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	released, release := context.WithCancel(t.Context())
	d := &delayer{listener.Addr().String(), make(chan struct{}, 1), make(chan struct{}, 1), release}
	var running sync.WaitGroup
	carry := func(near, far net.Conn) {
		defer context.AfterFunc(t.Context(), func() { near.Close(); far.Close() })()
		defer near.Close()
		defer far.Close()
		ended := make(chan struct{})
		running.Go(func() {
			_, _ = io.Copy(forgiving{near}, far)
			close(ended)
		})
		var seen []byte
		held := false
		for chunk := make([]byte, 64<<10); ; {
			n, err := near.Read(chunk)
			if seen = append(seen[max(0, len(seen)-len(word)):], chunk[:n]...); !held && bytes.Contains(seen, []byte(word)) && released.Err() == nil {
				held = true
				notify(d.holding)
				<-released.Done()
			}
			if _, failed := far.Write(chunk[:n]); err != nil || failed != nil {
				break
			}
		}
		// The database carries out all that it was sent before it hangs up.
		_ = far.(*net.TCPConn).CloseWrite()
		if <-ended; held {
			notify(d.answered)
		}
	}
	running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", target); err != nil {
				near.Close()
			} else {
				running.Go(func() { carry(near, far) })
			}
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return d
}

// forgiving takes what is written for a reader that has gone.
type forgiving struct{ to io.Writer }

func (f forgiving) Write(b []byte) (int, error) {
	_, _ = f.to.Write(b)
	return len(b), nil
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
