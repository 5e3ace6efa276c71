package amqp

import "encoding/binary"

// The eight bytes with which each side starts a layer of the protocol.
const (
	HeaderAMQP = "AMQP\x00\x01\x00\x00"
	HeaderSASL = "AMQP\x03\x01\x00\x00"
)

// A frame opens with its size (4 bytes), the offset of its body in words, its
// type and its channel (2 bytes).
const (
	frameHeaderSize = 8
	frameAMQP       = 0
	frameSASL       = 1
)

// Frame is the unit of the protocol.
type Frame struct {
	Channel uint16
	Body    Performative // nil in a heartbeat
	Payload []byte       // follows a Transfer
}

// AppendFrame appends the encoding of f.
func AppendFrame(dst []byte, f Frame) ([]byte, error) {
	c := coder{out: dst}
	start := c.beginFrame(f.Channel, f.Body)
	if err := c.r.Err(); err != nil {
		return dst, err
	}
	c.out = append(c.out, f.Payload...)
	c.endFrame(start)
	return c.out, nil
}

// DecodeFrame decodes b, which is exactly one frame. Its error is an *Error.
func DecodeFrame(b []byte) (Frame, error) { return new(frameDecoder).decode(b) }

func frameType(body Performative) byte {
	if body != nil && body.descriptor() >= codeSASLMechanisms {
		return frameSASL
	}
	return frameAMQP
}

func (c *coder) beginFrame(channel uint16, body Performative) (start int) {
	start = len(c.out)
	c.out = append(c.out, 0, 0, 0, 0, frameHeaderSize/4, frameType(body), byte(channel>>8), byte(channel))
	if body != nil {
		c.list(body)
	}
	return start
}

func (c *coder) endFrame(start int) {
	binary.BigEndian.PutUint32(c.out[start:], uint32(len(c.out)-start))
}

// A frameDecoder reuses its memory for the performatives that come with every
// message, so a frame is good only until the next is decoded.
type frameDecoder struct {
	coder       coder
	flow        Flow
	transfer    Transfer
	disposition Disposition
}

func (d *frameDecoder) decode(b []byte) (Frame, error) {
	if len(b) < frameHeaderSize || uint64(binary.BigEndian.Uint32(b)) != uint64(len(b)) {
		return Frame{}, Errorf(FramingError, "a frame of %d bytes does not match its size field", len(b))
	}
	offset := 4 * int(b[4])
	if offset < frameHeaderSize || offset > len(b) {
		return Frame{}, Errorf(FramingError, "a frame of %d bytes has its body at byte %d", len(b), offset)
	}
	f := Frame{Channel: binary.BigEndian.Uint16(b[6:])}
	if offset < len(b) {
		c := &d.coder
		c.startReading(b[offset:])
		code := c.readDescriptor()
		if f.Body = d.performative(code); f.Body != nil {
			c.list(f.Body)
		} else {
			c.failf("%#x is not a performative that this server knows", code)
		}
		if f.Payload = c.r.Rest(); len(f.Payload) > 0 && code != codeTransfer {
			c.failf("%d bytes follow a performative that takes no payload", len(f.Payload))
		}
		if err := c.r.Err(); err != nil {
			return Frame{}, Errorf(DecodeError, "%v", err)
		}
	}
	if b[5] != frameType(f.Body) {
		return Frame{}, Errorf(FramingError, "the frame type %d does not suit the frame's body", b[5])
	}
	return f, nil
}

// forget drops every reference into the last frame.
func (d *frameDecoder) forget() { *d = frameDecoder{} }

func (d *frameDecoder) performative(code uint64) Performative {
	switch code {
	case codeFlow:
		d.flow = Flow{}
		return &d.flow
	case codeTransfer:
		d.transfer = Transfer{}
		return &d.transfer
	case codeDisposition:
		d.disposition = Disposition{}
		return &d.disposition
	case codeOpen:
		return new(Open)
	case codeBegin:
		return new(Begin)
	case codeAttach:
		return new(Attach)
	case codeDetach:
		return new(Detach)
	case codeEnd:
		return new(End)
	case codeClose:
		return new(Close)
	case codeSASLMechanisms:
		return new(SASLMechanisms)
	case codeSASLInit:
		return new(SASLInit)
	case codeSASLOutcome:
		return new(SASLOutcome)
	}
	return nil
}
