package amqp

import (
	"math"
	"slices"
)

// incomingWindow is how many transfer frames a peer may send on a session before
// it hears from us. Frames are handled as they are read, so it bounds no memory,
// and it is reopened when half is used.
const incomingWindow = 1 << 14

// A session is always begun and ended by the peer. We use the peer's numbers for
// our own channel and handles: they are free on our side whenever they are on its.
type session struct {
	conn     *Conn
	channel  uint16
	links    map[uint32]*Link // only the reader changes it
	lastLink *Link            // nil, or the one of those that had the last transfer

	nextIncoming uint32 // transfer frames are counted modulo 2^32
	windowStart  uint32 // nextIncoming when we last sent a flow
	nextOutgoing uint32
	peerWindow   uint32 // transfer frames that the peer will still take

	// blocked holds the links that wait for peerWindow, in turn. One that is part
	// way through a delivery is first, so deliveries are never interleaved.
	blocked []*Link

	nextDelivery uint32
	unsettled    map[uint32]sentDelivery

	// lost holds the deliveries that were unsettled when their links ended, to
	// tell an outcome that comes too late from one that is only repeated.
	lost      map[uint32]sentDelivery
	forgotten bool // some were let go, at the limit
}

// serialDistance is a - b for counters that wrap.
func serialDistance(a, b uint32) int64 { return int64(int32(a - b)) }

func (c *Conn) onBegin(channel uint16, p *Begin) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.sessions[channel] != nil:
		return Errorf(IllegalState, "begin on channel %d, which has a session", channel)
	case p.RemoteChannel.Set:
		return Errorf(IllegalState, "begin on channel %d answers a begin that was never sent", channel)
	case len(c.sessions) >= c.limits.Sessions:
		return overLimit("sessions", c.limits.Sessions)
	}
	c.sessions[channel] = &session{
		conn:         c,
		channel:      channel,
		links:        map[uint32]*Link{},
		unsettled:    map[uint32]sentDelivery{},
		lost:         map[uint32]sentDelivery{},
		nextIncoming: p.NextOutgoingID,
		windowStart:  p.NextOutgoingID,
		peerWindow:   p.IncomingWindow,
	}
	c.send(channel, &Begin{
		RemoteChannel:  Some(channel),
		IncomingWindow: incomingWindow,
		OutgoingWindow: math.MaxInt32,
		HandleMax:      uint32(c.config.Trusted.Links - 1),
	})
	return nil
}

func (s *session) onEnd(p *End) {
	c := s.conn
	var links []*Link
	c.locked(func() { links = s.remove() })
	c.reportDetached(Ending{Orderly: true, Err: p.Error.orNil()}, links...)
	c.locked(func() { c.send(s.channel, &End{}) })
}

// remove forgets the session, and returns the links that end with it.
func (s *session) remove() (links []*Link) {
	// First, so that each link does not search these for its own entries.
	s.conn.unsettled -= len(s.unsettled)
	s.conn.lost -= len(s.lost)
	s.unsettled, s.lost, s.blocked = nil, nil, nil
	for _, l := range s.links {
		l.remove()
		links = append(links, l)
	}
	delete(s.conn.sessions, s.channel)
	s.conn.lastSession = nil
	return links
}

func (s *session) onFlow(p *Flow) {
	var l *Link
	var credit Credit
	var report bool
	s.conn.locked(func() {
		// A missing next-incoming-id is our first, which is zero.
		inFlight := serialDistance(s.nextOutgoing, p.NextIncomingID.Value)
		s.peerWindow = uint32(min(max(int64(p.IncomingWindow)-inFlight, 0), math.MaxUint32))
		if p.Handle.Set {
			l = s.links[p.Handle.Value] // none if the flow crossed a detach
		}
		// Credit comes first: it may have been lowered by the flow that opens the window.
		if report = l != nil && l.Sending() && l.live(); report {
			credit = l.takeCredit(p)
		}
		s.unblock()
		switch {
		case l != nil:
			l.echoOwed = l.echoOwed || p.Echo
			l.catchUp()
		case p.Echo && !p.Handle.Set:
			s.sendFlow(Flow{})
		}
	})
	if report {
		s.conn.handler.Credit(l, credit)
	}
}

// sendFlow adds the session's part to a link's, and so reopens our window.
func (s *session) sendFlow(f Flow) {
	f.NextIncomingID, f.IncomingWindow = Some(s.nextIncoming), incomingWindow
	f.NextOutgoingID, f.OutgoingWindow = s.nextOutgoing, math.MaxInt32
	s.windowStart = s.nextIncoming
	s.conn.out.flow = f
	s.conn.send(s.channel, &s.conn.out.flow)
}

// unblock spends the peer's window on the blocked links, a delivery each in turn.
func (s *session) unblock() {
	for len(s.blocked) > 0 && s.peerWindow > 0 {
		l := s.blocked[0]
		if l.canSendQueued() && !l.sendQueued() {
			return
		}
		s.blocked[0] = nil
		s.blocked = s.blocked[1:]
		if l.blocked = l.canSendQueued(); l.blocked {
			s.blocked = append(s.blocked, l)
		} else {
			l.catchUp()
		}
	}
}

// forget drops what the session holds for a link that has ended.
func (s *session) forget(l *Link) {
	if l.blocked {
		s.blocked = slices.DeleteFunc(s.blocked, func(b *Link) bool { return b == l })
	}
	for id, d := range s.unsettled {
		if l.unsettled == 0 {
			break
		}
		if d.link == l {
			s.dropUnsettled(id, l)
			s.keepLost(id, d)
		}
	}
}
