package payload

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func TestARevisionKeepsTheBytesThatItDoesNotTouch(t *testing.T) {
	kept := codec.Entry{Key: codec.Symbol("x-mine"), Value: uint8(1)}
	wide := []byte{0xb1, 0, 0, 0, 1, 'w'} // a string in its long form, which no encoder here would choose
	applicationProperties, start := codec.BeginMap(codec.AppendDescriptor(nil, codec.SectionApplicationProperties))
	applicationProperties = codec.EndMap(append(codec.AppendSymbol(applicationProperties, "wide"), wide...), start, 1)
	sent := codec.Sections{
		Header:                section(codec.SectionHeader, codec.List{true, uint8(9)}),
		DeliveryAnnotations:   section(codec.SectionDeliveryAnnotations, codec.Map{kept}),
		MessageAnnotations:    section(codec.SectionMessageAnnotations, codec.Map{{Key: ScheduledEnqueueTime, Value: time.UnixMilli(5)}, kept}),
		Properties:            properties(map[int]any{codec.PropMessageID: uint64(7), codec.PropCorrelationID: codec.UUID{1}}),
		ApplicationProperties: applicationProperties,
		Body:                  slices.Concat(section(codec.SectionSequence, codec.List{int8(1)}), section(codec.SectionSequence, codec.List{})),
		Footer:                section(codec.SectionFooter, codec.Map{kept}),
	}
	dead := Content{Data: WithOrigin(sent, Origin{Hops: 4}), Changes: must(AppendProperties(nil, map[string]any{DeadLetterReason: "bad"}))}
	want := sent
	want.MessageAnnotations = section(codec.SectionMessageAnnotations, codec.Map{kept})

	e := must(dead.Revise(100, Revision{Drop: []string{DeadLetterReason}}))
	if !bytes.Equal(e.Data, Join(want)) || e.Size != 100 {
		t.Errorf("size %d\ngot  %x\nwant %x", e.Size, e.Data, Join(want))
	}

	e = must(dead.Revise(100, Revision{Edit: Fields{Subject: "new"}, Stamps: codec.Map{{Key: "by", Value: "ann"}}}))
	got := must(codec.SplitMessage(e.Data))
	fields := sent.PropertyFields()
	fields[codec.PropSubject] = codec.AppendString(nil, "new")
	if !bytes.Equal(got.Properties, fields.Append(nil)) || !bytes.Contains(got.ApplicationProperties, wide) || !Has(got.ApplicationProperties, "by") || e.Size != 105 {
		t.Errorf("size %d, %x", e.Size, e.Data)
	}
}
