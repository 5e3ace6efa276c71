package amqp

import "github.com/peeklock/peeklock/internal/amqp/codec"

type linkState uint8

const (
	linkAsked linkState = iota // the peer waits for our attach
	linkAttached
	linkEnded
)

// Link is one direction of messages between the peer and a node. Its methods
// are safe for concurrent use, never block, and send nothing once it has ended.
type Link struct {
	// Request is the peer's attach. Do not change it.
	Request *Attach

	// Value is the handler's own. Set it in Attach.
	Value any

	conn        *Conn
	session     *session
	requestSize int
	state       linkState
	role        Role // the peer's, and its handle: copies, so that a message need not touch Request
	handle      uint32
	echoOwed    bool

	// count is the deliveries begun on the link, plus any credit drained, and the
	// sender may go on until it reaches limit. The wire has their low 32 bits.
	count, limit uint64

	outbound
	inbound
}

// Reply is our part of the attach that accepts a link. The rest echoes the request.
type Reply struct {
	// Filter is the source's filters that are in force. Those of the request are
	// not echoed, since that would tell the peer they are.
	Filter     codec.Map
	Properties codec.Map

	// MaxMessageSize is the largest delivery that the peer may send; a larger one
	// is reported as Oversized. Zero leaves only Limits.InputBytes.
	MaxMessageSize uint64
}

// Sending reports whether we send on the link, and the peer receives.
func (l *Link) Sending() bool { return l.role == Receiver }

// Address returns the address of the node at our end, as the peer wrote it.
func (l *Link) Address() string {
	switch r := l.Request; {
	case l.Sending() && r.Source != nil:
		return r.Source.Address
	case !l.Sending() && r.Target != nil:
		return r.Target.Address
	}
	return ""
}

// Channel identifies the link's session among those open on its connection.
func (l *Link) Channel() uint16 { return l.session.channel }

// Accept answers the peer's attach, and should be called once. If the peer has
// given up meanwhile, it sends nothing and returns [ErrLinkEnded].
func (l *Link) Accept(r Reply) error {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	if !l.live() {
		return ErrLinkEnded
	}
	if l.state == linkAttached {
		return Errorf(IllegalState, "the link was already accepted")
	}
	// Some clients take a null source or target for a refusal, at either end.
	var source Source
	var target Target
	if l.Request.Source != nil {
		source = *l.Request.Source
	}
	if l.Request.Target != nil {
		target = *l.Request.Target
	}
	source.Filter = r.Filter
	l.sendAttach(Attach{Source: &source, Target: &target, MaxMessageSize: r.MaxMessageSize, Properties: r.Properties})
	l.state, l.maxMessageSize = linkAttached, r.MaxMessageSize
	l.catchUp()
	return nil
}

// Refuse ends a link that was not accepted. It is [Link.Detach] by its other name.
func (l *Link) Refuse(e *Error) { l.Detach(e) }

// Detach ends the link with e, which may be nil. If the link was never accepted,
// an attach without source and target goes first, in the same write.
func (l *Link) Detach(e *Error) {
	l.conn.locked(func() { l.detach(e) })
}

// Settle gives a [Message] or a [Settlement] of this link its final state.
// Consecutive deliveries with the same state share a frame.
func (l *Link) Settle(id DeliveryID, state State) {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	if !l.attached() {
		return
	}
	if l.unsettled > 0 && l.session.unsettled[uint32(id)].link == l {
		l.session.dropUnsettled(uint32(id), l)
	}
	l.conn.sendSettled(l.session, !l.role, uint32(id), &state)
}

// Acknowledge answers a [Settlement] that is part of a transaction, and leaves
// its delivery unsettled. Call [Link.Settle] if the transaction commits.
func (l *Link) Acknowledge(id DeliveryID, state State) {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	if l.attached() {
		l.conn.send(l.session.channel, &Disposition{Role: !l.role, First: uint32(id), Last: Some(uint32(id)), State: state})
	}
}

