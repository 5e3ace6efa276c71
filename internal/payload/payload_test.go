package payload

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func section(code uint64, value any) []byte {
	b, err := codec.Append(codec.AppendDescriptor(nil, code), value)
	if err != nil {
		panic(err)
	}
	return b
}

func properties(fields map[int]any) []byte {
	list := make(codec.List, codec.PropReplyToGroupID+1)
	for i, v := range fields {
		list[i] = v
	}
	return section(codec.SectionProperties, list)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var body = section(codec.SectionData, []byte("body"))

func TestParseKeepsTheBytesAndFindsTheFacts(t *testing.T) {
	for _, scheduled := range []any{time.UnixMilli(5000), int64(5000)} {
		data := slices.Concat(
			section(codec.SectionHeader, codec.List{true, nil, uint32(1500)}),
			section(codec.SectionMessageAnnotations, codec.Map{{Key: uint64(1)}, {Key: ScheduledEnqueueTime, Value: scheduled}}),
			properties(map[int]any{codec.PropMessageID: uint64(7), codec.PropGroupID: ""}), body)
		want := Envelope{Data: data, Size: len(data), MessageID: "7", HasSession: true, TimeToLive: 1500 * time.Millisecond, ScheduledAt: time.UnixMilli(5000).UTC()}
		if got, err := Parse(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v\nwant %+v", got, err, want)
		}
	}
}

func TestALifeTooLongForTheHeader(t *testing.T) {
	created, year := time.UnixMilli(1e12), 365*24*time.Hour
	for expires, want := range map[any]time.Duration{nil: 0, created.Add(year): year, created.AddDate(7000, 0, 0): 0} {
		e := must(Parse(slices.Concat(section(codec.SectionHeader, codec.List{nil, nil, uint32(1<<32 - 1)}),
			properties(map[int]any{codec.PropCreationTime: created, codec.PropAbsoluteExpiryTime: expires}), body)))
		if e.TimeToLive != want {
			t.Errorf("expiring at %v: got %v, want %v", expires, e.TimeToLive, want)
		}
	}
}

func TestAMessageWithoutAnIDIsStoredWithOne(t *testing.T) {
	e, err := Parse(body)
	if err != nil || e.MessageID != "" || e.Size != len(body) {
		t.Fatalf("got %+v, %v", e, err)
	}
	if f, err := (Content{Data: e.Data}).Decode(); err != nil || len(f.MessageID) != 32 || string(f.Body) != "body" {
		t.Fatalf("got %+v, %v", f, err)
	}
}

func TestFieldsOfTheWrongTypeAreRefused(t *testing.T) {
	for name, first := range map[string][]byte{
		"ttl":      section(codec.SectionHeader, codec.List{nil, nil, "soon"}),
		"schedule": section(codec.SectionMessageAnnotations, codec.Map{{Key: ScheduledEnqueueTime, Value: "soon"}}),
		"session":  properties(map[int]any{codec.PropGroupID: int32(1)}),
		"key":      section(codec.SectionApplicationProperties, codec.Map{{Key: int32(1), Value: 1}}),
	} {
		if _, err := Parse(slices.Concat(first, body)); !errors.Is(err, codec.ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOverlayKeepsOtherPropertiesAsTheyWere(t *testing.T) {
	base := section(codec.SectionApplicationProperties, codec.Map{{Key: "a", Value: codec.Char('x')}, {Key: codec.Symbol("b"), Value: "old"}})
	changes := section(codec.SectionApplicationProperties, codec.Map{{Key: "b", Value: "new"}, {Key: "c"}})
	want := codec.Map{{Key: "a", Value: codec.Char('x')}, {Key: "b", Value: "new"}, {Key: "c"}}
	if got, err := codec.DecodeMap(must(Content{Data: base, Changes: changes}.Sections()).ApplicationProperties); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

// What a queue has taken it must be able to hand out, through any door.
func FuzzWhatParsesDecodes(f *testing.F) {
	f.Add(body)
	f.Add(slices.Concat(properties(map[int]any{codec.PropMessageID: codec.UUID{1}}),
		section(codec.SectionApplicationProperties, codec.Map{{Key: "a", Value: codec.Described{Descriptor: codec.Symbol(DescribesDuration), Value: int64(1)}}}),
		section(codec.SectionSequence, codec.List{1})))
	changes := section(codec.SectionApplicationProperties, codec.Map{{Key: "a", Value: "changed"}})
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := Parse(bytes.Clone(data))
		if err != nil {
			return
		}
		fields, err := Content{Data: e.Data, Changes: changes}.Decode()
		if err != nil || fields.Properties["a"] != "changed" || fields.SessionID != e.SessionID {
			t.Fatalf("got %+v, %v", fields, err)
		}
	})
}
