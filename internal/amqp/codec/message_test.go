package codec_test

import (
	"errors"
	"slices"
	"testing"

	goamqp "github.com/Azure/go-amqp"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func section(descriptor, value any) codec.Described {
	return codec.Described{Descriptor: descriptor, Value: value}
}

func split(t *testing.T, b []byte) codec.Sections {
	t.Helper()
	s, err := codec.SplitMessage(b)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// fullMessage has every section, as another implementation writes them.
func fullMessage(t testing.TB) []byte {
	b, err := (&goamqp.Message{
		Header:                &goamqp.MessageHeader{Durable: true, Priority: 4, DeliveryCount: 2},
		DeliveryAnnotations:   goamqp.Annotations{"d": "1"},
		Annotations:           goamqp.Annotations{"m": "2"},
		Properties:            &goamqp.MessageProperties{MessageID: "id", GroupID: new("cart")},
		ApplicationProperties: map[string]any{"a": []int64{3}},
		Data:                  [][]byte{[]byte("one"), []byte("two")},
		Footer:                goamqp.Annotations{"f": "4"},
	}).MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestSplitMessageFindsEverySection(t *testing.T) {
	b := fullMessage(t)
	s := split(t, b)
	equal(t, slices.Concat(s.Header, s.DeliveryAnnotations, s.MessageAnnotations, s.Properties, s.ApplicationProperties, s.Body, s.Footer), b)
	for key, b := range map[string][]byte{"d": s.DeliveryAnnotations, "m": s.MessageAnnotations, "a": s.ApplicationProperties, "f": s.Footer} {
		m, err := codec.DecodeMap(b)
		if _, ok := m.Get(key); !ok || err != nil {
			t.Errorf("%q is not in %v (%v)", key, m, err)
		}
	}
	var body []any
	for code, content := range s.BodySections() {
		body = append(body, code, string(content))
	}
	equal(t, body, []any{codec.SectionData, "one", codec.SectionData, "two"})
}

func TestOneFieldCanBeReplaced(t *testing.T) {
	s := split(t, fullMessage(t))
	header, properties := s.HeaderFields(), s.PropertyFields()
	equal(t, properties[codec.PropSubject], nil)
	header[codec.HeaderDeliveryCount] = codec.AppendUint(nil, 9)
	properties[codec.PropSubject] = codec.AppendString(nil, "new")

	var m goamqp.Message
	if err := m.UnmarshalBinary(properties.Append(header.Append(nil))); err != nil {
		t.Fatal(err)
	}
	equal(t, m.Header, &goamqp.MessageHeader{Durable: true, Priority: 4, DeliveryCount: 9})
	equal(t, m.Properties, &goamqp.MessageProperties{MessageID: "id", GroupID: new("cart"), Subject: new("new")})
}

func TestSectionsMayBeNamedBySymbolAndOutOfOrder(t *testing.T) {
	body, header := section(codec.Symbol("amqp:amqp-value:*"), int32(1)), section(codec.Symbol("amqp:header:list"), nil)
	s := split(t, encode(t, body, header))
	equal(t, s, codec.Sections{Header: encode(t, header), Body: encode(t, body)})
	for code, content := range s.BodySections() {
		equal(t, []any{code, decode(t, content)}, []any{codec.SectionValue, int32(1)})
	}
}

func TestMalformedMessagesAreRefused(t *testing.T) {
	data, value := section(codec.SectionData, []byte("d")), section(codec.SectionValue, "v")
	header := section(codec.SectionHeader, codec.List{})
	for name, b := range map[string][]byte{
		"bare value":        encode(t, "text"),
		"unknown section":   encode(t, section(uint64(0x79), nil)),
		"unknown name":      encode(t, section(codec.Symbol("amqp:other"), nil)),
		"string as data":    encode(t, section(codec.SectionData, "text")),
		"two headers":       encode(t, header, header),
		"two values":        encode(t, value, value),
		"mixed body":        encode(t, data, section(codec.SectionSequence, codec.List{})),
		"interrupted body":  encode(t, data, header, data),
		"fault deep inside": unhex("005374 c1 07 02 a100 c0020157"),
		"trailing byte":     append(encode(t, data), 0),
	} {
		if _, err := codec.SplitMessage(b); !errors.Is(err, codec.ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTheMessagePathDoesNotAllocate(t *testing.T) {
	b, out := fullMessage(t), make([]byte, 0, 1024)
	equal(t, testing.AllocsPerRun(10, func() {
		s, _ := codec.SplitMessage(b)
		header, properties := s.HeaderFields(), s.PropertyFields()
		group := codec.NewReader(properties[codec.PropGroupID])
		out = codec.AppendBinary(properties.Append(header.Append(out[:0])), group.Bytes())
		for _, content := range s.BodySections() {
			out = append(out, content...)
		}
	}), 0)
}

func FuzzSplitMessage(f *testing.F) {
	f.Add(fullMessage(f))
	f.Add(encode(f, section(codec.Symbol("amqp:amqp-sequence:list"), codec.List{1})))
	f.Fuzz(func(t *testing.T, b []byte) {
		s, err := codec.SplitMessage(b)
		if err != nil {
			return
		}
		size := len(s.Header) + len(s.Properties) + len(s.Body)
		for _, m := range [][]byte{s.DeliveryAnnotations, s.MessageAnnotations, s.ApplicationProperties, s.Footer} {
			if _, err := codec.DecodeMap(m); err != nil {
				t.Fatal(err)
			}
			size += len(m)
		}
		equal(t, size, len(b))
		for code, content := range s.BodySections() {
			if code != codec.SectionData {
				decode(t, content)
			}
		}
		header, properties := s.HeaderFields(), s.PropertyFields()
		again := split(t, properties.Append(header.Append(nil)))
		equal(t, again.HeaderFields(), header)
		equal(t, again.PropertyFields(), properties)
	})
}
