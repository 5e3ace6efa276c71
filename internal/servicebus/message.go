package servicebus

import (
	"bytes"
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/payload"
)

// A message goes out as it came in, but for what the broker has to say about
// it. Only the small sections in front are written anew. The SDKs cast what
// they find there, so each value must have exactly its type.

// The annotations that only the broker sets. A sender's copies are dropped.
const (
	lockTokenKey      codec.Symbol = "x-opt-lock-token"
	sequenceNumberKey codec.Symbol = "x-opt-sequence-number"
	enqueuedTimeKey   codec.Symbol = "x-opt-enqueued-time"
	lockedUntilKey    codec.Symbol = "x-opt-locked-until"
	stateKey          codec.Symbol = "x-opt-message-state"
	enqueueNumberKey  codec.Symbol = "x-opt-enqueue-sequence-number"
	deadLetterFromKey codec.Symbol = "x-opt-deadletter-source"
)

// maxDecoration is more than a message can grow on its way out: by the broker's
// annotations, and by the properties that receivers have changed.
const maxDecoration = 128 << 10

// guidOrder turns a lock token into its delivery tag, or back. The tag has the
// byte order of a .NET Guid.
func guidOrder(b [16]byte) [16]byte {
	b[0], b[1], b[2], b[3] = b[3], b[2], b[1], b[0]
	b[4], b[5], b[6], b[7] = b[5], b[4], b[7], b[6]
	return b
}

// parts is an encoded message: the new sections, then the stored ones.
type parts [4][]byte

const (
	headPart = iota
	propertiesPart
	bodyPart
	footerPart
)

func (p *parts) size() int {
	return len(p[headPart]) + len(p[propertiesPart]) + len(p[bodyPart]) + len(p[footerPart])
}

