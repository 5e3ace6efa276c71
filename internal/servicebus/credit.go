package servicebus

import (
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/command"
)

// A stream may have a message when the client has credit for it, the link's
// window has room, and the link is not resting.

// The window is how much of a link's output may wait for the socket, so a client
// that never reads costs little, whatever credit it gives. A connection's
// receivers share one, down to a floor.
const (
	connectionWindow = 4 << 20
	maxWindow        = 1 << 20
	minWindow        = 16 << 10

	// deliveryOverhead is about what a delivery takes besides the message as it was sent.
	deliveryOverhead = 256
)

// The Go SDK leaves its credit open between receive calls, and releases whatever
// arrives then. Sent straight back, a message would bounce until the credit was
// spent, while other receivers starved. So after a release the link rests until
// the client gives new credit, or for a time that doubles while releases go on.
const (
	firstRest   = 10 * time.Millisecond
	longestRest = 250 * time.Millisecond
)

type amount struct{ messages, bytes uint64 }

// flow is a receiver's accounts, under its lock.
type flow struct {
	limit, count uint64 // the client's credit and our use of it, as amqp.Credit counts them
	had, allowed amount // what the stream has had, and what the actor was told it may
	unwritten    int

	drainWanted bool   // the client has asked, and the actor has not been told
	draining    bool   // the actor has been told, and hears no more until it answers
	drainLimit  uint64 // the limit that is being drained

	returning int          // releases that the queue has not answered
	rest      clockx.Timer // not nil while resting
	lastRest  time.Duration
}

// takeCredit runs on the reader.
func (r *receiver) takeCredit(credit amqp.Credit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used.Store(true)
	previous := r.limit
	r.limit = credit.Limit
	// Some clients repeat their flows. The drain under way answers a repeat of itself.
	r.drainWanted = credit.Drain && (!r.draining || r.limit != r.drainLimit)
	if r.limit > previous || r.drainWanted {
		r.wake()
		r.lastRest = 0
	}
	if r.limit != previous || r.drainWanted {
		r.grant()
	}
	if r.limit < r.count {
		r.takeBack()
	}
}

// written runs on the writer.
func (r *receiver) written(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unwritten -= n
	r.topUp()
}

// room returns how much more the stream may have.
func (r *receiver) room() amount {
	window := min(max(connectionWindow/int(max(r.conn.receivers.Load(), 1)), minWindow), maxWindow)
	if r.paused() || r.unwritten >= window {
		return amount{}
	}
	bytes := uint64(window - r.unwritten)
	return amount{min(excess(r.limit, r.count), bytes/deliveryOverhead+1), bytes}
}

func (f *flow) paused() bool { return f.rest != nil || f.returning > 0 }

func excess(a, b uint64) uint64 { return a - min(a, b) }

// grant tells the actor the stream's totals. It posts under the receiver's lock,
// so that the last to be worked out is the last to arrive.
func (r *receiver) grant() {
	if r.stream == 0 || r.ended || r.draining {
		return
	}
	room := r.room()
	r.allowed = amount{r.had.messages + room.messages, r.had.bytes + room.bytes}
	r.draining, r.drainWanted, r.drainLimit = r.drainWanted, false, r.limit
	r.conn.post(r.port, &command.Credit{Stream: r.stream, Messages: r.allowed.messages, Bytes: r.allowed.bytes, Drain: r.draining}, nil)
}

// topUp grants when that would at least double what the stream has left.
func (r *receiver) topUp() {
	room := r.room()
	if room.messages > 0 && (excess(r.allowed.messages, r.had.messages) <= room.messages/2 || excess(r.allowed.bytes, r.had.bytes) <= room.bytes/2) {
		r.grant()
	}
}

func (r *receiver) finishDrain() {
	r.link.FinishDrain(r.drainLimit)
	r.count, r.allowed, r.draining = max(r.count, r.drainLimit), r.had, false
	if r.drainWanted || r.limit > r.count {
		r.grant()
	}
}

// cutOff takes the credit of a link that can send no more. Its end may not be
// reported for seconds, and until then it would be handed message after message.
func (r *receiver) cutOff() {
	if r.limit > 0 {
		r.limit = 0
		r.grant()
	}
}

// startRest takes the stream's credit away. It must come before the release
// does, and be followed by a call of returned.
func (r *receiver) startRest() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.returning++; r.rest != nil || r.ended {
		return
	}
	r.lastRest = min(max(2*r.lastRest, firstRest), longestRest)
	var timer clockx.Timer
	timer = clockx.Real().At(clockx.Real().Now().Add(r.lastRest), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.rest == timer {
			r.rest = nil
			r.topUp()
		}
	})
	r.rest = timer
	r.grant()
}

func (r *receiver) wake() {
	if r.rest != nil {
		r.rest.Stop()
		r.rest = nil
	}
}
