package taskhub

import (
	"sync"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

// After a failed commit the depot reloads, which ends all locks and hands out every
// call again. The workers are still running those calls, and each may cost money. So
// the hub remembers what is under way, and a second delivery waits for the first one's result.

// resultPatience is how long a result waits for its call to come again, in real
// time. It never does if the commit that seemed to fail was stored.
const resultPatience = 10 * time.Minute

type flightKey struct {
	caller
	number broker.SequenceNumber // a rewind makes the same call in a new message
}

// flight is an activity from when a worker gets it until its result is stored.
type flight struct {
	flightKey
	landed chan struct{}    // closed as its lease ends
	result *pb.HistoryEvent // set before that, or never
	expiry clockx.Timer
}

type flights struct {
	mu  sync.Mutex
	all map[flightKey]*flight
}

// join returns a call's flight, and whether it is a new one, which the caller must land.
func (fs *flights) join(key flightKey) (_ *flight, isNew bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.all[key]; f != nil {
		return f, false
	}
	if fs.all == nil {
		fs.all = map[flightKey]*flight{}
	}
	fs.all[key] = &flight{flightKey: key, landed: make(chan struct{})}
	return fs.all[key], true
}

// land keeps a flight only for a result that is still to be stored.
func (fs *flights) land(f *flight) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f.result == nil {
		fs.drop(f)
	} else if fs.all[f.flightKey] == f {
		f.expiry = clockx.Real().At(clockx.Real().Now().Add(resultPatience), func() { fs.forget(f) })
	}
	close(f.landed)
}

func (fs *flights) forget(f *flight) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.drop(f)
}

func (fs *flights) forgetAll() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, f := range fs.all {
		fs.drop(f)
	}
}

func (fs *flights) drop(f *flight) {
	if fs.all[f.flightKey] == f {
		delete(fs.all, f.flightKey)
	}
	if f.expiry != nil {
		f.expiry.Stop()
	}
}
