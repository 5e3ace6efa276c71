package amqp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/workers"
)

// phase is how far a connection has come.
type phase uint8

const (
	negotiating phase = iota // protocol headers and SASL
	opening                  // our AMQP header is sent, our open is not
	running
	closing // nothing more is added to the output
)

// Conn is the server's end of one connection. It is safe for concurrent use.
//
// Its unexported methods, and those of its sessions and links, need mu held,
// unless they take it themselves or say that they run on the reader.
type Conn struct {
	socket  net.Conn
	polled  Polled // the same, or nil
	workers *workers.Pool
	clock   clockx.Clock
	handler Handler

	// Among a thousand connections, each object that a frame touches is a cache miss. These save two.
	canceled    atomic.Bool // ctx has ended
	lastSession *session    // nil, or the one that had the last frame; the reader's alone

	in input // the reader's alone

	mu        sync.Mutex
	phase     phase
	cause     error // why it is closing
	limits    *Limits
	frameSize int // the largest frame that we send
	out       output
	watch     watchdog
	sessions  map[uint16]*session

	// What counts against the limits.
	links, unsettled, inputBytes, queuedBytes int
	lost                                      int // see session.lost

	config Config
	ctx    context.Context
	cancel context.CancelFunc
	ended  sync.WaitGroup // the reader and the writer
}

// errClosing stops the reader once the connection is closing for a known cause.
var errClosing = errors.New("amqp: the connection is closing")

// NewConn prepares to serve socket, whose protocol header has not been read.
// Call [Conn.Serve] next.
func NewConn(socket net.Conn, config Config) *Conn {
	c := &Conn{
		socket:    socket,
		config:    config.withDefaults(),
		clock:     clockx.Real(),
		frameSize: minFrameSize,
		sessions:  map[uint16]*session{},
	}
	c.limits = &c.config.Untrusted
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.out.drained.L = &c.mu
	if c.polled, _ = socket.(Polled); c.polled != nil {
		c.workers = c.polled.Workers()
	} else {
		c.workers = workers.New(1)
	}
	c.out.conn, c.out.writing = c, true // until Serve
	return c
}

// Serve runs the connection until it ends. By then every link
// has had its Detached, the socket is closed and h will not be called again.
// The result is nil if either side closed the connection without an error.
func (c *Conn) Serve(h Handler) error {
	c.handler = h
	c.startWatching()
	c.ended.Add(2)
	c.workers.Schedule((*writerJob)(c))
	c.read()
	if c.ended.Wait(); c.polled == nil {
		c.workers.Close()
	}
	c.stopWatching()
	_ = c.socket.Close()
	return c.whyClosing()
}

func (c *Conn) whyClosing() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

// read is the reader. On a polled socket it returns whenever it has caught up, and is called again.
func (c *Conn) read() {
	var err error
	c.guard(func() {
		if err = c.readLoop(); err != nil && !errors.Is(err, errNoInput) {
			if c.in.unflushed { // the frames before a bad one still count
				c.handler.Flush()
			}
			c.locked(func() { c.fail(err) })
		}
	})
	if errors.Is(err, errNoInput) {
		c.in.rest()
		c.polled.OnInput((*readerJob)(c))
		return
	}
	defer c.ended.Done()
	c.detachAll(Ending{Err: c.whyClosing()})
	c.discardInput()
}

// Context ends when the connection starts to close. A handler that blocks must
// give up then.
func (c *Conn) Context() context.Context { return c.ctx }

// Trust moves the connection from Config.Untrusted to Config.Trusted, and lifts
// Config.TrustTimeout.
func (c *Conn) Trust() {
	c.locked(func() { c.limits = &c.config.Trusted })
}

// Close sends what is in the output buffer and a close frame with e, which may
// be nil. Serve returns when the peer answers, or within two seconds.
func (c *Conn) Close(e *Error) {
	c.locked(func() { c.close(e, e.orNil()) })
}

