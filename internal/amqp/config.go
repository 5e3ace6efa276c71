package amqp

import (
	"cmp"
	"time"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// Config sets up a connection. A zero field takes its default. All times are
// real time.
type Config struct {
	// ContainerID names this server in the open frame. Default "amqp".
	ContainerID string

	// Mechanisms are the SASL mechanisms offered. Default ANONYMOUS.
	Mechanisms []codec.Symbol

	// MaxFrameSize bounds frames both ways. Default 64 KiB; at least 512.
	MaxFrameSize uint32

	// IdleTimeout closes a connection on which nothing arrives for this long. The
	// peer is told half of it, as the standard advises. Default 4 minutes.
	IdleTimeout time.Duration

	// WriteTimeout closes a connection whose peer takes this long over one write
	// of up to 256 KiB. Default 1 minute.
	WriteTimeout time.Duration

	// TrustTimeout closes a connection unless [Conn.Trust] is called this soon
	// after it starts. Default 20 seconds.
	TrustTimeout time.Duration

	// Untrusted applies until [Conn.Trust] is called, and Trusted afterwards.
	Untrusted, Trusted Limits
}

// Limits bounds what one connection can hold. Passing a limit closes the
// connection with an error that names it. Each default is given as untrusted,
// then trusted.
type Limits struct {
	// Sessions is how many may be open. Default 64, 32,768.
	Sessions int

	// Links is how many may be attached or waiting for an answer. Default 128, 32,768.
	Links int

	// Unsettled is how many of our deliveries may wait for the peer's outcome.
	// Default 256, 131,072.
	Unsettled int

	// InputBytes bounds what is kept of the peer's frames: deliveries that have
	// partly arrived, and each link's attach. Default 256 KiB, 64 MiB.
	InputBytes int

	// PauseBytes is how much may wait for the socket before reading pauses.
	// Default 64 KiB, 4 MiB.
	PauseBytes int

	// OutputBytes bounds all that waits to be sent, for the socket or for credit.
	// Use Handler.Written to stay well under it. Default 1 MiB, 256 MiB.
	OutputBytes int
}

const (
	minFrameSize = 512

	// minPeerIdle keeps a peer from making us spin on heartbeats.
	minPeerIdle = 100 * time.Millisecond

	// linger is how long a closing connection waits for its last frames to be
	// read. Closing a socket with unread input would reset it and lose them.
	linger = 2 * time.Second
)

func (c Config) withDefaults() Config {
	c.ContainerID = cmp.Or(c.ContainerID, "amqp")
	if len(c.Mechanisms) == 0 {
		c.Mechanisms = []codec.Symbol{"ANONYMOUS"}
	}
	c.MaxFrameSize = max(cmp.Or(c.MaxFrameSize, 64<<10), minFrameSize)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 4*time.Minute)
	c.WriteTimeout = cmp.Or(c.WriteTimeout, time.Minute)
	c.TrustTimeout = cmp.Or(c.TrustTimeout, 20*time.Second)
	c.Untrusted = c.Untrusted.or(Limits{
		Sessions: 64, Links: 128, Unsettled: 256,
		InputBytes: 256 << 10, PauseBytes: 64 << 10, OutputBytes: 1 << 20,
	})
	c.Trusted = c.Trusted.or(Limits{
		Sessions: 1 << 15, Links: 1 << 15, Unsettled: 1 << 17,
		InputBytes: 64 << 20, PauseBytes: 4 << 20, OutputBytes: 256 << 20,
	})
	return c
}

func (l Limits) or(d Limits) Limits {
	return Limits{
		Sessions:    cmp.Or(l.Sessions, d.Sessions),
		Links:       cmp.Or(l.Links, d.Links),
		Unsettled:   cmp.Or(l.Unsettled, d.Unsettled),
		InputBytes:  cmp.Or(l.InputBytes, d.InputBytes),
		PauseBytes:  cmp.Or(l.PauseBytes, d.PauseBytes),
		OutputBytes: cmp.Or(l.OutputBytes, d.OutputBytes),
	}
}
