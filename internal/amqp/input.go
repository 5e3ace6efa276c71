package amqp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"
)

// A connection borrows a small buffer while traffic is light, and a large one
// while it is heavy. A heartbeat is light traffic, so an idle connection gives
// the large one back. A polled one waits for input with none.
const (
	smallRead = 4 << 10
	heavyRead = 8 << 10
	largeRead = 64 << 10
)

var (
	smallReads = sync.Pool{New: func() any { return new([smallRead]byte) }}
	largeReads = sync.Pool{New: func() any { return new([largeRead]byte) }}
)

// input is the state that only the reader touches.
type input struct {
	unread []byte // its capacity runs to the end of the buffer it is in
	small  *[smallRead]byte
	large  *[largeRead]byte
	heavy  bool // the last read was large, or filled its buffer

	decoder     frameDecoder
	frameSize   int          // of the frame being handled
	settlements []settlement // scratch for one disposition
	unflushed   bool         // frames were handled since the last Flush
	mayLeave    bool         // it is past the handshake, which cannot be left and taken up again
	finished    bool         // the peer will send nothing more
}

func (c *Conn) readHeader() (string, error) {
	if err := c.fill(len(HeaderAMQP)); err != nil {
		return "", err
	}
	return string(c.in.take(len(HeaderAMQP))), nil
}

// readFrame returns the next frame that is not a heartbeat. It is good until
// the next call.
func (c *Conn) readFrame() (Frame, error) {
	for {
		if err := c.fill(frameHeaderSize); err != nil {
			return Frame{}, err
		}
		size := binary.BigEndian.Uint32(c.in.unread)
		if size < frameHeaderSize || size > c.config.MaxFrameSize {
			return Frame{}, Errorf(FramingError, "a frame claims %d bytes; frames have %d to %d",
				size, frameHeaderSize, c.config.MaxFrameSize)
		}
		c.in.frameSize = int(size)
		if err := c.fill(c.in.frameSize); err != nil {
			return Frame{}, err
		}
		if f, err := c.in.decoder.decode(c.in.take(c.in.frameSize)); err != nil || f.Body != nil {
			return f, err
		}
	}
}

// fill reads until n bytes are buffered.
func (c *Conn) fill(n int) error {
	in := &c.in
	for len(in.unread) < n {
		if in.unflushed {
			in.unflushed = false
			c.handler.Flush()
		}
		in.makeRoom(n)
		room := in.unread[len(in.unread):cap(in.unread)]
		c.locked(func() {
			if c.watch.readingSince.IsZero() { // or else a polled reader is taking up the read that it left
				c.awaitOutput()
				c.watch.readingSince = c.clock.Now()
			}
		})
		got, err := c.readSocket(room)
		if errors.Is(err, errNoInput) {
			return err
		}
		c.locked(func() { c.watch.readingSince = time.Time{} })
		in.unread = in.unread[:len(in.unread)+got]
		in.heavy = got == len(room) || got >= heavyRead
		if err != nil && len(in.unread) < n {
			in.finished = true
			return fmt.Errorf("amqp: the connection was lost: %w", err)
		}
	}
	return nil
}

func (in *input) take(n int) []byte {
	b := in.unread[:n:n]
	in.unread = in.unread[n:]
	return b
}

// makeRoom moves the unread bytes to the start of a buffer that holds n.
func (in *input) makeRoom(n int) {
	switch {
	case n > largeRead:
		if cap(in.unread) < n {
			in.unread = append(make([]byte, 0, n), in.unread...)
		}
	case n > smallRead || in.heavy:
		if in.large == nil {
			in.large = largeReads.Get().(*[largeRead]byte)
		}
		in.unread = append(in.large[:0], in.unread...)
	default:
		if in.small == nil {
			in.small = smallReads.Get().(*[smallRead]byte)
		}
		in.unread = append(in.small[:0], in.unread...)
		in.releaseLarge()
	}
}

// rest gives back the buffers, unless they hold the start of a frame.
func (in *input) rest() {
	if len(in.unread) > 0 {
		return
	}
	if in.unread = nil; in.small != nil {
		in.decoder.forget()
		smallReads.Put(in.small)
		in.small = nil
	}
	in.releaseLarge()
}

// discardInput reads on until the peer hangs up or the linger ends.
func (c *Conn) discardInput() {
	in := &c.in
	in.unread, in.mayLeave = nil, false
	for in.makeRoom(1); !in.finished; {
		_, err := c.readSocket(in.unread[:cap(in.unread)])
		in.finished = err != nil
	}
	in.rest()
}

func (in *input) releaseLarge() {
	if in.large != nil {
		in.decoder.forget()
		largeReads.Put(in.large)
		in.large = nil
	}
}
