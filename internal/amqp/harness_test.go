package amqp_test

import (
	"bytes"
	"errors"
	"net"
	"reflect"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var accepted = amqp.State{Kind: amqp.Accepted}

// recorder is a handler that leaves every decision to the test.
type recorder struct {
	events  chan any
	hook    func(event any) // runs first, on the handler's goroutine
	flushes atomic.Int64
	written atomic.Int64
}

type lostPart string

type detached struct {
	link *amqp.Link
	amqp.Ending
}

func (r *recorder) record(event any) {
	if r.hook != nil {
		r.hook(event)
	}
	r.events <- event
}

func (r *recorder) Authenticate(_ codec.Symbol, response []byte) bool {
	return string(response) != "wrong"
}
func (r *recorder) Attach(l *amqp.Link) { r.record(l) }
func (r *recorder) Message(_ *amqp.Link, m amqp.Message) {
	m.Payload = bytes.Clone(m.Payload)
	r.record(m)
}

func (r *recorder) Credit(_ *amqp.Link, c amqp.Credit)         { r.record(c) }
func (r *recorder) Settlement(_ *amqp.Link, s amqp.Settlement) { r.record(s) }
func (r *recorder) Detached(l *amqp.Link, e amqp.Ending)       { r.record(detached{l, e}) }
func (r *recorder) PartLost(txnID []byte)                      { r.record(lostPart(txnID)) }
func (r *recorder) Flush()                                     { r.flushes.Add(1) }
func (r *recorder) Written(_ *amqp.Link, n int)                { r.written.Add(int64(n)) }

// countingConn counts the server's writes.
type countingConn struct {
	net.Conn
	writes atomic.Int64
}

func (c *countingConn) Write(b []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(b)
}

// A rig is one connection over a pipe, in a bubble where time is exact. The
// pipe holds nothing: a write ends only when the other side has read it.
type rig struct {
	*amqptest.Client
	*recorder
	t      *testing.T
	server *amqp.Conn
	socket *countingConn
	served chan error
	s      *amqptest.Session
}

// connected runs f with a connection on which nothing has been said, and again with a polled one.
func connected(t *testing.T, config amqp.Config, f func(*rig)) {
	t.Helper()
	connectedBy(t, config, func(_ *testing.T, c net.Conn) net.Conn { return c }, f)
	t.Log("again, on a polled socket")
	connectedBy(t, config, func(t *testing.T, c net.Conn) net.Conn { return poll(t, c, 64<<10) }, f)
}

func connectedBy(t *testing.T, config amqp.Config, wrap func(*testing.T, net.Conn) net.Conn, f func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		r := &rig{
			Client: amqptest.New(t, near), recorder: &recorder{events: make(chan any, 1<<15)},
			t: t, socket: &countingConn{Conn: far}, served: make(chan error, 1),
		}
		r.Timeout = time.Hour
		r.server = amqp.NewConn(wrap(t, r.socket), config)
		go func() {
			r.served <- r.server.Serve(r.recorder)
			close(r.served)
		}()
		defer func() {
			near.Close()
			if err := <-r.served; errors.Is(err, amqp.ErrPanic) {
				t.Error(err)
			}
		}()
		f(r)
	})
}

// inSession runs f with a trusted connection and a session on channel 3.
func inSession(t *testing.T, config amqp.Config, f func(*rig)) {
	t.Helper()
	connected(t, config, func(r *rig) {
		r.Open(amqp.Open{})
		r.server.Trust()
		r.s = r.Begin(3, 1<<20)
		f(r)
	})
}

// next returns the handler's next event, which must be an E.
func next[E any](r *rig) E {
	r.t.Helper()
	synctest.Wait()
	var event any
	select {
	case event = <-r.events:
	default:
	}
	e, ok := event.(E)
	if !ok {
		r.t.Fatalf("the handler got %T %+v, want %T", event, event, e)
	}
	return e
}

func (r *rig) noEvent() {
	r.t.Helper()
	if synctest.Wait(); len(r.events) > 0 {
		r.t.Fatalf("the handler got %+v, want nothing", <-r.events)
	}
}

func (r *rig) accept(a *amqp.Attach, reply amqp.Reply) *amqp.Link {
	r.t.Helper()
	r.s.Send(a)
	l := next[*amqp.Link](r)
	check(r.t, l.Accept(reply))
	amqptest.Expect[*amqp.Attach](r.Client)
	return l
}

// sending returns a link on which the server sends.
func (r *rig) sending(handle, credit uint32) *amqp.Link {
	r.t.Helper()
	l := r.accept(amqptest.Receiver(handle, "q"), amqp.Reply{})
	r.s.Credit(handle, 0, credit, false)
	next[amqp.Credit](r)
	return l
}

// receiving returns a link on which the server receives.
func (r *rig) receiving(handle, credit uint32, maxSize uint64) *amqp.Link {
	r.t.Helper()
	l := r.accept(amqptest.Sender(handle, "q"), amqp.Reply{MaxMessageSize: maxSize})
	l.Grant(credit)
	amqptest.Expect[*amqp.Flow](r.Client)
	return l
}

// send sends a one-byte delivery for each ref, which is also its tag.
func (r *rig) send(l *amqp.Link, refs ...uint64) {
	r.t.Helper()
	for _, ref := range refs {
		check(r.t, l.Send(amqp.Delivery{Tag: [16]byte{byte(ref)}}, []byte{byte(ref)}))
	}
}

// expectDeliveries reads what send sent.
func (r *rig) expectDeliveries(refs ...uint64) {
	r.t.Helper()
	for _, ref := range refs {
		_, payload := r.s.Receive()
		equal(r.t, payload, []byte{byte(ref)})
	}
}

func refsOf(unsent []amqp.Unsent) (refs []uint64) {
	for _, u := range unsent {
		refs = append(refs, uint64(u.Tag[0]))
	}
	return refs
}

func (r *rig) pass(d time.Duration) {
	check(r.t, clockx.SleepUntil(r.t.Context(), clockx.Real(), now().Add(d)))
	synctest.Wait()
}

func now() time.Time { return clockx.Real().Now() }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
