package broker

import (
	"crypto/sha256"
	"strconv"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// Duplicate detection compares only MessageID, and the partition key of a
// partitioned entity. The window runs from the send that was accepted: a duplicate does not extend it, and completing or
// cancelling the original does not end it. Scheduled and plain sends share it.

// history is the ids accepted within the window.
type history struct {
	original map[journal.IDHash]SequenceNumber
	order    []sighting // oldest first
}

type sighting struct {
	at instant
	id journal.IDHash
}

func (h *history) find(id journal.IDHash) (SequenceNumber, bool) {
	seq, ok := h.original[id]
	return seq, ok
}

func (h *history) add(s journal.Sighting) {
	if h.original == nil {
		h.original = map[journal.IDHash]SequenceNumber{}
	}
	h.original[s.ID] = SequenceNumber(s.Sequence)
	h.order = append(h.order, sighting{instant(s.At), s.ID})
}

// idOf reports false for a message that can never be a duplicate.
func (e *entity) idOf(m *payload.Envelope) (id journal.IDHash, detect bool) {
	if !e.root.config.RequiresDuplicateDetection || m.MessageID == "" {
		return id, false
	}
	key := m.MessageID
	if e.root.config.EnablePartitioning {
		key = strconv.Quote(e.root.config.partitionOf(m)) + key
	}
	sum := sha256.Sum256([]byte(key))
	return journal.IDHash(sum[:len(id)]), true
}

func (e *entity) remember(id journal.IDHash, seq SequenceNumber) {
	s := journal.Sighting{At: int64(e.now), ID: id, Sequence: int64(seq)}
	e.history.add(s)
	e.journal.PutSighting(s)
}

// historyDue returns when the oldest id leaves the window.
func (e *entity) historyDue() instant {
	if len(e.history.order) == 0 {
		return never
	}
	return e.history.order[0].at.add(e.root.config.DuplicateDetectionWindow)
}

func (e *entity) forgetOldest() {
	h := &e.history
	s := h.order[0]
	e.journal.DeleteSighting(journal.Sighting{At: int64(s.at), ID: s.id})
	delete(h.original, s.id)
	if h.order = h.order[1:]; len(h.order) == 0 {
		*h = history{} // a map never shrinks
	}
}

// duplicateBytes returns the size of the messages that a send would drop.
func (e *entity) duplicateBytes(envelopes []payload.Envelope) (size int) {
	earlier := map[journal.IDHash]bool{}
	for i := range envelopes {
		if id, detect := e.idOf(&envelopes[i]); detect {
			if _, seen := e.history.find(id); seen || earlier[id] {
				size += envelopes[i].Size
			}
			earlier[id] = true
		}
	}
	return size
}
