package servicebus

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// $cbs and $management take requests on one link and reply on another. A request
// keeps its credit and its room until the reply has reached the socket, so a
// client that takes no replies soon cannot ask for more.
const (
	requestCredit = 128      // for each link
	requestRoom   = 16 << 20 // bytes of a connection's requests
	requestWeight = 4 << 10  // about what one costs besides its bytes, with a small reply
	replyRoom     = 8 << 20  // bytes of a connection's replies that carry messages or state
)

// attachCBS allows one sender at a time, as Azure does. The Go SDK takes the
// refusal to mean that it has leaked a link, and connects afresh.
func (c *connection) attachCBS(l *amqp.Link, n node) error {
	if !l.Sending() {
		if c.cbsSender != nil {
			return amqp.Errorf(amqp.NotAllowed, "A link to this connection's $cbs node has already been opened. Use that one, or close it first.")
		}
		c.cbsSender = l
	}
	c.attachRPC(l, n, maxTokenRequest)
	return nil
}

func (c *connection) attachRPC(l *amqp.Link, n node, maxSize uint64) {
	if l.Sending() {
		replies := &replyLink{link: l, node: n.path}
		l.Value = replies
		c.replyLinks[n.path] = append(c.replyLinks[n.path], replies)
		_ = l.Accept(amqp.Reply{MaxMessageSize: maxReplySize}) // it fails only if Detached is to follow
		return
	}
	l.Value = &requestLink{conn: c, link: l, node: n, maxSize: maxSize}
	if l.Accept(amqp.Reply{MaxMessageSize: maxSize}) == nil {
		l.Grant(requestCredit)
	}
}

// maxReplySize is above the most that a queue hands out at once. Some clients
// hold what they receive to the size in our attach.
const maxReplySize = 192 << 20

type requestLink struct {
	conn    *connection
	link    *amqp.Link
	node    node
	maxSize uint64
	line    line
}

// request is one decoded request. It must get exactly one reply.
type request struct {
	*requestLink
	id         []byte // encoded, since the reply must repeat it with its type
	properties codec.Map
	body       any
	replies    *replyLink
	txn        *transaction  // nil unless it is part of one
	turn       chan struct{} // in its link's line

	room, replyRoom int64  // what it holds of the connection's
	undo            func() // if not nil, called when the reply cannot be sent
}

// take runs on the reader.
func (l *requestLink) take(m amqp.Message) {
	q, err := l.open(m)
	answerTransfer(l.link, receiptFor(m), err)
	switch {
	case err != nil:
		l.link.Grant(1)
		l.conn.transactions.failPart(m.TxnID, err, l.node.entity)
	case l.node.kind == cbsNode:
		l.conn.serveCBS(q)
	case l.node.kind == guestNode:
		l.conn.serveGuest(q, m.TxnID)
	default:
		l.conn.startManagement(q, m.TxnID)
	}
}

func (l *requestLink) open(m amqp.Message) (*request, error) {
	if err := checkSize(m, l.maxSize); err != nil {
		return nil, err
	}
	sections, err := codec.SplitMessage(bytes.Clone(m.Payload))
	if err != nil {
		return nil, errUndecodable("The request", err)
	}
	fields := sections.PropertyFields()
	q := &request{requestLink: l, id: fields[codec.PropMessageID], room: min(int64(len(m.Payload))+requestWeight, requestRoom)}
	if q.id == nil {
		q.id = fields[codec.PropCorrelationID]
	}
	replyTo := codec.NewReader(fields[codec.PropReplyTo])
	if q.replies = l.findReplyLink(replyTo.Text()); q.replies == nil {
		return nil, amqp.Errorf(amqp.NotAllowed, "There is no link to reply on. Attach a receiver to '%.300s' first.", l.node.path)
	}
	if !l.conn.requestRoom.TryAcquire(q.room) { // first, since decoding is what costs
		return nil, amqp.Errorf(serverBusy, "The connection has too many requests under way. Read their replies, then retry.")
	}
	if q.properties, err = codec.DecodeMap(sections.ApplicationProperties); err != nil {
		l.conn.requestRoom.Release(q.room)
		return nil, errUndecodable("The request", err)
	}
	q.body = valueOf(sections)
	return q, nil
}

