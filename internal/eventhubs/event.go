package eventhubs

import (
	"encoding/binary"
	"strconv"
	"time"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/payload"
)

// An event goes out as it came in, but for its annotations. The SDKs cast what
// they find there, so each value must have exactly its type.
const (
	sequenceNumberKey codec.Symbol = "x-opt-sequence-number"
	offsetKey         codec.Symbol = "x-opt-offset"
	enqueuedTimeKey   codec.Symbol = "x-opt-enqueued-time"
)

// encoder encodes a run of events for one link.
type encoder struct {
	withTail bool // the link has asked to hear of the partition's end with each event

	lead time.Duration
	tail []byte // that, as delivery annotations

	// The last event, until the next call.
	delivery amqp.Delivery
	parts    [7][]byte
}

func (e *encoder) begin(within eventlog.Extent, now time.Time, lead time.Duration) {
	if e.lead = lead; e.withTail {
		fields := append(describeEnd(within, lead), codec.Entry{Key: "runtime_info_retrieval_time_utc", Value: now.Add(-lead)})
		for i := range fields {
			fields[i].Key = codec.Symbol(fields[i].Key.(string))
		}
		e.tail, _ = codec.Append(codec.AppendDescriptor(e.tail[:0], codec.SectionDeliveryAnnotations), fields) // these types always encode
	}
}

// end lets go of the stored bytes, which may be a large batch's.
func (e *encoder) end() { e.parts = [7][]byte{} }

// describeEnd gives a partition's last event as management and deliveries both do.
func describeEnd(within eventlog.Extent, lead time.Duration) codec.Map {
	sequence, offset := within.Last()
	var at time.Time // the year 1, as in Azure, if there has been none
	if sequence >= 0 {
		at = time.UnixMicro(within.LastTime).Add(-lead)
	}
	return codec.Map{
		{Key: "last_enqueued_sequence_number", Value: sequence},
		{Key: "last_enqueued_offset", Value: strconv.FormatInt(offset, 10)},
		{Key: "last_enqueued_time_utc", Value: at},
	}
}

// encode fails only on damaged data.
func (e *encoder) encode(event *eventlog.Event) error {
	s, err := codec.SplitMessage(event.Data)
	if err != nil {
		return err
	}
	b, start := codec.BeginMap(codec.AppendDescriptor(e.parts[2][:0], codec.SectionMessageAnnotations))
	b, count := appendSendersAnnotations(b, s.MessageAnnotations, len(event.Key) > 0)
	var digits [20]byte
	b = codec.AppendLong(codec.AppendSymbol(b, sequenceNumberKey), event.Sequence)
	b = codec.AppendString(codec.AppendSymbol(b, offsetKey), string(strconv.AppendInt(digits[:0], event.Offset, 10)))
	b = codec.AppendTimestamp(codec.AppendSymbol(b, enqueuedTimeKey), event.Enqueued.Add(-e.lead))
	if count += 3; len(event.Key) > 0 {
		b, count = codec.AppendString(codec.AppendSymbol(b, payload.PartitionKey), string(event.Key)), count+1
	}
	e.parts = [7][]byte{s.Header, e.tail, codec.EndMap(b, start, count), s.Properties, s.ApplicationProperties, s.Body, s.Footer}
	e.delivery.Settled = true
	binary.BigEndian.PutUint64(e.delivery.Tag[:], uint64(event.Sequence))
	return nil
}

func (e *encoder) size() (n int) {
	for _, part := range e.parts {
		n += len(part)
	}
	return n
}

// appendSendersAnnotations copies the entries that are the sender's to set, and counts them.
func appendSendersAnnotations(b, section []byte, batchHasKey bool) (_ []byte, count int) {
	r := codec.SectionReader(section)
	for entries := r.Map(); entries.More(); {
		key, value := entries.Raw(), entries.Raw()
		name, v := codec.NewReader(key), codec.NewReader(value)
		switch codec.Symbol(name.Bytes()) {
		case sequenceNumberKey, offsetKey, enqueuedTimeKey, payload.OriginKey:
			continue
		case payload.PartitionKey:
			if batchHasKey || v.Type() != codec.TypeString {
				continue
			}
		}
		b, count = append(append(b, key...), value...), count+1
	}
	return b, count
}
