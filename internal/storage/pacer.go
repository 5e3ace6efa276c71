package storage

import (
	"cmp"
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

// A sync, a read from a socket and the wake-ups around them cost more CPU than
// the messages in them do. So under load it pays to let more gather before each.
// But clients that wait for their answers bring nothing more meanwhile, and a
// pause only slows them down. The pacer tells the two apart by trying: it
// gathers for as long as that keeps up the rate that it measured without. After
// a failure it tries again ever more rarely.
type pacer struct {
	gap       time.Duration // zero for never
	gathering bool

	// until is when others must stop gathering if no further commit says otherwise, in
	// Unix nanoseconds, or zero. It is the only field that they read.
	until atomic.Int64

	lastCommit time.Time
	since      time.Time // the start of the window being measured
	ops        int       // in that window

	freeRate  float64 // operations a second without gathering, mostly in the last such window
	shortfall float64 // how far it has fallen behind the kept share, in windows at the free rate
	windows   int     // until it next starts or stops
	penalty   int     // windows without gathering after the last failure
}

const (
	window = 25 * time.Millisecond

	// busyRate is about 8,000 messages a second, sent and completed. Below it there is little to save.
	busyRate = 32_000

	// One window's rate is often a fifth off, so it takes several slow ones, or a very slow one, to stop.
	keptShare     = 0.85 // of the free rate
	maxShortfall  = 0.7
	gatherWindows = 40 // before the free rate is measured again
	maxPenalty    = 80
)

// wait returns when the next commit may start.
func (p *pacer) wait() {
	if p.gathering {
		_ = clockx.SleepUntil(context.Background(), clockx.Real(), p.lastCommit.Add(p.gap)) // fails only with its context
	}
}

// begin notes that a commit of the groups starts now.
func (p *pacer) begin(groups []group) {
	if p.gap == 0 {
		return
	}
	p.lastCommit = clockx.Real().Now()
	for i := range groups {
		p.ops += len(groups[i].ops)
	}
	if elapsed := p.lastCommit.Sub(p.since); elapsed >= window {
		p.gathering = p.judge(float64(p.ops) / elapsed.Seconds())
		p.since, p.ops = p.lastCommit, 0
		if p.gathering {
			p.until.Store(p.since.Add(2 * window).UnixNano())
		} else {
			p.until.Store(0)
		}
	}
}

// judge takes the rate of the window that has ended, and reports whether to gather in the next.
func (p *pacer) judge(rate float64) bool {
	p.windows--
	if !p.gathering {
		if rate < busyRate {
			p.freeRate = 0
			return false
		}
		if p.freeRate = (cmp.Or(p.freeRate, rate) + rate) / 2; p.windows > 0 {
			return false
		}
		p.windows, p.shortfall = gatherWindows, 0
		return true
	}
	p.shortfall = max(p.shortfall+keptShare-rate/p.freeRate, 0)
	switch {
	case p.shortfall > maxShortfall || rate < busyRate/4:
		p.penalty = min(2*p.penalty+1, maxPenalty)
		p.windows = p.penalty
		return false
	case p.shortfall == 0 && p.windows%4 == 0:
		p.penalty /= 2
	}
	return p.windows > 0
}
