package amqp

import (
	"math"
	"sync"
)

// assemblies holds the buffers in which a delivery's frames are joined. Growing a
// new one would copy a large batch several times over.
var assemblies = sync.Pool{New: func() any { return new([]byte) }}

// inbound is the state of a link that we receive on.
type inbound struct {
	maxMessageSize uint64
	announced      uint64   // the limit that the peer has been told
	partial        *Message // a delivery with frames still to come
	lostPart       []byte   // the transaction of a dropped delivery, until that is reported
}

// Grant lets the peer send n more deliveries on a link that we receive on. It is
// cheap enough to call for each message, because a flow is only sent when it
// would at least double the credit that the peer knows of.
func (l *Link) Grant(n uint32) {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	if !l.Sending() {
		l.limit = min(l.limit+uint64(n), l.count+math.MaxInt32)
		l.catchUp()
	}
}

func (l *Link) announceCredit() {
	if l.limit > l.announced && l.limit-l.announced >= l.announced-min(l.count, l.announced) {
		l.sendFlow(false)
	}
}

func (s *session) onTransfer(p *Transfer, payload []byte) error {
	if s.lastLink == nil || s.lastLink.handle != p.Handle {
		s.lastLink = s.links[p.Handle]
	}
	l := s.lastLink
	if l == nil {
		return Errorf(UnattachedHandle, "transfer on handle %d, which has no link", p.Handle)
	}
	m, whole, err := l.receive(p, payload)
	if !whole {
		l.reportLostPart()
		return err
	}
	if m.Payload != nil {
		m.Payload = append(m.Payload, payload...)
	} else if !m.Oversized {
		m.Payload = payload
	}
	buffer := m.buffer
	m.buffer = nil
	s.conn.handler.Message(l, m)
	if buffer != nil && cap(m.Payload) <= maxPooled {
		*buffer = m.Payload[:0]
		assemblies.Put(buffer)
	}
	return nil
}

// receive takes one transfer frame. If that ends a delivery, it returns the
// delivery with the payload of its earlier frames.
func (l *Link) receive(p *Transfer, payload []byte) (m Message, whole bool, err error) {
	c, s := l.conn, l.session
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.nextIncoming++; s.nextIncoming-s.windowStart >= incomingWindow/2 {
		s.sendFlow(Flow{})
	}
	switch {
	case l.Sending():
		return m, false, Errorf(IllegalState, "transfer on handle %d, which is the client's receiver", p.Handle)
	case !l.live():
		l.losePart(p.State.TxnID) // it crossed our detach
		return m, false, nil
	case p.Resume:
		return m, false, Errorf(NotImplemented, "resuming a delivery is not supported; send it again")
	case l.partial != nil:
		if m = *l.partial; p.DeliveryID.Set && DeliveryID(p.DeliveryID.Value) != m.ID {
			return m, false, Errorf(IllegalState, "delivery %d began before delivery %d ended", p.DeliveryID.Value, m.ID)
		}
		l.dropPartial()
	case !p.DeliveryID.Set:
		return m, false, Errorf(InvalidField, "the first transfer of a delivery has no delivery-id")
	case l.credit() == 0 || l.state == linkAsked:
		l.detach(Errorf(TransferLimitExceeded, "a message was sent without link credit"))
		l.losePart(p.State.TxnID)
		return m, false, nil
	default:
		m = Message{ID: DeliveryID(p.DeliveryID.Value), Format: p.MessageFormat}
		l.count++
		l.announceCredit()
	}
	if p.Aborted {
		// The handler never sees this delivery, so it cannot give the credit back.
		l.limit++
		l.announceCredit()
		return m, false, nil
	}
	m.Settled = m.Settled || p.Settled
	if p.State.TxnID != nil {
		m.TxnID = p.State.TxnID
	}
	if m.Size += uint64(len(payload)); l.maxMessageSize > 0 && m.Size > l.maxMessageSize {
		m.Oversized, m.Payload, m.buffer = true, nil, nil
	}
	if p.More {
		return m, false, l.keepPartial(m, payload)
	}
	return m, true, nil
}

func (l *Link) keepPartial(m Message, payload []byte) error {
	if !m.Oversized {
		if err := l.conn.holdInput(len(m.Payload) + len(payload)); err != nil {
			return err
		}
		if c := l.conn; m.Payload == nil && len(payload) > 0 && c.limits == &c.config.Trusted {
			m.buffer = assemblies.Get().(*[]byte)
			m.Payload = *m.buffer
		}
		m.Payload = append(m.Payload, payload...)
	}
	l.partial = &m
	return nil
}

func (l *Link) dropPartial() {
	if l.partial != nil {
		l.conn.inputBytes -= len(l.partial.Payload)
		l.partial = nil
	}
}

func (l *Link) losePart(txnID []byte) {
	if txnID != nil {
		l.lostPart = txnID
	}
}

// reportLostPart runs on the reader, without the lock.
func (l *Link) reportLostPart() {
	var txnID []byte
	l.conn.locked(func() { txnID, l.lostPart = l.lostPart, nil })
	if txnID != nil {
		l.conn.handler.PartLost(txnID)
	}
}

func (c *Conn) holdInput(n int) error {
	if c.inputBytes+n > c.limits.InputBytes {
		return overLimit("bytes of unfinished messages and attach frames", c.limits.InputBytes)
	}
	c.inputBytes += n
	return nil
}
