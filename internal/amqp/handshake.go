package amqp

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// handshake runs on the reader, from the first byte to the exchange of opens.
// Each of our headers answers one of the peer's: some clients hang if the AMQP
// header arrives together with the SASL outcome.
func (c *Conn) handshake() error {
	header, err := c.readHeader()
	if err != nil {
		return err
	}
	if header == HeaderSASL {
		if err := c.authenticate(); err != nil {
			return err
		}
		if header, err = c.readHeader(); err != nil {
			return err
		}
	}
	c.locked(func() {
		// To any other header this says which protocol we do speak.
		if c.sendHeader(HeaderAMQP); header == HeaderAMQP && c.phase == negotiating {
			c.phase = opening
		}
	})
	if header != HeaderAMQP {
		return fmt.Errorf("amqp: the protocol header %q is not AMQP 1.0's", header)
	}
	f, err := c.readFrame()
	if err != nil {
		return err
	}
	open, ok := f.Body.(*Open)
	if !ok {
		return Errorf(IllegalState, "%s before open", nameOf(f.Body))
	}
	return c.onOpen(open)
}

func (c *Conn) authenticate() error {
	c.locked(func() {
		c.sendHeader(HeaderSASL)
		c.send(0, &SASLMechanisms{Mechanisms: c.config.Mechanisms})
	})
	f, err := c.readFrame()
	if err != nil {
		return err
	}
	switch init, ok := f.Body.(*SASLInit); {
	case !ok:
		err = fmt.Errorf("amqp: %s instead of sasl-init", nameOf(f.Body))
	case !slices.Contains(c.config.Mechanisms, init.Mechanism):
		err = fmt.Errorf("amqp: the SASL mechanism %.40q was not offered", init.Mechanism)
	case !c.handler.Authenticate(init.Mechanism, init.Response):
		err = errors.New("amqp: the SASL credentials were refused")
	}
	outcome := SASLOutcome{Code: SASLOK}
	if err != nil {
		outcome.Code = SASLDenied
	}
	c.locked(func() { c.send(0, &outcome) })
	return err
}

func (c *Conn) onOpen(p *Open) error {
	idle := time.Duration(p.IdleTimeout) * time.Millisecond
	if p.MaxFrameSize < minFrameSize {
		return Errorf(InvalidField, "max-frame-size is %d; it must be at least %d", p.MaxFrameSize, minFrameSize)
	}
	if idle > 0 && idle < minPeerIdle {
		return Errorf(InvalidField, "idle-time-out is %v; it must be at least %v", idle, minPeerIdle)
	}
	c.locked(func() {
		c.frameSize = int(min(p.MaxFrameSize, c.config.MaxFrameSize))
		c.sendOpen()
		c.watch.heartbeat = idle / 2
		c.wakeAt(c.clock.Now().Add(idle / 2))
	})
	return nil
}

func (c *Conn) sendOpen() {
	if c.phase != opening {
		return
	}
	c.phase = running
	c.send(0, &Open{
		ContainerID:  c.config.ContainerID,
		MaxFrameSize: c.config.MaxFrameSize,
		ChannelMax:   uint16(min(c.config.Trusted.Sessions-1, math.MaxUint16)),
		IdleTimeout:  uint32(min((c.config.IdleTimeout / 2).Milliseconds(), math.MaxInt32)),
	})
}
