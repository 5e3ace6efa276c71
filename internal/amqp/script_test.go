package amqp_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// scriptedConn plays bytes to the server and records its answer.
type scriptedConn struct {
	net.Conn
	script io.Reader
	answer io.Writer
}

func (c scriptedConn) Read(b []byte) (int, error)  { return c.script.Read(b) }
func (c scriptedConn) Write(b []byte) (int, error) { return c.answer.Write(b) }
func (scriptedConn) Close() error                  { return nil }

// start is the bytes of a client that has a sender on handle 0 and a receiver on 1.
func start(t testing.TB, credit uint32) []byte {
	id := amqp.Some[uint32]
	return appendFrames(t, []byte(amqp.HeaderAMQP), nil,
		&amqp.Open{MaxFrameSize: 1 << 16}, &amqp.Begin{IncomingWindow: credit},
		amqptest.Sender(0, "q"), amqptest.Receiver(1, "q"),
		&amqp.Flow{IncomingWindow: credit, Handle: id(1), LinkCredit: id(credit)})
}

func appendFrames(t testing.TB, dst, payload []byte, bodies ...amqp.Performative) []byte {
	for _, body := range bodies {
		var err error
		dst, err = amqp.AppendFrame(dst, amqp.Frame{Body: body, Payload: payload})
		check(t, err)
	}
	return dst
}

func FuzzConnection(f *testing.F) {
	id := amqp.Some[uint32]
	message := codec.AppendBinary(codec.AppendDescriptor(nil, codec.SectionData), []byte("m"))
	busy := appendFrames(f, start(f, 2), message,
		&amqp.Transfer{DeliveryID: id(0), More: true}, &amqp.Transfer{}, &amqp.Transfer{DeliveryID: id(1)})
	f.Add(appendFrames(f, bytes.Clone(busy), nil,
		&amqp.Flow{IncomingWindow: 1, Handle: id(1), LinkCredit: id(9), Drain: true, Echo: true},
		&amqp.Disposition{Role: amqp.Receiver, Last: id(5), State: accepted},
		&amqp.Detach{}, &amqp.End{}, &amqp.Close{}))
	f.Add(append(appendFrames(f, []byte(amqp.HeaderSASL), nil, &amqp.SASLInit{Mechanism: "ANONYMOUS"}), busy...))
	for _, p := range samples() {
		f.Add(appendFrames(f, bytes.Clone(busy), nil, p))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		var answer bytes.Buffer
		r := newRelay()
		err := amqp.NewConn(scriptedConn{script: bytes.NewReader(script), answer: &answer}, amqp.Config{}).Serve(r)
		if errors.Is(err, amqp.ErrPanic) {
			t.Fatal(err)
		}
		equal(t, len(r.receivers), 0)
		for b, closed := answer.Bytes(), false; len(b) > 0; {
			if bytes.HasPrefix(b, []byte("AMQP")) {
				b = b[8:]
				continue
			}
			size := binary.BigEndian.Uint32(b)
			frame, err := amqp.DecodeFrame(b[:size])
			if check(t, err); closed {
				t.Fatalf("%T follows the close", frame.Body)
			}
			_, closed = frame.Body.(*amqp.Close)
			b = b[size:]
		}
	})
}

// BenchmarkMessage is the engine's work for one 1 KiB message, without a socket:
// in, confirmed, out and settled.
func BenchmarkMessage(b *testing.B) {
	message := codec.AppendBinary(codec.AppendDescriptor(nil, codec.SectionData), make([]byte, 1024))
	in, feed := io.Pipe()
	go func() {
		defer feed.Close()
		script := start(b, 1<<30)
		var transfer amqp.Transfer
		disposition := amqp.Disposition{Role: amqp.Receiver, Settled: true, State: accepted}
		for n := range uint32(b.N) {
			transfer.DeliveryID, disposition.First = amqp.Some(n), n-256
			script, _ = amqp.AppendFrame(script, amqp.Frame{Body: &transfer, Payload: message})
			script, _ = amqp.AppendFrame(script, amqp.Frame{Body: &disposition})
			if len(script) > 50_000 || int(n) == b.N-1 {
				_, _ = feed.Write(script)
				script = script[:0]
			}
		}
	}()
	c := amqp.NewConn(scriptedConn{script: in, answer: io.Discard}, amqp.Config{})
	c.Trust()
	b.ReportAllocs()
	if err := c.Serve(newRelay()); !errors.Is(err, io.EOF) {
		b.Fatal(err)
	}
}
