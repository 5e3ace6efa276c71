package peer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// A link is frames: a length, a kind, an id, and a payload. Either end that hears
// nothing for a while closes it, which is how a paused or cut-off node is noticed.

const (
	purpose   = "commands"
	silence   = 4 * Beat
	headerLen = 4 + 1 + 8
	maxFrame  = 1 << 30
	chunk     = 256 << 10 // of a write, so that its deadline is for progress and not for the whole
)

// The kinds of frame. Their numbers are shared with neighbouring releases.
const (
	framePing    = 0
	frameHello   = 1 // the id counts the sender's links; the payload names the sender
	frameCommand = 2 // a target, and a command
	frameCancel  = 3
	frameCall    = 4 // a verb, and its argument
	frameReply   = 5 // of a stream, but for its last
	frameLast    = 6
	frameReached = 7 // how far a hub's reader has come
)

// frame is encoded by the writer, so that an actor need not.
type frame struct {
	kind    byte
	id      uint64
	payload func(dst []byte) []byte
}

// wire is one end of a link. Whoever sends never waits: what it can queue is
// bounded by admission and by credit, and by the deadline of a write.
type wire struct {
	wake chan struct{}

	mu      sync.Mutex
	queue   []frame
	closing bool
}

func newWire() *wire { return &wire{wake: make(chan struct{}, 1)} }

func (w *wire) send(f frame) {
	w.mu.Lock()
	if !w.closing {
		w.queue = append(w.queue, f)
	}
	w.mu.Unlock()
	w.nudge()
}

// finish ends the link once what is queued has been written.
func (w *wire) finish() {
	w.mu.Lock()
	w.closing = true
	w.mu.Unlock()
	w.nudge()
}

func (w *wire) nudge() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// run gives each frame to take, whose own the payload is, until the link ends. It says why that was.
func (w *wire) run(conn net.Conn, take func(kind byte, id uint64, payload []byte) error) error {
	written := make(chan error, 1)
	go func() {
		written <- w.write(conn)
		_ = conn.Close() // which ends the reading
	}()
	err := read(bufio.NewReaderSize(patient{conn}, 64<<10), take)
	w.finish()
	_ = conn.Close()
	if failure := <-written; failure != nil && errors.Is(err, net.ErrClosed) {
		return failure
	}
	return err
}

func read(r io.Reader, take func(kind byte, id uint64, payload []byte) error) error {
	var header [headerLen]byte
	for {
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return err
		}
		size := binary.BigEndian.Uint32(header[:])
		if size > maxFrame {
			return fmt.Errorf("a frame of %d bytes is over the limit", size)
		}
		payload := make([]byte, size)
		if _, err := io.ReadFull(r, payload); err != nil {
			return err
		}
		if kind := header[4]; kind != framePing {
			if err := take(kind, binary.BigEndian.Uint64(header[5:]), payload); err != nil {
				return err
			}
		}
	}
}

func (w *wire) write(conn net.Conn) error {
	system := clockx.Real()
	var taken []frame
	var buf []byte
	for {
		alarm := system.At(system.Now().Add(Beat), w.nudge)
		<-w.wake
		alarm.Stop()
		w.mu.Lock()
		taken, w.queue = w.queue, taken[:0]
		closing := w.closing
		w.mu.Unlock()
		if len(taken) == 0 {
			taken = append(taken, frame{kind: framePing})
		}
		for i, f := range taken {
			if buf = f.appendTo(buf); len(buf) < chunk && i < len(taken)-1 {
				continue
			}
			if _, err := (patient{conn}).Write(buf); err != nil {
				return err
			}
			if buf = buf[:0]; cap(buf) > 4*chunk {
				buf = nil
			}
		}
		if clear(taken); closing {
			return nil
		}
	}
}

func (f frame) appendTo(buf []byte) []byte {
	start := len(buf)
	buf = binary.BigEndian.AppendUint64(append(buf, 0, 0, 0, 0, f.kind), f.id)
	if f.payload != nil {
		buf = f.payload(buf)
	}
	binary.BigEndian.PutUint32(buf[start:], uint32(len(buf)-start-headerLen))
	return buf
}

// patient fails only when nothing at all moves.
type patient struct{ net.Conn }

func (p patient) Read(b []byte) (int, error) {
	_ = p.SetReadDeadline(deadline()) // the read reports a closed connection
	return p.Conn.Read(b)
}

func (p patient) Write(b []byte) (n int, err error) {
	for n < len(b) && err == nil {
		_ = p.SetWriteDeadline(deadline())
		var wrote int
		wrote, err = p.Conn.Write(b[n:min(n+chunk, len(b))])
		n += wrote
	}
	return n, err
}

func deadline() time.Time { return clockx.Real().Now().Add(silence) }

func appendText(dst []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(text))), text...)
}

var errMalformed = errors.New("a frame is malformed")

func readText(b []byte) (text string, rest []byte, err error) {
	if len(b) < 2 || len(b) < 2+int(binary.BigEndian.Uint16(b)) {
		return "", nil, errMalformed
	}
	end := 2 + int(binary.BigEndian.Uint16(b))
	return string(b[2:end]), b[end:], nil
}
