package journal

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/peeklock/peeklock/internal/storage"
)

// An event hub has a Sub for each partition. Its actor writes the batches and
// never reads them: readers read the store themselves.

// Hub is the settings of an event hub.
type Hub struct {
	Partitions int           `json:"partitions"`
	Groups     []string      `json:"groups"` // never changed in place
	Retention  time.Duration `json:"retention"`
}

// Tail is where a partition ends. It outlives the events, so no number repeats.
type Tail struct {
	Next, NextOffset     int64 // what the next event will get
	LastOffset, LastTime int64 // what the last one got, if Next is not zero
}

// Segment is a run of a partition's batches that expire together. It ends where the next begins.
type Segment struct {
	First, Offset int64 // of its first event
	Closes        int64 // none of its events was enqueued later
}

// Batch is the events of one send.
type Batch struct {
	First, Offset int64 // of its first event; an offset counts the bytes of all Events before it
	Enqueued      int64
	Count         int
	Key           []byte
	Events        []byte // an AMQP data section for each
}

const batchHeaderLen = 8 + 8 + 4 + 2

// BatchRecord copies a key and events into a record, which [Journal.PutBatch] finishes.
func BatchRecord(key string, count int, events []byte) []byte {
	var header [batchHeaderLen]byte
	binary.BigEndian.PutUint32(header[16:], uint32(count))
	binary.BigEndian.PutUint16(header[20:], uint16(len(key)))
	return bytes.Join([][]byte{header[:], []byte(key), events}, nil) // which does not clear the memory first
}

// PutBatch stores a [BatchRecord] under the number of its last event, so that the
// first key at or after a sequence number is that of its batch.
func (j *Journal) PutBatch(partition Sub, last, offset, enqueued int64, record []byte) {
	appendInt(appendInt(record[:0], offset), enqueued)
	j.add(storage.OpPut, j.numberKey(batchKind(partition), partition, last), record)
}

// PutTail notes a partition's new end.
func (j *Journal) PutTail(partition Sub, t Tail) {
	b := j.alloc(32)
	for _, n := range [...]int64{t.Next, t.NextOffset, t.LastOffset, t.LastTime} {
		b = appendInt(b, n)
	}
	j.add(storage.OpPut, j.key(kindTail, partition, 0), b)
}

// PutSegment notes a new segment, or one that closes early.
func (j *Journal) PutSegment(partition Sub, s Segment) {
	j.add(storage.OpPut, j.numberKey(kindSegment, partition, s.First), appendInt(appendInt(j.alloc(16), s.Offset), s.Closes))
}

// DeleteSegments removes the whole segments from one sequence number up to another, with their batches.
func (j *Journal) DeleteSegments(partition Sub, from, to int64) {
	for _, kind := range [...]byte{kindSegment, batchKind(partition)} {
		j.add(storage.OpDeleteRange, j.numberKey(kind, partition, from), j.numberKey(kind, partition, to))
	}
}

// HubRestorer is [Restorer] for an event hub.
type HubRestorer interface {
	Tail(partition Sub, t Tail) error
	Segment(partition Sub, s Segment) error
	Mark(source EntityID, number int64) error
}

var hubRestorers = []restorerOf[HubRestorer]{
	{kindTail, func(to HubRestorer, partition Sub, _, b []byte) error {
		if len(b) != 32 {
			return errMalformed
		}
		return to.Tail(partition, Tail{readInt(b), readInt(b[8:]), readInt(b[16:]), readInt(b[24:])})
	}},
	{kindSegment, func(to HubRestorer, partition Sub, name, b []byte) error {
		if len(name) != 8 || len(b) != 16 {
			return errMalformed
		}
		return to.Segment(partition, Segment{readInt(name), readInt(b), readInt(b[8:])})
	}},
	{kindMark, restoreMark[HubRestorer]},
}

// ReplayHub gives a restorer every record of an event hub but its batches.
func ReplayHub(from storage.Reader, id EntityID, to HubRestorer) error {
	return replay(from, id, hubRestorers, to)
}

// Batches reads one partition's batches.
type Batches struct {
	From      storage.Reader
	Entity    EntityID
	Partition Sub
}

// Scan visits in order the batches whose last events are numbered from one number
// up to another. A batch's bytes are good only during the call.
func (p Batches) Scan(from, to int64, visit func(Batch) error) error {
	key := func(n int64) []byte {
		return appendInt(appendPrefix(make([]byte, 0, prefixLen+8), p.Entity, batchKind(p.Partition), p.Partition), n)
	}
	return p.From.Scan(key(from), key(to), func(key, b []byte) error {
		if len(key) != prefixLen+8 || len(b) < batchHeaderLen {
			return corrupt(key, errMalformed)
		}
		count, events := int(binary.BigEndian.Uint32(b[16:])), batchHeaderLen+int(binary.BigEndian.Uint16(b[20:]))
		if count <= 0 || events > len(b) {
			return corrupt(key, errMalformed)
		}
		return visit(Batch{
			First: readInt(key[prefixLen:]) + 1 - int64(count), Offset: readInt(b), Enqueued: readInt(b[8:]),
			Count: count, Key: b[batchHeaderLen:events], Events: b[events:],
		})
	})
}
