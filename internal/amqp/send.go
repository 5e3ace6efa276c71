package amqp

import "slices"

const (
	// transferOverhead is at least the size of a transfer frame of ours, payload aside.
	transferOverhead = 64

	// queuedOverhead is about what a queued delivery costs, payload aside.
	queuedOverhead = 128
)

// outbound is the state of a link that we send on.
type outbound struct {
	queue     []outgoing // they wait for credit or for the session's window
	blocked   bool       // it is in session.blocked
	unsettled int
	countAt   int // where the output batch may be counting this link's payload

	// The handler counts as the wire does, but ahead: by the queue, by credit that
	// is about to be drained, and for good by skew, which never reached the wire.
	unused, skew uint64
	drainOwed    bool
}

// An outgoing is a delivery with frames still to be sent.
type outgoing struct {
	Delivery
	payload    []byte // set while it is queued
	size, sent int
	id         uint32 // set once sent > 0
}

func (o *outgoing) cost() int { return o.size + queuedOverhead }

// Send sends one delivery, whose payload is the given parts joined. They are
// copied before it returns. Without credit or window the delivery is queued.
// After an error it has not been sent and TakeUnsent will not return it.
func (l *Link) Send(d Delivery, payload ...[]byte) error {
	c := l.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if !l.Sending() {
		return Errorf(IllegalState, "cannot send on a link that receives")
	}
	if !l.live() {
		return ErrLinkEnded
	}
	o := outgoing{Delivery: d}
	for _, part := range payload {
		o.size += len(part)
	}
	direct := l.state == linkAttached && len(l.queue) == 0 && l.credit() > 0
	if !direct || !l.transmit(&o, payload) {
		o.payload = slices.Concat(payload...)
		l.queue = append(l.queue, o)
		c.queuedBytes += o.cost()
		l.catchUp()
	}
	c.checkOutput()
	return nil
}

// TakeUnsent takes back, oldest first, the queued deliveries that the link's
// credit does not cover, or all of them if the link has ended. Call it in
// Detached, and in Credit unless they should wait for more credit.
func (l *Link) TakeUnsent() []Unsent {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	var covered uint64
	if l.state != linkEnded {
		if covered = l.credit(); len(l.queue) > 0 && l.queue[0].sent > 0 {
			covered++ // it has spent its credit already
		}
	}
	keep := int(min(covered, uint64(len(l.queue))))
	var unsent []Unsent
	for _, o := range l.queue[keep:] {
		unsent = append(unsent, Unsent{o.Delivery, o.size - o.sent})
		if l.state != linkEnded {
			l.conn.queuedBytes -= o.cost()
		}
	}
	l.queue = slices.Delete(l.queue, keep, len(l.queue))
	l.skew += uint64(len(unsent))
	return unsent
}

// FinishDrain answers a [Credit] that had Drain set and this Limit. Once the
// deliveries sent before it are out, the rest of that credit is used up and the
// peer is told.
func (l *Link) FinishDrain(limit uint64) {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	handlerCount := l.count + uint64(len(l.queue)) + l.unused + l.skew
	if len(l.queue) > 0 && l.queue[0].sent > 0 {
		handlerCount-- // it is in both the count and the queue
	}
	l.unused += limit - min(handlerCount, limit)
	l.drainOwed = true
	l.catchUp()
}

// takeCredit applies a flow. The peer's credit starts from its own count, which
// is behind ours by the deliveries on their way. A missing count is our first, zero.
func (l *Link) takeCredit(p *Flow) Credit {
	if p.LinkCredit.Set {
		peerCount := int64(l.count) - serialDistance(uint32(l.count), p.DeliveryCount.Value)
		l.limit = uint64(max(peerCount+int64(p.LinkCredit.Value), 0))
	}
	return Credit{Limit: l.limit + l.skew, Drain: p.Drain}
}

func (l *Link) canSendQueued() bool {
	return len(l.queue) > 0 && (l.credit() > 0 || l.queue[0].sent > 0)
}

// sendBacklog sends the queue as far as it can, and then any answer to a drain.
func (l *Link) sendBacklog() {
	for l.canSendQueued() {
		if l.blocked {
			return
		}
		if !l.sendQueued() {
			l.blocked = true
			l.session.blocked = append(l.session.blocked, l)
		}
	}
	if l.drainOwed {
		drained := min(l.unused, l.credit()) // less if the peer has since lowered its credit
		l.count += drained
		l.skew += l.unused - drained
		l.unused, l.drainOwed = 0, false
		l.sendFlow(true)
	}
}

// sendQueued goes on with the first queued delivery, and reports whether it is out.
func (l *Link) sendQueued() bool {
	o := &l.queue[0]
	if !l.transmit(o, [][]byte{o.payload}) {
		return false
	}
	l.conn.queuedBytes -= o.cost()
	*o = outgoing{}
	if l.queue = l.queue[1:]; len(l.queue) == 0 {
		l.queue = nil
	}
	return true
}

// transmit appends as many frames of o as the session's window allows, and
// reports whether that was all of them.
func (l *Link) transmit(o *outgoing, payload [][]byte) bool {
	c, s, out := l.conn, l.session, &l.conn.out
	c.endRun()
	for s.peerWindow > 0 && c.phase != closing {
		if o.sent == 0 && !l.beginDelivery(o) {
			break
		}
		n := min(o.size-o.sent, c.frameSize-transferOverhead)
		more := o.sent+n < o.size
		// Every frame repeats the id and tag, since some clients read only the last.
		out.tag = o.Tag
		out.transfer = Transfer{
			Handle: l.handle, DeliveryID: Some(o.id), DeliveryTag: out.tag[:],
			Settled: o.Settled, More: more,
		}
		out.open()
		start := out.beginFrame(s.channel, &out.transfer)
		out.out = appendRange(out.out, payload, o.sent, n)
		out.endFrame(start)
		out.countPayload(l, n)
		o.sent += n
		s.nextOutgoing++
		s.peerWindow--
		if !more {
			return true
		}
	}
	return false
}

// beginDelivery spends a credit and a delivery id on o.
func (l *Link) beginDelivery(o *outgoing) bool {
	c, s := l.conn, l.session
	if !o.Settled {
		if c.unsettled >= c.limits.Unsettled {
			// Clients reconnect after this condition, which is the cure.
			c.fail(Errorf(ConnectionForced, "this connection has left %d deliveries unsettled, which is the limit", c.unsettled))
			return false
		}
		s.unsettled[s.nextDelivery] = sentDelivery{link: l, tag: o.Tag}
		l.unsettled++
		c.unsettled++
	}
	o.id = s.nextDelivery
	s.nextDelivery++
	l.count++
	return true
}

// appendRange appends n bytes of the joined parts, starting at skip.
func appendRange(dst []byte, parts [][]byte, skip, n int) []byte {
	for _, part := range parts {
		from := min(skip, len(part))
		to := min(from+n, len(part))
		dst = append(dst, part[from:to]...)
		skip -= from
		n -= to - from
	}
	return dst
}
