package storage

import (
	"sync"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/insight"
)

// Committer takes groups of changes from any number of goroutines and commits
// together all that arrived during the previous commit. A lone change goes at
// once; under load one sync serves everybody.
//
// It needs no bound of its own: each actor has one group here at a time.
type Committer struct {
	store Store
	stamp func() Op
	pacer pacer

	shared  Shared // nil unless other nodes have the store too
	stamped time.Time

	instant   bool
	instantOp [1]Op
	stampMu   sync.Mutex // from taking a stamp until it is stored, so that they are stored in order

	mu      sync.Mutex
	waiting []group
	closed  bool
	times   insight.Histogram

	wake    chan struct{}
	stopped chan struct{}
}

type group struct {
	ops   []Op
	done  func(error)
	terms *Group // for a shared store; its Ops are not used
}

// maxBatchBytes ends a batch early, since a store holds a copy of all of it.
const maxBatchBytes = 8 << 20

// NewCommitter starts a committer that adds stamp's operation to every batch.
func NewCommitter(s Store, stamp func() Op) *Committer {
	c := &Committer{store: s, stamp: stamp, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	_, c.instant = s.(*Memory)
	if spaced, ok := s.(Spaced); ok {
		c.pacer.gap = spaced.CommitGap()
	}
	go c.run()
	return c
}

// NewSharedCommitter is [NewCommitter] for a node of a cluster.
func NewSharedCommitter(s Shared, stamp func() Op) *Committer {
	c := NewCommitter(s, stamp)
	c.shared = s // before anything is submitted, so before its goroutine looks
	return c
}

// Submit commits ops atomically, after all submitted earlier, and then calls
// done, which must not block. After an error they may or may not be stored.
func (c *Committer) Submit(ops []Op, done func(error)) { c.submit(group{ops: ops, done: done}) }

// SubmitGroup is Submit on a shared store. After [ErrFenced] nothing is stored.
func (c *Committer) SubmitGroup(g Group, done func(error)) { c.submit(group{g.Ops, done, &g}) }

// CommitGroup is SubmitGroup for a caller that can wait.
func (c *Committer) CommitGroup(g Group) error {
	result := make(chan error, 1)
	c.SubmitGroup(g, func(err error) { result <- err })
	return <-result
}

func (c *Committer) submit(g group) {
	c.mu.Lock()
	closed := c.closed
	if !closed {
		c.waiting = append(c.waiting, g)
	}
	c.mu.Unlock()
	if closed {
		g.done(ErrClosed)
		return
	}
	c.nudge()
}

// Gathering reports that the load is such that letting work gather for a moment
// saves CPU and costs no throughput.
func (c *Committer) Gathering() bool {
	until := c.pacer.until.Load()
	return until != 0 && clockx.Real().Now().UnixNano() < until
}

// Instant reports that the store does no I/O, so that handing a group to the
// committer's goroutine would cost more than [Committer.CommitNow].
func (c *Committer) Instant() bool { return c.instant }

// CommitNow commits on the caller's goroutine. The store must be instant, and
// the caller's earlier groups answered.
func (c *Committer) CommitNow(ops []Op) error {
	c.stampMu.Lock()
	defer c.stampMu.Unlock()
	c.instantOp[0] = c.stamp()
	return c.store.(*Memory).Commit(ops, c.instantOp[:])
}

// Commit is Submit for a caller that can wait.
func (c *Committer) Commit(ops ...Op) error {
	result := make(chan error, 1)
	c.Submit(ops, func(err error) { result <- err })
	return <-result
}

// Times returns how long its commits took, each with its sync.
func (c *Committer) Times() insight.Histogram {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.times
}

// Close returns once everything submitted has been answered.
func (c *Committer) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.nudge()
	<-c.stopped
}

func (c *Committer) nudge() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Committer) run() {
	defer close(c.stopped)
	var taken []group
	for range c.wake {
		c.pacer.wait()
		c.mu.Lock()
		taken, c.waiting = c.waiting, taken[:0]
		closed := c.closed
		c.mu.Unlock()

		c.pacer.begin(taken)
		for rest := taken; len(rest) > 0; {
			rest = rest[c.commitSome(rest):]
		}
		clear(taken)
		if closed {
			return
		}
	}
}

// commitSome commits one batch from the front of groups, and returns how many it took.
func (c *Committer) commitSome(groups []group) int {
	batch := make([][]Op, 0, len(groups)+1)
	for size := 0; len(batch) < len(groups) && size < maxBatchBytes; {
		ops := groups[len(batch)].ops
		for i := range ops {
			size += len(ops[i].Key) + len(ops[i].Value)
		}
		batch = append(batch, ops)
	}
	n := len(batch)
	start := clockx.Real().Now()
	var fenced []bool
	var err error
	if c.shared != nil {
		fenced, err = c.commitShared(groups[:n], start)
	} else {
		c.stampMu.Lock()
		err = c.store.Commit(append(batch, []Op{c.stamp()})...)
		c.stampMu.Unlock()
	}
	took := clockx.Real().Now().Sub(start)
	c.mu.Lock()
	c.times.Add(took)
	c.mu.Unlock()
	for i, g := range groups[:n] {
		if err == nil && fenced != nil && fenced[i] {
			g.done(ErrFenced)
		} else {
			g.done(err)
		}
	}
	return n
}

// commitShared stamps once a second at most, since all nodes would queue for that one record.
func (c *Committer) commitShared(groups []group, now time.Time) ([]bool, error) {
	batch := make([]Group, len(groups), len(groups)+1)
	for i, g := range groups {
		if g.terms != nil {
			batch[i] = *g.terms
		}
		batch[i].Ops = g.ops
	}
	if now.Sub(c.stamped) >= time.Second {
		batch, c.stamped = append(batch, Group{Ops: []Op{c.stamp()}}), now
	}
	return c.shared.CommitEach(batch)
}
