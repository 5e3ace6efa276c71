package amqp_test

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func TestAcceptEchoesTheRequestButForItsFilter(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		request := amqptest.Receiver(7, "amqps://Host/Q")
		request.Source.Filter = codec.Map{{Key: codec.Symbol("asked"), Value: nil}}
		request.Target = nil
		r.s.Send(request)
		l := next[*amqp.Link](r)
		equal(r.t, l.Address(), "amqps://Host/Q")
		equal(r.t, l.Channel(), 3)

		filter := codec.Map{{Key: codec.Symbol("applied"), Value: "a"}}
		properties := codec.Map{{Key: codec.Symbol("p"), Value: int64(1)}}
		check(r.t, l.Accept(amqp.Reply{Filter: filter, Properties: properties, MaxMessageSize: 99}))
		equal(r.t, amqptest.Expect[*amqp.Attach](r.Client), &amqp.Attach{
			Name: request.Name, Handle: 7, Role: amqp.Sender, ReceiverSettleMode: amqp.SettleSecond,
			Source: &amqp.Source{Terminus: request.Source.Terminus, Filter: filter}, Target: &amqp.Target{},
			InitialDeliveryCount: amqp.Some[uint32](0), MaxMessageSize: 99, Properties: properties,
		})
	})
}

func TestARefusalIsOneWrite(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		r.s.Send(amqptest.Sender(0, "q"))
		l, why := next[*amqp.Link](r), amqp.Errorf(amqp.NotFound, "no q")
		writes := r.socket.writes.Load()
		l.Refuse(why)
		if a := amqptest.Expect[*amqp.Attach](r.Client); a.Source != nil || a.Target != nil {
			r.t.Errorf("a refusal has a terminus: %+v", a)
		}
		equal(r.t, amqptest.Expect[*amqp.Detach](r.Client), &amqp.Detach{Closed: true, Error: why})
		equal(r.t, r.socket.writes.Load(), writes+1)

		r.s.Deliver(0, nil) // it crossed the detach
		r.s.Send(&amqp.Detach{Closed: true})
		r.s.Quiet()
		equal(r.t, next[detached](r).link, l)
		r.receiving(0, 1, 0)
	})
}

func TestADelayedAttachKeepsItsCreditAndStallsNothing(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		r.s.Send(amqptest.Receiver(0, "q"))
		l := next[*amqp.Link](r)
		r.s.Flow(amqp.Flow{Handle: amqp.Some[uint32](0), LinkCredit: amqp.Some[uint32](2), Echo: true})
		equal(r.t, next[amqp.Credit](r), amqp.Credit{Limit: 2})
		r.send(l, 1)
		r.receiving(1, 1, 0)
		r.s.Quiet()

		check(r.t, l.Accept(amqp.Reply{}))
		amqptest.Expect[*amqp.Attach](r.Client)
		r.expectDeliveries(1)
		equal(r.t, amqptest.Expect[*amqp.Flow](r.Client).LinkCredit.Value, 1)
	})
}

func TestNoAttachFollowsThePeerGivingUp(t *testing.T) {
	for name, giveUp := range map[string]func(*rig){
		"detach": func(r *rig) { r.s.Send(&amqp.Detach{Closed: true}) },
		"end, and the channel is reused": func(r *rig) {
			r.s.Send(&amqp.End{})
			amqptest.Expect[*amqp.End](r.Client)
			r.s.Send(&amqp.Detach{Closed: true}) // out of order, and ignored
			r.s = r.Begin(3, 10)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inSession(t, amqp.Config{}, func(r *rig) {
				r.s.Send(amqptest.Receiver(0, "q"))
				l := next[*amqp.Link](r)
				giveUp(r)
				equal(r.t, next[detached](r), detached{l, amqp.Ending{Orderly: true}})
				equal(r.t, l.Accept(amqp.Reply{}), amqp.ErrLinkEnded)
				l.Refuse(amqp.Errorf(amqp.NotFound, "too late"))
				r.s.Quiet()
				r.sending(0, 1)
			})
		})
	}
}

func TestHowALinkEnded(t *testing.T) {
	why := amqp.Errorf(amqp.InternalError, "the client failed")
	for name, last := range map[string]amqp.Performative{
		"detach": &amqp.Detach{Error: why}, "end": &amqp.End{Error: why}, "close": &amqp.Close{Error: why},
	} {
		t.Run(name, func(t *testing.T) {
			inSession(t, amqp.Config{}, func(r *rig) {
				l := r.sending(0, 0)
				r.send(l, 1, 2)
				told := make(chan struct{})
				r.hook = func(any) { <-told }
				writes := r.socket.writes.Load()
				r.s.Send(last)
				synctest.Wait()
				answeredEarly := r.socket.writes.Load() != writes
				close(told)
				equal(r.t, answeredEarly, false)
				equal(r.t, next[detached](r).Ending, amqp.Ending{Orderly: true, Err: why})
				equal(r.t, refsOf(l.TakeUnsent()), []uint64{1, 2})
				r.Next()
			})
		})
	}
	t.Run("vanished", func(t *testing.T) {
		inSession(t, amqp.Config{}, func(r *rig) {
			r.sending(0, 0)
			r.Conn.Close()
			if e := next[detached](r); e.Orderly || !errors.Is(e.Err, io.EOF) {
				r.t.Errorf("the link ended with %+v", e.Ending)
			}
			r.noEvent()
		})
	})
}

func TestAReplyThatCannotBeEncodedClosesTheConnection(t *testing.T) {
	for want, value := range map[codec.Symbol]any{
		amqp.InternalError:     struct{}{},
		amqp.FrameSizeTooSmall: make([]byte, 1<<16),
	} {
		inSession(t, amqp.Config{}, func(r *rig) {
			r.s.Send(amqptest.Sender(0, "q"))
			_ = next[*amqp.Link](r).Accept(amqp.Reply{Properties: codec.Map{{Key: "k", Value: value}}})
			equal(r.t, amqptest.Expect[*amqp.Close](r.Client).Error.Condition, want)
		})
	}
}
