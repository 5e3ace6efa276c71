package storage

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// Spaced is a store whose every commit costs much CPU, however small it is.
type Spaced interface {
	// CommitGap is how far apart its commits should start under a steady load.
	CommitGap() time.Duration
}

// A sync costs as much CPU as dozens of messages do, so under load it pays to
// let more gather before each. But clients that are waiting for their answers
// bring nothing more, and a pause would only slow them down. The pacer tells
// the two apart by trying: a pause was worth it if work still arrived in its
// second half. After one that was not, it tries again ever more rarely.
type pacer struct {
	gap time.Duration // zero for never

	listening atomic.Bool
	heard     atomic.Int64 // when work last arrived during a pause, in Unix nanoseconds

	next          time.Time // the earliest start of the next commit
	skip, penalty int       // commits to let by without a pause: still, and after the last failure
}

const (
	// busyOps is more than one sender and one receiver write at a time, so they never wait.
	busyOps    = 8
	maxPenalty = 256
)

// hear may be called by any goroutine.
func (p *pacer) hear() {
	if p.listening.Load() {
		p.heard.Store(clockx.Real().Now().UnixNano())
	}
}

// begin notes that a commit of the groups starts now.
func (p *pacer) begin(groups []group) {
	ops := 0
	for i := range groups {
		ops += len(groups[i].ops)
	}
	switch {
	case p.gap == 0 || ops < busyOps:
	case p.skip > 0:
		p.skip--
	default:
		p.next = clockx.Real().Now().Add(p.gap)
	}
}

// wait returns when the next commit may start.
func (p *pacer) wait() {
	if p.next.IsZero() {
		return
	}
	start, end := clockx.Real().Now(), p.next
	if p.next = (time.Time{}); end.Sub(start) < p.gap/4 {
		return
	}
	p.listening.Store(true)
	_ = clockx.SleepUntil(context.Background(), clockx.Real(), end) // fails only with its context
	p.listening.Store(false)
	if halfway := start.Add(end.Sub(start) / 2); p.heard.Load() >= halfway.UnixNano() {
		p.penalty /= 4
	} else {
		p.penalty = min(2*p.penalty+1, maxPenalty)
		p.skip = p.penalty
	}
}