func (l *Link) live() bool     { return l.state != linkEnded && l.conn.phase != closing }
func (l *Link) attached() bool { return l.state == linkAttached && l.conn.phase != closing }

func (l *Link) credit() uint64 { return l.limit - min(l.count, l.limit) }

func (l *Link) sendAttach(a Attach) {
	r := l.Request
	a.Name, a.Handle, a.Role = r.Name, r.Handle, !r.Role
	a.SenderSettleMode, a.ReceiverSettleMode = r.SenderSettleMode, r.ReceiverSettleMode
	if l.Sending() {
		a.InitialDeliveryCount = Some[uint32](0)
	}
	l.conn.send(l.session.channel, &a)
}

// catchUp sends whatever the link owes the peer and is now able to send.
func (l *Link) catchUp() {
	if !l.attached() {
		return
	}
	if l.Sending() {
		l.sendBacklog()
	} else {
		l.announceCredit()
	}
	if l.echoOwed {
		l.sendFlow(false)
	}
}

func (l *Link) sendFlow(drain bool) {
	count := uint32(l.count)
	if !l.Sending() {
		count += l.Request.InitialDeliveryCount.Value
		l.announced = l.limit
	}
	l.echoOwed = false
	l.session.sendFlow(Flow{
		Handle:        Some(l.handle),
		DeliveryCount: Some(count),
		LinkCredit:    Some(uint32(l.credit())),
		Drain:         drain,
	})
}

// detach ends the link from our side. It keeps its handle until the peer answers.
func (l *Link) detach(e *Error) {
	if !l.live() {
		return
	}
	if l.state == linkAsked {
		l.sendAttach(Attach{})
	}
	l.conn.send(l.session.channel, &Detach{Handle: l.handle, Closed: true, Error: e})
	l.end()
}

func (l *Link) end() {
	if l.state == linkEnded {
		return
	}
	l.state = linkEnded
	if l.partial != nil {
		l.losePart(l.partial.TxnID) // its later frames need not name the transaction
	}
	l.dropPartial()
	l.session.forget(l)
	for i := range l.queue {
		l.conn.queuedBytes -= l.queue[i].cost()
		l.queue[i].payload = nil // TakeUnsent needs only the rest
	}
}

// remove ends the link and frees its handle.
func (l *Link) remove() {
	l.end()
	delete(l.session.links, l.handle)
	l.session.lastLink = nil
	l.conn.links--
	l.conn.inputBytes -= l.requestSize
}

func (s *session) onAttach(p *Attach, size int) error {
	l := &Link{Request: p, role: p.Role, handle: p.Handle, conn: s.conn, session: s, requestSize: size}
	if err := s.add(l); err != nil {
		return err
	}
	s.conn.handler.Attach(l)
	return nil
}

func (s *session) add(l *Link) error {
	c, p := s.conn, l.Request
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case s.links[p.Handle] != nil:
		return Errorf(HandleInUse, "attach with handle %d, which another link has", p.Handle)
	case p.SenderSettleMode > SendMixed || p.ReceiverSettleMode > SettleSecond:
		return Errorf(InvalidField, "attach with the unknown settle modes %d and %d", p.SenderSettleMode, p.ReceiverSettleMode)
	case c.links >= c.limits.Links:
		return overLimit("links", c.limits.Links)
	}
	if err := c.holdInput(l.requestSize); err != nil {
		return err
	}
	s.links[p.Handle] = l
	c.links++
	return nil
}

func (s *session) onDetach(p *Detach) {
	c, l := s.conn, s.links[p.Handle]
	if l == nil {
		return
	}
	var answer bool
	c.locked(func() {
		// A link that we never answered ends in silence. A detach alone would name
		// a handle unknown to the peer, and some clients die of an attach this late.
		answer = l.state == linkAttached
		l.remove()
	})
	c.reportDetached(Ending{Orderly: true, Err: p.Error.orNil()}, l)
	if answer {
		c.locked(func() { c.send(s.channel, &Detach{Handle: p.Handle, Closed: p.Closed}) })
	}
}
