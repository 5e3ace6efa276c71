package servicebus

import (
	"bytes"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/payload"
)

func TestArraysOfNoBytesCannotMultiply(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		management := c.rpc("q/$management")
		body := slices.Repeat(codec.List{codec.Array{Type: codec.TypeNull, Elems: make([]any, 16)}}, 1000)
		w.wantError(c.send(management.requests, encodeRequest("id", management.replyTo, nil, body)).Error, amqp.DecodeError, "take no bytes")
		w.wantError(c.send(c.attach(to("q")), section(codec.SectionValue, body)).Error, amqp.DecodeError, "take no bytes")
	})
}

// The messages are empty, so one that was opened would give another error.
func TestBatchIsCountedBeforeItIsOpened(t *testing.T) {
	inWorld(t, func(w *world) {
		_, err := new(sender).openBatch(nil, bytes.Repeat(data(""), maxBatchCount+1))
		w.wantError(translate(err, ""), amqp.MessageSizeExceeded, "100001 messages")

		messages := slices.Repeat(codec.List{pairs("message", []byte{})}, maxBatchCount+1)
		_, err = (&operation{args: &arguments{values: pairs("messages", messages)}}).schedule()
		w.wantError(translate(err, ""), amqp.MessageSizeExceeded, "100001 messages")

		err = broker.CheckEnvelopes(w.q.Config(), make([]payload.Envelope, maxBatchCount+1))
		w.equal(strings.Contains(translate(err, "").Description, "limit of 100000"), true)
	})
}

func TestRequestThatFindsNoRoomIsNotDecoded(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		management := c.rpcWithoutCredit("q/$management")
		send := func(id uint32, request []byte) amqp.State {
			for len(request) > 0 {
				n := min(len(request), 60_000)
				c.Transfer(amqp.Transfer{Handle: management.requests, DeliveryID: amqp.Some(id), DeliveryTag: []byte{1}, More: n < len(request)}, request[:n])
				request = request[n:]
			}
			return c.outcome()
		}
		const nulls, decodedSize = 1 << 20, 16 << 20
		request := encodeRequest("id", management.replyTo, nil, make(codec.List, nulls))
		w.equal(send(0, encodeRequest("id", management.replyTo, nil, make([]byte, requestRoom))), accepted)

		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		w.wantError(send(1, request).Error, serverBusy, "too many requests")
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; spent > 2*decodedSize {
			w.Fatalf("refusing it allocated %d bytes", spent)
		}
	})
}
