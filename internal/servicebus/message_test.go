package servicebus

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

type symbol = codec.Symbol

func TestTagIsTheTokenInGuidOrder(t *testing.T) {
	tag := [16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	if got := broker.LockToken(guidOrder(tag)).String(); got != "03020100-0504-0706-0809-0a0b0c0d0e0f" {
		t.Fatal(got)
	}
}

func TestBareMessageGetsAllThatSDKsRelyOn(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		c.send(c.attach(to("q")), data("a"))
		c.Credit(c.attach(from("q")), 0, 1, false)
		m := c.receive("a", 0)
		w.equal(m.header, codec.List{nil, nil, nil, nil, uint32(0)})
		w.equal(len(m.fields[codec.PropMessageID].(string)), 32)
		w.equal(m.fields[codec.PropAbsoluteExpiryTime], nil)
		w.equal(m.delivery, pairs(symbol("x-opt-lock-token"), codec.UUID(guidOrder([16]byte(m.transfer.DeliveryTag)))))
		w.equal(m.annotations, pairs(
			symbol("x-opt-sequence-number"), int64(1),
			symbol("x-opt-enqueued-time"), now().UTC(),
			symbol("x-opt-locked-until"), now().Add(time.Minute).UTC()))
	})
}

func TestSendersBytesAreKeptAndItsCopiesOfTheBrokersAreNot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create("brief", broker.QueueConfig{DefaultTimeToLive: time.Hour})
		past := now().Add(-time.Hour).UTC()
		properties := section(codec.SectionApplicationProperties, pairs(
			"price", codec.Decimal64{1, 2, 3}, "initial", codec.Char('é'),
			"link", codec.Described{Descriptor: symbol("com.microsoft:uri"), Value: "https://example.com"}))
		body, footer := slices.Concat(data("a"), data("b")), section(codec.SectionFooter, pairs(symbol("sum"), uint16(1)))

		// What the Python SDK makes of a received message that is sent again.
		c := w.login()
		w.equal(c.send(c.attach(to("brief")), slices.Concat(
			section(codec.SectionHeader, codec.List{true, uint8(7), uint32(math.MaxUint32), true, uint32(5)}),
			section(codec.SectionDeliveryAnnotations, pairs(symbol("x-opt-lock-token"), codec.UUID{1})),
			section(codec.SectionMessageAnnotations, pairs(
				symbol("x-opt-sequence-number"), int32(99), symbol("x-opt-enqueued-time"), int64(5), symbol("x-opt-locked-until"), int64(6),
				symbol("x-opt-scheduled-enqueue-time"), past.UnixMilli(), symbol("x-opt-via-partition-key"), nil,
				symbol("x-opt-partition-key"), "key", uint64(3), "mine")),
			section(codec.SectionProperties, codec.List{uint64(42), nil, nil, "subject", nil, nil, nil, nil, past}),
			properties, body, footer)), accepted)

		deleting := from("brief")
		deleting.SenderSettleMode, deleting.ReceiverSettleMode = amqp.SendSettled, amqp.SettleFirst
		c.Credit(c.attach(deleting), 0, 1, false)
		m := c.next()
		w.equal(m.transfer.Settled, true)
		w.equal([][]byte{m.sections.ApplicationProperties, m.sections.Body, m.sections.Footer}, [][]byte{properties, body, footer})
		w.equal(m.header, codec.List{true, uint8(7), uint32(3_600_000), nil, uint32(0)})
		w.equal(m.fields[:9], codec.List{uint64(42), nil, nil, "subject", nil, nil, nil, nil, now().Add(time.Hour).UTC()})
		w.equal(len(m.delivery), 0)
		w.equal(m.annotations, pairs(
			symbol("x-opt-scheduled-enqueue-time"), past, symbol("x-opt-partition-key"), "key", uint64(3), "mine",
			symbol("x-opt-sequence-number"), int64(1), symbol("x-opt-enqueued-time"), now().UTC()))
	})
}

func TestTimesAreTheClientsAfterTheBrokersClockIsAdvanced(t *testing.T) {
	inWorld(t, func(w *world) {
		w.clock.Advance(72 * time.Hour)
		c := w.login()
		due := now().Add(10 * time.Second)
		c.send(c.attach(to("q")), slices.Concat(
			section(codec.SectionHeader, codec.List{nil, nil, uint32(5000)}),
			section(codec.SectionMessageAnnotations, pairs(symbol("x-opt-scheduled-enqueue-time"), due)), data("a")))
		c.Credit(c.attach(from("q")), 0, 1, false)
		m := c.receive("a", 0)
		w.equal(now(), due)
		w.equal(get(m.annotations, "x-opt-scheduled-enqueue-time"), due)
		w.equal(get(m.annotations, "x-opt-enqueued-time"), due)
		w.equal(get(m.annotations, "x-opt-locked-until"), due.Add(time.Minute))
		w.equal(m.fields[codec.PropAbsoluteExpiryTime], due.Add(5*time.Second))

		pass(time.Second)
		renewed := now().Add(time.Minute).UTC()
		w.equal(c.rpc("q/$management").ok("renew-lock", "lock-tokens", tokenOf(m)), pairs("expirations", codec.ArrayOf(renewed)))
		c.ask(fromSession("A"))
		w.equal(get(c.accepted().Properties, "com.microsoft:locked-until-utc"), renewed.UnixMilli()*10000+621355968000000000)
		w.equal(c.rpc("s/$management").ok("renew-session-lock", "session-id", "A"), pairs("expiration", renewed))
	})
}

func tokenOf(m *message) codec.Array {
	return codec.ArrayOf(get(m.delivery, "x-opt-lock-token").(codec.UUID))
}

func TestEncodingADeliveryAllocatesNothing(t *testing.T) {
	q, err := broker.NewQueue(broker.QueueConfig{DefaultTimeToLive: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := q.Send(now(), broker.Message{Body: make([]byte, 1024), PartitionKey: "key", ApplicationProperties: map[string]any{"n": 1}}); err != nil {
		t.Fatal(err)
	}
	d, err := q.Receive(now(), broker.Receiver{})
	if err != nil {
		t.Fatal(err)
	}
	var e encoder
	if n := testing.AllocsPerRun(100, func() { _, err = e.encode(&d) }); n != 0 || err != nil {
		t.Fatalf("%v allocations, %v", n, err)
	}
}

func TestReasonThatASenderSetReachesNoReceiverUnlessAsText(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		sent := pairs("DeadLetterReason", int32(7), "DeadLetterErrorDescription", nil, "DeadLetterCount", int32(1))
		c.send(c.attach(to("q")), slices.Concat(section(codec.SectionApplicationProperties, sent), data("a")))
		c.Credit(c.attach(from("q")), 0, 1, false)
		w.equal(c.next().properties, pairs("DeadLetterReason", "7", "DeadLetterCount", int32(1)))
	})
}