func (c *Conn) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// guard runs f, without mu, and turns its panic into the end of this connection.
func (c *Conn) guard(f func()) {
	defer func() {
		if p := recover(); p != nil {
			cause := fmt.Errorf("%w: %v\n%s", ErrPanic, p, debug.Stack())
			c.locked(func() {
				c.close(Errorf(InternalError, "the server failed; see its log"), cause)
				if !errors.Is(c.cause, ErrPanic) {
					c.cause = cause // a bug matters more than why we were already closing
				}
			})
		}
	}()
	f()
}

// fail closes the connection because of err. If that is an *Error, the peer is
// told; anything else means that the peer cannot be.
func (c *Conn) fail(err error) {
	if e, ok := errors.AsType[*Error](err); ok {
		c.close(e, err)
	} else {
		c.stop(err)
	}
}

func (c *Conn) close(e *Error, cause error) {
	if c.phase == opening {
		c.sendOpen() // a close may only follow an open
	}
	if c.phase == running && c.encode(0, &Close{Error: e}) != nil {
		// Cut the error down to what fits the smallest frame.
		short := strings.ToValidUTF8(e.Description[:min(len(e.Description), minFrameSize/2)], "")
		_ = c.encode(0, &Close{Error: &Error{Condition: e.Condition, Description: short}})
	}
	c.stop(cause)
}

// stop starts the closing phase. The first cause wins.
func (c *Conn) stop(cause error) {
	if c.phase == closing {
		return
	}
	c.phase, c.cause = closing, cause
	c.canceled.Store(true)
	c.cancel()
	c.startLinger()
	c.out.wakeWriter()
	c.out.drained.Signal()
}

// readLoop, like the methods it calls for each frame, runs on the reader.
func (c *Conn) readLoop() error {
	if !c.in.mayLeave {
		if err := c.handshake(); err != nil {
			return err
		}
		c.in.mayLeave = true
	}
	for {
		f, err := c.readFrame()
		if err != nil {
			return err
		}
		if p, ok := f.Body.(*Close); ok {
			c.onClose(p)
			return nil
		}
		if c.canceled.Load() {
			return errClosing
		}
		c.in.unflushed = true
		if err := c.dispatch(f); err != nil {
			return err
		}
	}
}

func (c *Conn) dispatch(f Frame) error {
	if p, ok := f.Body.(*Begin); ok {
		return c.onBegin(f.Channel, p)
	}
	if c.lastSession == nil || c.lastSession.channel != f.Channel {
		c.lastSession = c.sessions[f.Channel] // only the reader changes this map
	}
	s := c.lastSession
	if s == nil {
		if _, ok := f.Body.(*Detach); ok {
			return nil // some clients detach after they end the session
		}
		return Errorf(IllegalState, "%s on channel %d, which has no session", nameOf(f.Body), f.Channel)
	}
	switch p := f.Body.(type) {
	case *Transfer:
		return s.onTransfer(p, f.Payload)
	case *Disposition:
		return s.onDisposition(p)
	case *Flow:
		s.onFlow(p)
	case *Attach:
		return s.onAttach(p, c.in.frameSize)
	case *Detach:
		s.onDetach(p)
	case *End:
		s.onEnd(p)
	default:
		return Errorf(IllegalState, "%s on a connection that is already open", nameOf(f.Body))
	}
	return nil
}

func (c *Conn) onClose(p *Close) {
	c.in.finished = true
	if c.canceled.Load() {
		return // this only answers our own close
	}
	c.detachAll(Ending{Orderly: true, Err: p.Error.orNil()})
	c.locked(func() { c.close(nil, p.Error.orNil()) })
}

// detachAll runs on the reader, and ends every session.
func (c *Conn) detachAll(e Ending) {
	var links []*Link
	c.locked(func() {
		for _, s := range c.sessions {
			links = append(links, s.remove()...)
		}
	})
	c.reportDetached(e, links...)
}

// reportDetached runs on the reader. Each call is guarded alone, so that one
// panic does not leave the handler holding on to the other links.
func (c *Conn) reportDetached(e Ending, links ...*Link) {
	for _, l := range links {
		c.guard(l.reportLostPart)
		c.guard(func() { c.handler.Detached(l, e) })
	}
	if len(links) > 0 {
		c.guard(c.handler.Flush)
	}
}
