// Package amqp is the server side of an AMQP 1.0 connection: frames, SASL,
// sessions, links and flow control. It knows nothing of what addresses mean or
// where messages go; a [Handler] decides that.
//
// Each connection has a reader and a writer. The reader decodes frames and calls the
// handler, which may block: that is how a fast sender is held back. The writer
// empties the output buffer, many frames to a write. On a [Polled] socket they
// borrow a goroutine only while they have work. The methods of [Conn] and
// [Link] only append to that buffer, so any goroutine may call them and none
// waits for the peer. One mutex guards a connection's state. It is never held
// during I/O or a call to the handler.
//
// Link recovery (resuming unsettled deliveries) and SASL challenges are not
// supported.
package amqp

import "github.com/peeklock/peeklock/internal/amqp/codec"

// Handler serves one connection. All its methods but Written run on the
// connection's reader, one at a time, and may block until [Conn.Context] ends.
// A panic in any of them closes the connection.
type Handler interface {
	// Authenticate judges a SASL exchange that used one of Config.Mechanisms. It
	// is not called for a peer that skips SASL.
	Authenticate(mechanism codec.Symbol, response []byte) bool

	// Attach reports that the peer asks for a link. Answer with [Link.Accept] or
	// [Link.Refuse], now or later.
	Attach(l *Link)

	// Message hands over a whole delivery from the peer.
	Message(l *Link, m Message)

	// Credit reports a flow on a link that we send on, even before it is accepted.
	Credit(l *Link, c Credit)

	// Settlement reports what the peer did with a delivery of ours. It comes once,
	// unless it is part of a transaction and neither side has settled the delivery.
	Settlement(l *Link, s Settlement)

	// PartLost reports that a transfer or an outcome within a transaction was
	// dropped, because its link had ended. It may come more than once for a part.
	PartLost(txnID []byte)

	// Detached is the reader's last call for a link, made once for every Attach.
	// For a link that we ended, it comes when the peer answers or the connection
	// ends. For one that the peer ends, it comes before our answer is sent.
	Detached(l *Link, e Ending)

	// Flush says to pass on whatever the calls before it have batched. It comes
	// when no more frames are buffered, and after Detached.
	Flush()

	// Written reports that n more payload bytes of l have reached the socket. It
	// runs on the writer, must not block, and may come after Detached.
	Written(l *Link, n int)
}

// DeliveryID numbers a delivery within one direction of a session.
type DeliveryID uint32

// Message is a delivery from the peer.
type Message struct {
	ID      DeliveryID
	Format  uint32
	Settled bool   // the peer wants no answer; otherwise call [Link.Settle]
	TxnID   []byte // the transaction that it is part of, or nil

	// Payload is good only during the call, since it may lie in the read buffer.
	Payload []byte

	// Oversized means that Size is over the link's MaxMessageSize. The payload was
	// dropped as it arrived.
	Oversized bool
	Size      uint64

	buffer *[]byte // if not nil, Payload is from the assemblies
}

// Delivery names a message that we send.
type Delivery struct {
	Tag     [16]byte
	Settled bool // no [Settlement] will follow
}

// Unsent is a delivery that the peer never got.
type Unsent struct {
	Delivery
	Unwritten int // payload bytes that Handler.Written will never report
}

// Settlement is the peer's outcome for a delivery of ours.
type Settlement struct {
	ID      DeliveryID
	Tag     [16]byte
	Settled bool  // the peer wants no answer; otherwise call [Link.Settle]
	State   State // shared by the deliveries of one range, so do not change it
}

// Credit is how much the peer will take on a link.
//
// Keep a count that starts at zero, add one for each [Link.Send], and send while
// it is under Limit. The count never goes back, not even for deliveries that
// [Link.TakeUnsent] returns: later limits allow for those.
type Credit struct {
	Limit uint64 // it can fall, and may be under the count

	// Drain asks for an answer now: send what is ready, call [Link.FinishDrain]
	// with this Limit, and raise the count to it.
	Drain bool
}

// Ending says how a link ended.
type Ending struct {
	// Orderly means that the peer sent a detach, end or close frame. Otherwise it
	// vanished, or we closed the connection.
	Orderly bool

	// Err is the error in the peer's frame, or else why the connection ended.
	Err error
}
