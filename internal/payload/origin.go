package payload

import (
	"math"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// OriginKey is the annotation in which a forwarded message keeps its [Origin].
// It is never shown to a receiver, so a message that is sent again starts afresh.
const OriginKey codec.Symbol = "peeklock:origin"

// Origin is where a message has been. It is zero for one that was never forwarded.
type Origin struct {
	Hops             uint32
	SequenceNumber   int64  // in the entity that it was first sent to
	DeadLetterSource string // the path of the last queue that dead-lettered it
	From             string // the path of the last queue that passed it on; may be missing
}

// OriginOf reads a message's origin.
func OriginOf(sections codec.Sections) Origin {
	r := annotation(sections.MessageAnnotations, OriginKey)
	if !r.More() {
		return Origin{}
	}
	fields := r.List()
	return Origin{Hops: uint32(fields.Uint(math.MaxInt32)), SequenceNumber: fields.Int(), DeadLetterSource: fields.Text(), From: fields.Text()}
}

// WithOrigin encodes a whole message whose origin is replaced.
func WithOrigin(s codec.Sections, origin Origin) []byte {
	b, start := codec.BeginMap(codec.AppendDescriptor(nil, codec.SectionMessageAnnotations))
	count := 1
	for key, value := range entries(s.MessageAnnotations) {
		if name := codec.NewReader(key); string(name.Bytes()) != string(OriginKey) {
			b, count = append(append(b, key...), value...), count+1
		}
	}
	b, list := codec.BeginList(codec.AppendSymbol(b, OriginKey))
	b = codec.AppendString(codec.AppendLong(codec.AppendUint(b, origin.Hops), origin.SequenceNumber), origin.DeadLetterSource)
	b = codec.AppendString(b, origin.From)
	s.MessageAnnotations = codec.EndMap(codec.EndList(b, list, 4), start, count)
	return Join(s)
}
