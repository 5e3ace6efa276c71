package amqp_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// samples has every performative and state, with every field set somewhere.
func samples() []amqp.Performative {
	id := amqp.Some[uint32]
	table := codec.Map{{Key: codec.Symbol("k"), Value: int32(1)}, {Key: "s", Value: nil}}
	names := []codec.Symbol{"a", "b"}
	why := &amqp.Error{Condition: amqp.NotFound, Description: "gone", Info: table}
	node := amqp.Terminus{Address: "q", Durable: 2, ExpiryPolicy: "never", Timeout: 9, Dynamic: true, NodeProperties: table}
	all := []amqp.Performative{
		&amqp.SASLMechanisms{Mechanisms: names},
		&amqp.SASLInit{Mechanism: "PLAIN", Response: []byte("\x00u\x00p"), Hostname: "h"},
		&amqp.SASLOutcome{Code: amqp.SASLDenied},
		&amqp.Open{
			ContainerID: "c", Hostname: "h", MaxFrameSize: 512, ChannelMax: 7, IdleTimeout: 1000,
			OfferedCapabilities: names, DesiredCapabilities: names[:1], Properties: table,
		},
		&amqp.Begin{RemoteChannel: amqp.Some[uint16](0), NextOutgoingID: 1, IncomingWindow: 2, OutgoingWindow: 3, HandleMax: 4},
		&amqp.Attach{
			Name: "n", Handle: 1, Role: amqp.Receiver, SenderSettleMode: amqp.SendSettled, ReceiverSettleMode: amqp.SettleSecond,
			Source: &amqp.Source{
				Terminus: node, DistributionMode: "move", Filter: table, DefaultOutcome: accepted, Outcomes: names, Capabilities: names,
			},
			Target:               &amqp.Target{Terminus: node, Capabilities: names},
			InitialDeliveryCount: id(0), MaxMessageSize: 1 << 40,
			OfferedCapabilities: names, DesiredCapabilities: names[1:], Properties: table,
		},
		&amqp.Attach{Target: &amqp.Target{Coordinator: true, Capabilities: names}},
		&amqp.Flow{
			NextIncomingID: id(1), IncomingWindow: 2, NextOutgoingID: 3, OutgoingWindow: 4,
			Handle: id(5), DeliveryCount: id(6), LinkCredit: id(7), Drain: true, Echo: true,
		},
		&amqp.Transfer{
			Handle: 1, DeliveryID: id(2), DeliveryTag: []byte("t"), MessageFormat: 0x80013700,
			Settled: true, More: true, State: amqp.State{TxnID: []byte("x")}, Resume: true, Aborted: true, Batchable: true,
		},
		&amqp.Detach{Handle: 1, Closed: true, Error: why},
		&amqp.End{Error: why},
		&amqp.Close{Error: why},
	}
	for _, state := range []amqp.State{
		{}, {Kind: amqp.Received}, accepted, {Kind: amqp.Released}, {Kind: amqp.Rejected}, {Kind: amqp.Rejected, Error: why},
		{Kind: amqp.Modified, DeliveryFailed: true, UndeliverableHere: true, Annotations: table},
		{Kind: amqp.Declared, TxnID: []byte("x")},
		{Kind: amqp.Rejected, Error: why, TxnID: []byte("x")},
	} {
		all = append(all, &amqp.Disposition{Role: amqp.Receiver, First: 1, Last: id(2), Settled: true, State: state, Batchable: true})
	}
	return all
}

func encode(t testing.TB, f amqp.Frame) []byte {
	t.Helper()
	b, err := amqp.AppendFrame(nil, f)
	check(t, err)
	return b
}

func TestPerformativesSurviveARoundTrip(t *testing.T) {
	for _, p := range samples() {
		f, err := amqp.DecodeFrame(encode(t, amqp.Frame{Channel: 300, Body: p}))
		check(t, err)
		equal(t, f.Channel, 300)
		equal(t, f.Body, p)
	}
}

// Python's client indexes fields by position, so a legal short list crashes it.
func TestEveryFieldIsWritten(t *testing.T) {
	want := map[uint64]int{
		0x10: 10, 0x11: 8, 0x12: 14, 0x13: 11, 0x14: 11, 0x15: 6, 0x16: 3, 0x17: 1, 0x18: 1, 0x1d: 3, 0x28: 11, 0x29: 7,
	}
	got := map[uint64]int{}
	var count func(v any)
	count = func(v any) {
		if d, ok := v.(codec.Described); ok {
			got[d.Descriptor.(uint64)] = len(d.Value.(codec.List))
			for _, field := range d.Value.(codec.List) {
				count(field)
			}
		}
	}
	for _, p := range []amqp.Performative{
		&amqp.Open{}, &amqp.Begin{}, &amqp.Attach{Source: &amqp.Source{}, Target: &amqp.Target{}}, &amqp.Flow{},
		&amqp.Transfer{}, &amqp.Disposition{}, &amqp.Detach{Error: &amqp.Error{}}, &amqp.End{}, &amqp.Close{},
	} {
		v, _, err := codec.Decode(encode(t, amqp.Frame{Body: p})[8:])
		check(t, err)
		count(v)
	}
	equal(t, got, want)
}

func TestOtherLegalEncodingsAreRead(t *testing.T) {
	described := func(name string, fields ...any) codec.Described {
		return codec.Described{Descriptor: codec.Symbol("amqp:" + name + ":list"), Value: fields}
	}
	for _, c := range []struct {
		body codec.Described
		want amqp.Performative
	}{
		{described("open", "c"), &amqp.Open{ContainerID: "c", MaxFrameSize: math.MaxUint32, ChannelMax: math.MaxUint16}},
		{described("close", nil, "an extra field"), &amqp.Close{}},
		{described("sasl-mechanisms", codec.Symbol("PLAIN")), &amqp.SASLMechanisms{Mechanisms: []codec.Symbol{"PLAIN"}}},
		{
			described("attach", "n", uint64(1), false, nil, nil, described("source"), described("coordinator")),
			&amqp.Attach{Name: "n", Handle: 1, SenderSettleMode: amqp.SendMixed, Source: &amqp.Source{}, Target: &amqp.Target{Coordinator: true}},
		},
		{
			described("disposition", true, uint32(1), nil, nil, described("transactional-state", []byte("x"), described("accepted"))),
			&amqp.Disposition{Role: amqp.Receiver, First: 1, State: amqp.State{Kind: amqp.Accepted, TxnID: []byte("x")}},
		},
	} {
		b, err := codec.Append([]byte{0, 0, 0, 0, 3, 0, 0, 0, 'p', 'a', 'd', '!'}, c.body) // with an extended header
		check(t, err)
		b[3], b[5] = byte(len(b)), encode(t, amqp.Frame{Body: c.want})[5]
		f, err := amqp.DecodeFrame(b)
		check(t, err)
		equal(t, f.Body, c.want)
	}
}

func FuzzFrame(f *testing.F) {
	for _, p := range samples() {
		f.Add(encode(f, amqp.Frame{Body: p}))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		first, err := amqp.DecodeFrame(b)
		if err != nil {
			return
		}
		once := encode(t, first)
		second, err := amqp.DecodeFrame(once)
		check(t, err)
		if twice := encode(t, second); !bytes.Equal(once, twice) {
			t.Fatalf("%x became %x", once, twice)
		}
	})
}
