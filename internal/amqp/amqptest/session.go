package amqptest

import (
	"math"

	"github.com/peeklock/peeklock/internal/amqp"
)

// Session keeps the counters that a session's frames carry.
type Session struct {
	Client  *Client
	Channel uint16

	// Window is the incoming window that each later flow gives.
	Window uint32

	nextIncoming, nextOutgoing, nextDelivery uint32
}

// Begin starts a session that will take window transfer frames.
func (c *Client) Begin(channel uint16, window uint32) *Session {
	c.t.Helper()
	s := &Session{Client: c, Channel: channel, Window: window}
	c.sessions[channel] = s
	s.Send(&amqp.Begin{IncomingWindow: window, OutgoingWindow: math.MaxInt32, HandleMax: math.MaxUint32})
	Expect[*amqp.Begin](c)
	return s
}

// Send sends a performative on the session.
func (s *Session) Send(body amqp.Performative) {
	s.Client.t.Helper()
	s.Client.Send(amqp.Frame{Channel: s.Channel, Body: body})
}

// Sender is the attach of a link on which the client sends to address.
func Sender(handle uint32, address string) *amqp.Attach {
	return &amqp.Attach{
		Name: "to " + address, Handle: handle, Role: amqp.Sender, SenderSettleMode: amqp.SendMixed,
		Source:               &amqp.Source{},
		Target:               &amqp.Target{Terminus: amqp.Terminus{Address: address}},
		InitialDeliveryCount: amqp.Some[uint32](0),
	}
}

// Receiver is the attach of a link on which the client receives unsettled
// deliveries from address, and settles second.
func Receiver(handle uint32, address string) *amqp.Attach {
	return &amqp.Attach{
		Name: "from " + address, Handle: handle, Role: amqp.Receiver, ReceiverSettleMode: amqp.SettleSecond,
		Source: &amqp.Source{Terminus: amqp.Terminus{Address: address}},
		Target: &amqp.Target{},
	}
}

// Attach sends a and returns the server's attach.
func (s *Session) Attach(a *amqp.Attach) *amqp.Attach {
	s.Client.t.Helper()
	s.Send(a)
	return Expect[*amqp.Attach](s.Client)
}

// Flow sends f with the session's fields filled in.
func (s *Session) Flow(f amqp.Flow) {
	s.Client.t.Helper()
	f.NextIncomingID, f.IncomingWindow = amqp.Some(s.nextIncoming), s.Window
	f.NextOutgoingID, f.OutgoingWindow = s.nextOutgoing, math.MaxInt32
	s.Send(&f)
}

// Credit lets the server send credit deliveries beyond the first count.
func (s *Session) Credit(handle, count, credit uint32, drain bool) {
	s.Client.t.Helper()
	s.Flow(amqp.Flow{
		Handle: amqp.Some(handle), DeliveryCount: amqp.Some(count), LinkCredit: amqp.Some(credit), Drain: drain,
	})
}

// Quiet asks for a flow and requires it to be the next frame. So the server has
// handled all that was sent before, and had nothing else to say.
func (s *Session) Quiet() {
	s.Client.t.Helper()
	s.Flow(amqp.Flow{Echo: true})
	if f := Expect[*amqp.Flow](s.Client); f.Handle.Set {
		s.Client.t.Fatalf("got the link flow %+v, want nothing", f)
	}
}

// Transfer sends one transfer frame as it is.
func (s *Session) Transfer(t amqp.Transfer, payload []byte) {
	s.Client.t.Helper()
	s.nextOutgoing++
	s.Client.Send(amqp.Frame{Channel: s.Channel, Body: &t, Payload: payload})
}

// Deliver sends an unsettled delivery in one frame and returns its id.
func (s *Session) Deliver(handle uint32, payload []byte) uint32 {
	s.Client.t.Helper()
	return s.DeliverAs(amqp.Transfer{Handle: handle}, payload)
}

// DeliverAs is Deliver for a transfer that has more set than its handle.
func (s *Session) DeliverAs(t amqp.Transfer, payload []byte) uint32 {
	s.Client.t.Helper()
	id := s.nextDelivery
	s.nextDelivery++
	t.DeliveryID, t.DeliveryTag = amqp.Some(id), []byte{byte(id)}
	s.Transfer(t, payload)
	return id
}

// Receive reads a delivery, and returns its first transfer and its whole payload.
func (s *Session) Receive() (first *amqp.Transfer, payload []byte) {
	s.Client.t.Helper()
	for more := true; more; {
		f := s.Client.Next()
		t := bodyOf[*amqp.Transfer](s.Client, f)
		if first == nil {
			first = t
		}
		payload, more = append(payload, f.Payload...), t.More
	}
	return first, payload
}

// Dispose gives the server's deliveries first to last an outcome, and leaves
// them for the server to settle.
func (s *Session) Dispose(first, last uint32, state amqp.State) {
	s.Client.t.Helper()
	s.Send(&amqp.Disposition{Role: amqp.Receiver, First: first, Last: amqp.Some(last), State: state})
}
