package broker

import "github.com/peeklock/peeklock/internal/journal"

// A message's content is in the journal: a body, which all its copies in a topic
// share, and for each copy the properties that have been changed since.

func (e *entity) putBody(m *message, data []byte, copies int) {
	e.size += int64(m.size)
	e.journal.Put(journal.BodyOf(int64(m.body)), data)
	e.share(m.body, copies-1)
}

// share notes that a body has more copies.
func (e *entity) share(body SequenceNumber, more int) {
	if more == 0 {
		return
	}
	e.copies += int64(more)
	if e.extraCopies == nil {
		e.extraCopies = map[SequenceNumber]int32{}
	}
	if e.extraCopies[body] += int32(more); e.extraCopies[body] == 0 {
		delete(e.extraCopies, body)
	}
}

// putChanges replaces a copy's changed properties, unless changes is nil.
func (e *entity) putChanges(sub journal.Sub, m *message, changes []byte) {
	if changes != nil {
		m.changed = true
		e.journal.Put(journal.PropertiesOf(sub, int64(m.seq)), changes)
	}
}

func (e *entity) contentOf(sub journal.Sub, m *message) (body, changes journal.Blob) {
	return e.journal.Get(journal.BodyOf(int64(m.body)), int(m.size)), e.changesOf(sub, m)
}

func (e *entity) changesOf(sub journal.Sub, m *message) journal.Blob {
	if !m.changed {
		return journal.Blob{}
	}
	return e.journal.Get(journal.PropertiesOf(sub, int64(m.seq)), maxPropertiesSize/8)
}

// dropContent deletes a copy's changes, and the body if that was its last copy.
func (e *entity) dropContent(sub journal.Sub, m *message) {
	if m.changed {
		e.journal.Delete(journal.PropertiesOf(sub, int64(m.seq)))
	}
	if e.extraCopies[m.body] > 0 {
		e.share(m.body, -1)
		return
	}
	e.size -= int64(m.size)
	e.journal.Delete(journal.BodyOf(int64(m.body)))
}
