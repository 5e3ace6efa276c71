package codec

import "iter"

// The descriptors of a message's sections, in the order they are written.
const (
	SectionHeader uint64 = 0x70 + iota
	SectionDeliveryAnnotations
	SectionMessageAnnotations
	SectionProperties
	SectionApplicationProperties
	SectionData
	SectionSequence
	SectionValue
	SectionFooter
)

// sectionKinds is indexed by descriptor, from SectionHeader.
var sectionKinds = [...]struct {
	name  string
	holds Type // TypeInvalid for any
}{
	{"amqp:header:list", TypeList},
	{"amqp:delivery-annotations:map", TypeMap},
	{"amqp:message-annotations:map", TypeMap},
	{"amqp:properties:list", TypeList},
	{"amqp:application-properties:map", TypeMap},
	{"amqp:data:binary", TypeBinary},
	{"amqp:amqp-sequence:list", TypeList},
	{"amqp:amqp-value:*", TypeInvalid},
	{"amqp:footer:map", TypeMap},
}

// Sections holds the encoded sections of a message, descriptors included, as
// parts of the bytes that were split. An absent section is nil.
type Sections struct {
	Header                []byte
	DeliveryAnnotations   []byte
	MessageAnnotations    []byte
	Properties            []byte
	ApplicationProperties []byte
	Body                  []byte // all of the body's sections
	Footer                []byte
}

// SplitMessage finds a message's sections without allocating. It validates
// every value in them, so whatever passes can be decoded later.
//
// Sections may come in any order and may hold null. Only data and sequence
// sections may repeat, and a body's sections must be together and of one kind.
func SplitMessage(b []byte) (Sections, error) {
	var s Sections
	var previous uint64
	var met tally // one for all sections, which may be many
	for at := 0; at < len(b); {
		rest, err := met.validate(b[at:])
		if err != nil {
			return Sections{}, err
		}
		start, stop := at, len(b)-len(rest)
		r := NewReader(b[start:stop])
		code := sectionCode(&r)
		if r.err != nil {
			return Sections{}, r.err
		}
		kind := sectionKinds[code-SectionHeader]
		if t := r.Type(); t != kind.holds && t != TypeNull && kind.holds != TypeInvalid {
			return Sections{}, malformed("the %s section holds a %v", kind.name, t)
		}
		slot := s.slot(code)
		if *slot != nil {
			if code != previous || (code != SectionData && code != SectionSequence) {
				return Sections{}, malformed("the %s section repeats a part of the message that came before", kind.name)
			}
			start -= len(*slot)
		}
		*slot = b[start:stop:stop]
		at, previous = stop, code
	}
	return s, nil
}

func (s *Sections) slot(code uint64) *[]byte {
	switch code {
	case SectionHeader:
		return &s.Header
	case SectionDeliveryAnnotations:
		return &s.DeliveryAnnotations
	case SectionMessageAnnotations:
		return &s.MessageAnnotations
	case SectionProperties:
		return &s.Properties
	case SectionApplicationProperties:
		return &s.ApplicationProperties
	case SectionFooter:
		return &s.Footer
	}
	return &s.Body
}

// sectionCode takes a section's descriptor, numeric or symbolic.
func sectionCode(r *Reader) uint64 {
	code, name := r.Descriptor()
	if code >= SectionHeader && code <= SectionFooter {
		return code
	}
	for i, kind := range sectionKinds {
		if kind.name == string(name) {
			return SectionHeader + uint64(i)
		}
	}
	r.Fail(malformed("a message holds something that is not a section"))
	return 0
}

// BodySections yields each body section's descriptor (SectionData,
// SectionSequence or SectionValue) and content: a data section's bytes
// themselves, and the encoded value of the other two.
func (s Sections) BodySections() iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		for r := NewReader(s.Body); r.More(); {
			var content []byte
			code := sectionCode(&r)
			if code == SectionData {
				content = r.Bytes()
			} else {
				content = r.Raw()
			}
			if !yield(code, content) {
				return
			}
		}
	}
}

// SectionReader returns a reader at the value of a section. That of an absent
// section reads as null, so as an empty list or map.
func SectionReader(section []byte) Reader {
	r := NewReader(section)
	if r.More() {
		r.Descriptor()
	}
	return r
}

// DecodeMap decodes an annotations, application-properties or footer section.
func DecodeMap(section []byte) (Map, error) {
	r := SectionReader(section)
	entries := r.Map()
	var m Map
	for entries.More() {
		m = append(m, Entry{entries.Value(), entries.Value()})
	}
	return m, entries.err
}

// The fields of a [Header].
const (
	HeaderDurable = iota
	HeaderPriority
	HeaderTTL
	HeaderFirstAcquirer
	HeaderDeliveryCount
)

// The fields of [Properties].
const (
	PropMessageID = iota
	PropUserID
	PropTo
	PropSubject
	PropReplyTo
	PropCorrelationID
	PropContentType
	PropContentEncoding
	PropAbsoluteExpiryTime
	PropCreationTime
	PropGroupID
	PropGroupSequence
	PropReplyToGroupID
)

type (
	// Header holds each field of a header section still encoded, so that one can
	// be replaced and the rest kept byte for byte. A null or absent field is nil.
	Header [HeaderDeliveryCount + 1][]byte

	// Properties is to the properties section what [Header] is to the header.
	Properties [PropReplyToGroupID + 1][]byte
)

// HeaderFields splits the header section into its fields.
func (s Sections) HeaderFields() (h Header) {
	splitFields(s.Header, h[:])
	return h
}

// PropertyFields splits the properties section into its fields.
func (s Sections) PropertyFields() (p Properties) {
	splitFields(s.Properties, p[:])
	return p
}

// Append appends h as a section, with all its fields.
func (h *Header) Append(dst []byte) []byte { return appendFields(dst, SectionHeader, h[:]) }

// Append appends p as a section, with all its fields.
func (p *Properties) Append(dst []byte) []byte { return appendFields(dst, SectionProperties, p[:]) }

func splitFields(section []byte, fields [][]byte) {
	if section == nil {
		return
	}
	r := SectionReader(section)
	list := r.List()
	for i := 0; i < len(fields) && list.More(); i++ {
		if !list.Null() {
			fields[i] = list.Raw()
		}
	}
}

func appendFields(dst []byte, code uint64, fields [][]byte) []byte {
	dst, start := BeginList(AppendDescriptor(dst, code))
	for _, f := range fields {
		if len(f) == 0 {
			dst = AppendNull(dst)
		}
		dst = append(dst, f...)
	}
	return EndList(dst, start, len(fields))
}
