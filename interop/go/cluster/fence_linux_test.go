package cluster

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Two things stop an old owner. Each has a story in which only it can, and a mutant without it.
var fences = []struct {
	name                string
	story               func(*cluster) (faults []string)
	file, sound, broken string
	caught              []string
}{
	{
		"epoch", commitLate, "internal/storage/postgres/schema.sql",
		"IF item.epoch <> 0 AND item.epoch IS DISTINCT FROM n THEN", "IF false THEN",
		[]string{"after was lost"},
	},
	{
		"lease", handOutLate, "internal/peer/lease.go",
		"now.Before(g.until) && now.Round(0).Before(g.until.Round(0))", "!now.IsZero()",
		[]string{"first was completed and came back", "session s had two holders"},
	},
}

func TestFenceHolds(t *testing.T) {
	t.Parallel()
	for _, f := range fences {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			if faults := f.story(newCluster(t, false)); faults != nil {
				t.Errorf("promises were broken: %q", faults)
			}
		})
	}
}

func TestHistoryFailsWithoutFence(t *testing.T) {
	t.Parallel()
	for _, f := range fences {
		t.Run(f.name, func(t *testing.T) {
			overlay := mutate(t, f.file, f.sound, f.broken) // first, so that every run notices a mutant that no longer applies
			if !*full {
				t.Skip("mutants are built only in the full form")
			}
			c := newCluster(t, false)
			mutant, err := build("without-"+f.name, "-overlay", overlay)
			check(t, err)
			for _, n := range c.nodes {
				n.program = mutant
			}
			faults := f.story(c)
			t.Logf("the checker says %q", faults)
			for _, want := range f.caught {
				if !slices.ContainsFunc(faults, func(fault string) bool { return strings.HasSuffix(fault, ": "+want) }) {
					t.Errorf("it does not say %q", want)
				}
			}
		})
	}
}

func mutate(t *testing.T, file, sound, broken string) (overlay string) {
	original, err := filepath.Abs(filepath.Join(root, file))
	check(t, err)
	source, err := os.ReadFile(original)
	check(t, err)
	if n := bytes.Count(source, []byte(sound)); n != 1 {
		t.Fatalf("%s has %q %d times, not once: bring the mutant up to date", file, sound, n)
	}
	mutated, overlay := filepath.Join(t.TempDir(), filepath.Base(file)), filepath.Join(t.TempDir(), "overlay.json")
	check(t, os.WriteFile(mutated, bytes.Replace(source, []byte(sound), []byte(broken), 1), 0o600))
	text, _ := json.Marshal(map[string]any{"Replace": map[string]string{original: mutated}})
	check(t, os.WriteFile(overlay, text, 0o600))
	return overlay
}

// handOutLate asks an owner that has lost the database for a session that its successor
// has given away. That needs no commit, so no epoch is checked.
func handOutLate(c *cluster) []string {
	t, ctx, owner, other, r := c.t, c.t.Context(), c.nodes[0], c.nodes[1], new(recorder)
	proxy := c.startWithDelayer(owner)
	queue := c.sessionQueueOn(owner, "sessions")
	p := r.producer(owner, direct(queue), "s")
	defer p.close()
	check(t, p.send(ctx, "first"))
	check(t, p.send(ctx, "second"))

	proxy.holdFrom("")
	c.settle(c.without(owner)...)
	rival := r.hold(other, queue, "s")
	defer rival.close()
	check(t, rival.complete(ctx, callLimit))
	check(t, rival.receive(ctx, callLimit))
	if stale, err := r.consumer(ctx, owner, queue, "s"); err == nil {
		_ = stale.receive(ctx, time.Second) // the history has the outcome
		stale.close()
	}
	check(t, rival.complete(ctx, callLimit))
	return r.check(r.drain(c, other), 2)
}

// commitLate holds back an owner's commit until its successor has confirmed another.
// The owner began it under a good lease.
func commitLate(c *cluster) []string {
	const late = "held-on-its-way"
	t, owner, other, r := c.t, c.nodes[0], c.nodes[1], new(recorder)
	proxy := c.startWithDelayer(owner)
	proxy.holdFrom(late)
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
