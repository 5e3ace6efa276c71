package payload

import (
	"bytes"
	"slices"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// Revision is how a message that begins again differs from the stored one.
type Revision struct {
	// Drop and Stamps are application properties of the broker's own. They count
	// toward no limit, so that any message that was accepted can begin again.
	Drop   []string
	Stamps codec.Map

	// Edit has new values for the fields that are set in it, but for ScheduledAt.
	// Its properties join those of the message, of which Remove deletes some.
	Edit    Fields
	NewBody bool // the body is Edit's, even if that is empty
	Remove  []string
}

// Revise returns the message, whose size as sent is given, with its changes made
// for good, and without its schedule and its origin. Whatever the revision does
// not touch keeps its bytes.
func (c Content) Revise(size int, r Revision) (Envelope, error) {
	dropped, _ := Edit(nil, r.Drop, nil) // names always encode
	c.Changes = Merge(c.Changes, dropped)
	before, err := c.Sections()
	if err != nil {
		return Envelope{}, err
	}
	after, err := r.apply(before)
	if err != nil {
		return Envelope{}, err
	}
	size = max(size+weigh(after)-weigh(before), 1)
	old, sizes := Measure(before.ApplicationProperties), Measure(after.ApplicationProperties)
	if sizes.Total <= old.Total && sizes.Largest <= old.Largest {
		sizes = PropertySizes{} // rules and receivers may have taken them past a sender's limit
	}
	stamps, err := Edit(r.Stamps, nil, nil)
	if err != nil {
		return Envelope{}, err
	}
	after.ApplicationProperties = Merge(after.ApplicationProperties, stamps)
	e, err := Parse(Join(after))
	if e.Size, e.Properties = size, sizes; r.Edit.TimeToLive > 0 {
		e.TimeToLive = r.Edit.TimeToLive
	}
	return e, err
}

// Join encodes a whole message.
func Join(s codec.Sections) []byte {
	// Unlike slices.Concat, this does not clear the memory first.
	return bytes.Join([][]byte{s.Header, s.DeliveryAnnotations, s.MessageAnnotations, s.Properties, s.ApplicationProperties, s.Body, s.Footer}, nil)
}

// weigh measures what an edit can grow, apart from how it is framed.
func weigh(s codec.Sections) int {
	size := Measure(s.ApplicationProperties).Total
	for _, content := range s.BodySections() {
		size += len(content)
	}
	for _, field := range s.PropertyFields() {
		size += len(field)
	}
	return size
}

func (r *Revision) apply(s codec.Sections) (codec.Sections, error) {
	encoded, fault := Encode(&r.Edit)
	if fault != nil {
		return s, fault
	}
	edit, err := codec.SplitMessage(encoded.Data)
	if err != nil {
		return s, err
	}
	if r.NewBody {
		s.Body = edit.Body
	}
	if r.Edit.TimeToLive > 0 {
		header := s.HeaderFields()
		header[codec.HeaderTTL] = edit.HeaderFields()[codec.HeaderTTL]
		s.Header = header.Append(nil)
	}
	fields, given, changed := s.PropertyFields(), edit.PropertyFields(), false
	for i, text := range r.Edit.texts() {
		if text != nil && *text != "" {
			fields[i], changed = given[i], true
		}
	}
	if changed {
		s.Properties = fields.Append(nil)
	}
	removals, _ := Edit(nil, r.Remove, nil)
	s.ApplicationProperties = overlay(s.ApplicationProperties, Merge(removals, edit.ApplicationProperties), func(_, value []byte) bool {
		return !slices.Equal(value, removed)
	})
	s.MessageAnnotations = freshAnnotations(s.MessageAnnotations, r.Edit.PartitionKey)
	return s, nil
}

func freshAnnotations(section []byte, partitionKey string) []byte {
	b, start := codec.BeginMap(codec.AppendDescriptor(nil, codec.SectionMessageAnnotations))
	count := 0
	for key, value := range entries(section) {
		r := codec.NewReader(key)
		if name := codec.Symbol(r.Bytes()); name != OriginKey && name != ScheduledEnqueueTime && (name != PartitionKey || partitionKey == "") {
			b, count = append(append(b, key...), value...), count+1
		}
	}
	if partitionKey != "" {
		b, count = codec.AppendString(codec.AppendSymbol(b, PartitionKey), partitionKey), count+1
	}
	if count == 0 {
		return nil
	}
	return codec.EndMap(b, start, count)
}

// Explanation returns the reason and the description among a message's changes
// or its application properties.
func Explanation(section []byte) (reason, description string) {
	text := func(name codec.Symbol) string {
		if r := annotation(section, name); r.Type() == codec.TypeString || r.Type() == codec.TypeSymbol {
			return r.Text()
		}
		return ""
	}
	return text(DeadLetterReason), text(DeadLetterDescription)
}

// Has reports whether a message's changes or its application properties have a name.
func Has(section []byte, name string) bool {
	r := annotation(section, codec.Symbol(name))
	return r.More()
}
