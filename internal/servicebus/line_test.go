package servicebus

import (
	"testing"
	"testing/synctest"

	"github.com/peeklock/peeklock/internal/amqp"
)

// pipeline sends requests in one write.
func (r *rpc) pipeline(txnID []byte, requests ...[]byte) {
	var frames []amqp.Frame
	for i, request := range requests {
		frames = append(frames, amqp.Frame{Payload: request, Body: &amqp.Transfer{
			Handle: r.requests, DeliveryID: amqp.Some(uint32(i)), DeliveryTag: []byte{byte(i)}, Settled: true, State: amqp.State{TxnID: txnID},
		}})
	}
	r.Client.Send(frames...)
}

func TestPipelinedRequestsTakeEffectInOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		co, management := c.beside().coordinator(), c.rpc("s/$management")
		c.attach(fromSession("A"))
		for round := range byte(14) { // few enough that no flow comes between the replies
			var id []byte
			if round%2 == 1 {
				id = co.declare()
			}
			var requests [][]byte
			for i := range byte(3) {
				requests = append(requests, encodeRequest("id", management.replyTo,
					pairs("operation", "com.microsoft:set-session-state"), pairs("session-id", "A", "session-state", []byte{round, i})))
			}
			management.pipeline(id, requests...)
			for range requests {
				w.equal(get(c.next().properties, "statusCode"), int32(200))
			}
			if id != nil {
				w.equal(co.commit(id, 0), accepted)
			}
			w.equal(management.ok("get-session-state", "session-id", "A"), pairs("session-state", []byte{round, 2}))
		}
	})
}

func TestRequestDoesNotWaitForTheReplyToTheOneBefore(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		management, hold := c.rpc("q/$management"), w.store.HoldCommits()
		defer hold.Release()
		schedule := pairs("operation", "com.microsoft:schedule-message")
		management.pipeline(nil,
			encodeRequest("id", management.replyTo, schedule, pairs("messages", scheduled("a"))),
			encodeRequest("id", management.replyTo, schedule, pairs()))
		synctest.Wait()
		w.wantFailure(c.next(), 400, argumentError, "'messages'")
	})
}

func TestLeavingTheLineEarlyLetsNobodyOvertake(t *testing.T) {
	var l line
	first, second, third := l.join(), l.join(), l.join()
	<-first
	l.leave(second)
	select {
	case <-third:
		t.Fatal("the third turn came during the first")
	default:
	}
	l.leave(first)
	l.leave(first)
	<-third
}