// encoder encodes deliveries without allocating, unless their properties were changed.
type encoder struct {
	lead  clockLead
	parts parts
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func newEncoder(lead clockLead) *encoder {
	e := encoders.Get().(*encoder)
	e.lead = lead
	return e
}

func (e *encoder) free() {
	e.parts = parts{headPart: e.parts[headPart]}
	encoders.Put(e)
}

// encode fails only on damaged data. Its result is good until the next call.
func (e *encoder) encode(d *broker.Delivery) (*parts, error) {
	content := broker.ContentOf(d)
	sections, err := content.Sections()
	if err != nil {
		return nil, fmt.Errorf("message %d: %w", d.SequenceNumber, err)
	}

	// .NET needs a delivery-count even when it is 0, and Go ignores the header of a
	// message without properties. So both sections are always there.
	var count, ttl, expiry, creation [9]byte
	header, properties := sections.HeaderFields(), sections.PropertyFields()
	header[codec.HeaderDeliveryCount] = codec.AppendUint(count[:0], content.Failures)
	header[codec.HeaderFirstAcquirer] = nil
	header[codec.HeaderTTL] = nil // as in Azure, for a message that never expires
	if !d.ExpiresAt.IsZero() {
		header[codec.HeaderTTL] = codec.AppendUint(ttl[:0], payload.TTL(d.ExpiresAt.Sub(d.EnqueuedTime)))
		properties[codec.PropAbsoluteExpiryTime] = codec.AppendTimestamp(expiry[:0], e.lead.toWire(d.ExpiresAt))
		// JavaScript and .NET show the time from creation to expiry as the time to live.
		properties[codec.PropCreationTime] = codec.AppendTimestamp(creation[:0], e.lead.toWire(d.EnqueuedTime))
	}

	b := header.Append(e.parts[headPart][:0])
	b = appendDeliveryAnnotations(b, d, sections.DeliveryAnnotations)
	b = e.appendMessageAnnotations(b, d, &sections)
	e.parts = parts{
		headPart:       properties.Append(b),
		propertiesPart: readableByAll(sections.ApplicationProperties),
		bodyPart:       sections.Body,
		footerPart:     sections.Footer,
	}
	return &e.parts, nil
}

func isLocked(d *broker.Delivery) bool { return d.LockToken != broker.LockToken{} }

func appendDeliveryAnnotations(b []byte, d *broker.Delivery, sent []byte) []byte {
	if !isLocked(d) && sent == nil {
		return b
	}
	b, start := codec.BeginMap(codec.AppendDescriptor(b, codec.SectionDeliveryAnnotations))
	b, count := appendSendersAnnotations(b, sent)
	if isLocked(d) {
		b = codec.AppendUUID(codec.AppendSymbol(b, lockTokenKey), codec.UUID(d.LockToken))
		count++
	}
	return codec.EndMap(b, start, count)
}

func (e *encoder) appendMessageAnnotations(b []byte, d *broker.Delivery, sent *codec.Sections) []byte {
	b, start := codec.BeginMap(codec.AppendDescriptor(b, codec.SectionMessageAnnotations))
	b, count := appendSendersAnnotations(b, sent.MessageAnnotations)
	b = codec.AppendLong(codec.AppendSymbol(b, sequenceNumberKey), int64(d.SequenceNumber))
	b = codec.AppendTimestamp(codec.AppendSymbol(b, enqueuedTimeKey), e.lead.toWire(d.EnqueuedTime))
	count += 2
	if d.State != broker.StateActive {
		b = codec.AppendInt(codec.AppendSymbol(b, stateKey), int32(d.State)) // the broker numbers them as Azure does
		count++
	}
	if isLocked(d) {
		b = codec.AppendTimestamp(codec.AppendSymbol(b, lockedUntilKey), e.lead.toWire(d.LockedUntil))
		count++
	}
	origin := payload.OriginOf(*sent)
	if first := cmp.Or(origin.SequenceNumber, int64(d.EnqueuedSequenceNumber)); first != 0 {
		b = codec.AppendLong(codec.AppendSymbol(b, enqueueNumberKey), first)
		count++
	}
	if origin.DeadLetterSource != "" {
		b = codec.AppendString(codec.AppendSymbol(b, deadLetterFromKey), origin.DeadLetterSource)
		count++
	}
	return codec.EndMap(b, start, count)
}

// appendSendersAnnotations copies the entries of a section that are the
// sender's to set, and counts them.
func appendSendersAnnotations(b, section []byte) (_ []byte, count int) {
	r := codec.SectionReader(section)
	for entries := r.Map(); entries.More(); {
		key, value := entries.Raw(), entries.Raw()
		name, v := codec.NewReader(key), codec.NewReader(value)
		switch codec.Symbol(name.Bytes()) {
		case lockTokenKey, sequenceNumberKey, enqueuedTimeKey, lockedUntilKey, stateKey, enqueueNumberKey, deadLetterFromKey, payload.OriginKey:
			continue
		case payload.PartitionKey, "x-opt-via-partition-key":
			if v.Type() != codec.TypeString {
				continue
			}
		case payload.ScheduledEnqueueTime:
			if v.Type() == codec.TypeLong { // from the Python SDK, sending a received message again
				value = codec.AppendTimestamp(nil, time.UnixMilli(v.Int()))
			} else if v.Type() != codec.TypeTimestamp {
				continue
			}
		}
		b = append(append(b, key...), value...)
		count++
	}
	return b, count
}

func isReason(name string) bool {
	return name == payload.DeadLetterReason || name == payload.DeadLetterDescription
}

// A boolean has a short encoding, and these long ones, which Python writes.
var longFalse, longTrue = []byte{byte(codec.TypeBool), 0}, []byte{byte(codec.TypeBool), 1}

// readableByAll returns application properties that every SDK reads rightly. A
// dead letter's reason and description, which a sender or a rule may have set to
// any value, are strings or absent, since Go panics on anything else. Booleans
// are short, since JavaScript reads a long one as a number.
func readableByAll(section []byte) []byte {
	if !bytes.Contains(section, []byte("DeadLetter")) && !bytes.Contains(section, longFalse) && !bytes.Contains(section, longTrue) {
		return section
	}
	b, start := codec.BeginMap(codec.AppendDescriptor(nil, codec.SectionApplicationProperties))
	r, count, changed := codec.SectionReader(section), 0, false
	for entries := r.Map(); entries.More(); {
		key, value := entries.Raw(), entries.Raw()
		if name, v := codec.NewReader(key), codec.NewReader(value); v.Type() != codec.TypeString && isReason(name.Text()) {
			if changed = true; v.Type() == codec.TypeNull {
				continue
			}
			value = codec.AppendString(nil, fmt.Sprint(v.Value()))
		} else if bytes.Equal(value, longFalse) || bytes.Equal(value, longTrue) {
			value, changed = codec.AppendBool(nil, v.Bool()), true
		}
		b, count = append(append(b, key...), value...), count+1
	}
	if !changed {
		return section
	}
	return codec.EndMap(b, start, count)
}
