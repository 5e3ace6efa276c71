package payload

import (
	"bytes"
	"iter"
	"maps"
	"slices"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// The copies of a message share its stored bytes. What a rule or a receiver
// changes in one copy is kept beside them, as an application-properties section
// with two extensions: a key that is a number names a field of the properties
// section, and the value "removed" deletes an application property.

var (
	removal    = codec.Described{Descriptor: codec.Symbol("peeklock:removed")}
	removed, _ = codec.Append(nil, removal)
)

// Content is a stored message on its way out.
type Content struct {
	Data     []byte // as in its Envelope
	Changes  []byte // may be nil
	Failures uint32 // earlier deliveries that ended badly: the header's delivery-count
}

// Sections returns the message with its changes made. It allocates only if there are any.
func (c Content) Sections() (codec.Sections, error) {
	sections, err := codec.SplitMessage(c.Data)
	if err != nil || c.Changes == nil {
		return sections, err
	}
	fields, changed := sections.PropertyFields(), false
	for key, value := range entries(c.Changes) {
		if i, ok := fieldIndex(key); ok {
			fields[i], changed = value, true
		}
	}
	if changed {
		sections.Properties = fields.Append(nil)
	}
	sections.ApplicationProperties = overlay(sections.ApplicationProperties, c.Changes, func(key, value []byte) bool {
		_, isField := fieldIndex(key)
		return !isField && !bytes.Equal(value, removed)
	})
	return sections, nil
}

// Merge returns the changes that amount to making earlier and then later. Either may be nil.
func Merge(earlier, later []byte) []byte {
	switch {
	case later == nil:
		return earlier
	case earlier == nil:
		return later
	}
	return overlay(earlier, later, func(_, _ []byte) bool { return true })
}

// Edit encodes the changes of a rule's action. Its values are the codec's.
func Edit(set codec.Map, remove []string, fields map[int]any) ([]byte, error) {
	all := slices.Clone(set)
	for _, i := range slices.Sorted(maps.Keys(fields)) {
		all = append(all, codec.Entry{Key: uint64(i), Value: fields[i]})
	}
	for _, name := range remove {
		all = append(all, codec.Entry{Key: name, Value: removal})
	}
	return codec.Append(codec.AppendDescriptor(nil, codec.SectionApplicationProperties), all)
}

// overlay returns base without the keys that changes has, followed by those of
// the changes that keep accepts. Entries keep their order and their bytes.
func overlay(base, changes []byte, keep func(key, value []byte) bool) []byte {
	changed := map[string]bool{}
	for key := range entries(changes) {
		changed[identity(key)] = true
	}
	out, start := codec.BeginMap(codec.AppendDescriptor(make([]byte, 0, len(base)+len(changes)+16), codec.SectionApplicationProperties))
	count := 0
	for key, value := range entries(base) {
		if !changed[identity(key)] {
			out, count = append(append(out, key...), value...), count+1
		}
	}
	for key, value := range entries(changes) {
		if keep(key, value) {
			out, count = append(append(out, key...), value...), count+1
		}
	}
	return codec.EndMap(out, start, count)
}

// entries yields the encoded keys and values of a section that is a map.
func entries(section []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		if section == nil { // as most are
			return
		}
		r := codec.SectionReader(section)
		for m := r.Map(); m.More(); {
			if !yield(m.Raw(), m.Raw()) {
				return
			}
		}
	}
}

func fieldIndex(key []byte) (int, bool) {
	r := codec.NewReader(key)
	if r.Type() != codec.TypeUlong {
		return 0, false
	}
	i := r.Uint(uint64(len(codec.Properties{}) - 1))
	return int(i), r.Err() == nil
}

// identity is the same for a name written as a string or a symbol.
func identity(key []byte) string {
	if i, ok := fieldIndex(key); ok {
		return string([]byte{'#', byte(i)})
	}
	r := codec.NewReader(key)
	return "." + string(r.Bytes())
}

// Measure gives the sizes of properties or changes that this package encoded.
func Measure(section []byte) (sizes PropertySizes) {
	for key, value := range entries(section) {
		r := codec.NewReader(key)
		name := r.Bytes()
		size := len(name) + len(value)
		if sizes.Total += size; size > sizes.Largest {
			sizes.Largest, sizes.LargestName = size, name
		}
	}
	return sizes
}