// valueOf returns a body that is an AMQP value, or else nil.
func valueOf(sections codec.Sections) any {
	for kind, content := range sections.BodySections() {
		if kind == codec.SectionValue {
			body := codec.NewReader(content)
			return body.Value()
		}
	}
	return nil
}

// findReplyLink picks among the connection's receivers on the node. Most SDKs
// name theirs by its target address, JavaScript by its link name, and Python
// not at all. Names may repeat, so the request's own session breaks a tie.
func (l *requestLink) findReplyLink(replyTo string) (best *replyLink) {
	bestRank := 0
	for _, candidate := range l.conn.replyLinks[l.node.path] {
		rank := 0
		switch attach := candidate.link.Request; {
		case replyTo == "":
		case attach.Target != nil && attach.Target.Address == replyTo:
			rank = 4
		case attach.Name == replyTo:
			rank = 2
		}
		if candidate.link.Channel() == l.link.Channel() {
			rank++
		}
		if rank > 0 && rank >= bestRank {
			best, bestRank = candidate, rank
		}
	}
	return best
}

// property returns an application property that is text, or "".
func (q *request) property(name string) string {
	value, _ := q.properties.Get(name)
	text, _ := codec.Text(value)
	return text
}

func (q *request) reply(properties codec.Map, body any) {
	fields := codec.Properties{codec.PropCorrelationID: q.id}
	b := mustAppend(codec.AppendDescriptor(fields.Append(nil), codec.SectionApplicationProperties), properties)
	q.id, q.properties, q.body = nil, nil, nil // they need not wait with the reply
	q.replies.send(q, mustAppend(codec.AppendDescriptor(b, codec.SectionValue), body))
}

// mustAppend encodes a value that this package has made.
func mustAppend(b []byte, v any) []byte {
	b, err := codec.Append(b, v)
	if err != nil {
		panic(err)
	}
	return b
}

// finish is called once the reply is on its way, or never will be.
func (q *request) finish(sent bool) {
	if !sent && q.undo != nil {
		q.undo()
	}
	q.conn.requestRoom.Release(q.room)
	q.conn.replyRoom.Release(q.replyRoom)
	q.link.Grant(1)
}

type replyLink struct {
	link *amqp.Link
	node string

	mu        sync.Mutex
	count     uint64
	unwritten []unwrittenReply // oldest first
}

type unwrittenReply struct {
	to    *request
	bytes int
}

func (l *replyLink) send(to *request, message []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count++
	d := amqp.Delivery{Settled: l.link.Request.SenderSettleMode != amqp.SendUnsettled}
	binary.BigEndian.PutUint64(d.Tag[:], l.count)
	if l.link.Send(d, message) != nil {
		to.finish(false)
		return
	}
	l.unwritten = append(l.unwritten, unwrittenReply{to, len(message)})
}

// written runs on the writer.
func (l *replyLink) written(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.unwritten) > 0 {
		first := &l.unwritten[0]
		if n < first.bytes {
			first.bytes -= n
			return
		}
		n -= first.bytes
		first.to.finish(true)
		*first = unwrittenReply{}
		l.unwritten = l.unwritten[1:]
	}
}

// dropReplyLink runs on the reader, once the link has ended.
func (c *connection) dropReplyLink(l *replyLink) {
	others := slices.DeleteFunc(c.replyLinks[l.node], func(other *replyLink) bool { return other == l })
	if c.replyLinks[l.node] = others; len(others) == 0 {
		delete(c.replyLinks, l.node)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	sent := len(l.unwritten) - len(l.link.TakeUnsent())
	for i, reply := range l.unwritten {
		reply.to.finish(i < sent)
	}
	l.unwritten = nil
}
