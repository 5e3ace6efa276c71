package amqp_test

import (
	"testing"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
)

var acceptedInT = amqp.State{Kind: amqp.Accepted, TxnID: []byte("T")}

func TestEveryDroppedTransferOfATransactionIsReported(t *testing.T) {
	whole := amqp.Transfer{State: amqp.State{TxnID: []byte("T")}}
	begun := whole
	begun.More = true
	cutShort := func(r *rig, l *amqp.Link) {
		r.s.DeliverAs(begun, []byte{1})
		r.noEvent()
		l.Detach(nil)
	}
	for name, drop := range map[string]func(*rig, *amqp.Link){
		"after the detach": func(r *rig, l *amqp.Link) {
			l.Detach(nil)
			r.s.Deliver(0, []byte{1})
			r.noEvent()
			r.s.DeliverAs(whole, []byte{1})
		},
		"without credit": func(r *rig, _ *amqp.Link) {
			r.s.Deliver(0, []byte{1})
			next[amqp.Message](r)
			r.s.DeliverAs(whole, []byte{1})
		},
		"finished after the detach": func(r *rig, l *amqp.Link) {
			cutShort(r, l)
			r.s.Transfer(amqp.Transfer{}, []byte{2})
		},
		"never finished": func(r *rig, l *amqp.Link) {
			cutShort(r, l)
			r.s.Send(&amqp.Detach{Closed: true})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inSession(t, amqp.Config{}, func(r *rig) {
				drop(r, r.receiving(0, 1, 0))
				equal(r.t, next[lostPart](r), "T")
			})
		})
	}
}

func TestOnlyANewOutcomeForALostDeliveryIsReported(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		l := r.sending(0, 9)
		r.send(l, 0, 1, 2)
		r.expectDeliveries(0, 1, 2)
		r.s.Dispose(0, 0, accepted)
		r.s.Dispose(1, 1, acceptedInT)
		next[amqp.Settlement](r)
		next[amqp.Settlement](r)
		l.Detach(nil)
		amqptest.Expect[*amqp.Detach](r.Client)
		r.s.Send(&amqp.Detach{Closed: true})
		next[detached](r)

		r.s.Dispose(0, 1, acceptedInT)
		r.s.Dispose(2, 2, accepted)
		r.noEvent()
		r.s.Dispose(2, 2, acceptedInT)
		equal(r.t, next[lostPart](r), "T")
		r.s.Dispose(1, 1, amqp.State{Kind: amqp.Released, TxnID: []byte("T")})
		equal(r.t, next[lostPart](r), "T")
		r.s.Dispose(1, 1, amqp.State{Kind: amqp.Accepted, TxnID: []byte("U")})
		equal(r.t, next[lostPart](r), "U")
	})
}

func TestLostDeliveriesPastTheLimitAreStillReported(t *testing.T) {
	inSession(t, amqp.Config{Trusted: amqp.Limits{Unsettled: 2}}, func(r *rig) {
		for handle := range uint32(3) {
			l := r.sending(handle, 1)
			r.send(l, 0)
			r.expectDeliveries(0)
			l.Detach(nil)
			amqptest.Expect[*amqp.Detach](r.Client)
		}
		for id := range uint32(3) {
			r.s.Dispose(id, id, acceptedInT)
			equal(r.t, next[lostPart](r), "T")
		}
	})
}
