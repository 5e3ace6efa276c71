// Package journal is where a queue notes what must be stored, and the format
// in which it is. A journal does no I/O: the queue writes into it, and the
// queue's actor cuts it into steps and takes them to the store.
package journal

import "github.com/peeklock/peeklock/internal/storage"

// Journal collects one entity's changes. Like the queue, it has one owner.
type Journal struct {
	entity  EntityID
	discard bool

	open     Step
	counters []*Counter // to be written, once each, when the step is cut
	arena    []byte

	// bodies are the open step's operations on bodies, which go after its others. A
	// store takes neighbouring keys faster than keys that alternate between ranges.
	bodies   []storage.Op
	usualOps int // how many the last step had

	blobs blobCache
}

// New returns the journal of a stored entity.
func New(id EntityID) *Journal { return &Journal{entity: id} }

// InMemory returns a journal for a queue that has no store. It notes no
// changes, and keeps every blob.
func InMemory() *Journal { return &Journal{discard: true} }

// Cut ends the open step and returns it. The caller runs steps one at a time,
// and calls [Journal.Committed] after each.
func (j *Journal) Cut() Step {
	j.writeCounters()
	step := j.open
	step.Ops = append(step.Ops, j.bodies...)
	clear(j.bodies)
	if j.bodies = j.bodies[:0]; cap(j.bodies) > maxKeptOps {
		j.bodies = nil
	}
	j.open, j.usualOps = Step{}, min(len(step.Ops), maxKeptOps)
	j.blobs.cut()
	return step
}

// Committed says that the last step cut is in the store.
func (j *Journal) Committed() { j.blobs.committed() }

// Pending returns how much the open step will write and read, in bytes. Zero
// means that it needs no store.
func (j *Journal) Pending() int { return j.open.weight }

// PutHeader notes a message's new standing. first says that it has had no header.
func (j *Journal) PutHeader(h *Header, first bool) {
	j.addOp(storage.Op{New: first, Key: j.numberKey(kindHeader, h.Sub, h.Sequence), Value: h.appendTo(j.alloc(headerLen + len(h.Session)))})
}

// DeleteHeader notes that a sequence number names no message any more.
func (j *Journal) DeleteHeader(sub Sub, sequence int64) {
	j.add(storage.OpDelete, j.numberKey(kindHeader, sub, sequence), nil)
}

// Next returns a counter's next number.
func (j *Journal) Next(c *Counter) int64 {
	if !c.dirty && !j.discard {
		c.dirty, j.counters = true, append(j.counters, c)
		j.open.weight += opWeight
	}
	c.Last++
	return c.Last
}

func (j *Journal) writeCounters() {
	for _, c := range j.counters {
		j.add(storage.OpPut, j.key(kindLastNumber, c.Sub, 0), appendInt(j.alloc(8), c.Last))
		c.dirty = false
	}
	clear(j.counters)
	j.counters = j.counters[:0]
}

// PutSighting adds to the duplicate history.
func (j *Journal) PutSighting(s Sighting) {
	j.add(storage.OpPut, j.sightingKey(s), appendInt(j.alloc(8), s.Sequence))
}

// DeleteSighting removes from the duplicate history.
func (j *Journal) DeleteSighting(s Sighting) { j.add(storage.OpDelete, j.sightingKey(s), nil) }

// PutSessionState stores a session's state, and apart from it its size and
// time, which are all that recovery reads.
func (j *Journal) PutSessionState(sub Sub, session string, state []byte, at int64) {
	j.Put(StateOf(sub, session), state)
	j.add(storage.OpPut, j.nameKey(kindStateSize, sub, session), appendInt(appendInt(j.alloc(16), int64(len(state))), at))
}

// DeleteSessionState clears a session's state.
func (j *Journal) DeleteSessionState(sub Sub, session string) {
	j.Delete(StateOf(sub, session))
	j.add(storage.OpDelete, j.nameKey(kindStateSize, sub, session), nil)
}

// opWeight is roughly what an operation or a read costs in memory besides its bytes.
const opWeight = 64

// maxKeptOps bounds the room that is set aside for a step before its size is known.
const maxKeptOps = 512

func (j *Journal) add(kind storage.OpKind, key, value []byte) {
	j.addOp(storage.Op{Kind: kind, Key: key, Value: value})
}

func (j *Journal) addOp(op storage.Op) {
	if j.discard {
		return
	}
	if j.open.Ops == nil {
		j.open.Ops = make([]storage.Op, 0, max(j.usualOps+j.usualOps/4, 3)) // a lone send has three
	}
	if isBodyKey(op.Key) {
		j.bodies = append(j.bodies, op)
	} else {
		j.open.Ops = append(j.open.Ops, op)
	}
	j.open.weight += opWeight + len(op.Key) + len(op.Value)
}

// alloc returns an empty slice with room for n bytes. Keys and headers are
// carved from larger blocks, which spares several allocations a message.
func (j *Journal) alloc(n int) []byte {
	if n > len(j.arena) {
		j.arena = make([]byte, max(n, 1024))
	}
	b := j.arena[:0:n]
	j.arena = j.arena[n:]
	return b
}

func (j *Journal) key(kind byte, sub Sub, room int) []byte {
	return appendPrefix(j.alloc(prefixLen+room), j.entity, kind, sub)
}

func (j *Journal) numberKey(kind byte, sub Sub, n int64) []byte {
	return appendInt(j.key(kind, sub, 8), n)
}

func (j *Journal) nameKey(kind byte, sub Sub, name string) []byte {
	return append(j.key(kind, sub, len(name)), name...)
}

func (j *Journal) sightingKey(s Sighting) []byte {
	return append(appendInt(j.key(kindDuplicate, 0, 8+len(s.ID)), s.At^timeBias), s.ID[:]...)
}
