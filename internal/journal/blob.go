package journal

import "github.com/peeklock/peeklock/internal/storage"

// A blob is a record too large to keep in memory for a whole backlog: a body,
// a message's changed properties, a session's state.

// BlobKey names a blob within its entity.
type BlobKey struct {
	kind   byte
	sub    Sub
	number int64
	name   string
}

// BodyOf names a body by its number. All copies of a message in an entity share it.
func BodyOf(number int64) BlobKey { return BlobKey{kind: kindBody, number: number} }

// PropertiesOf names the changed properties of a message.
func PropertiesOf(sub Sub, sequence int64) BlobKey {
	return BlobKey{kind: kindProperties, sub: sub, number: sequence}
}

// StateOf names a session's state.
func StateOf(sub Sub, session string) BlobKey {
	return BlobKey{kind: kindState, sub: sub, name: session}
}

// Blob is bytes, or the promise of them: a blob that is only on disk is filled
// in by its step, before any reply of that step leaves the actor.
type Blob struct {
	data []byte
	read *read
}

// Bytes returns the blob, which must not be changed. The zero Blob gives nil.
func (b Blob) Bytes() []byte {
	if b.read != nil {
		return b.read.data
	}
	return b.data
}

// BlobOf returns a blob of bytes that are at hand.
func BlobOf(data []byte) Blob { return Blob{data: data} }

// Luggage is what a broker.Delivery carries out of its receiver's sight.
type Luggage struct {
	Body, Changes []byte
	Failures      uint32
	Cause         Cause
	Session       string
}

// Put stores a blob, and takes ownership of data. A body is never replaced.
func (j *Journal) Put(key BlobKey, data []byte) {
	j.blobs.put(key, data)
	j.addOp(storage.Op{New: key.kind == kindBody, Key: j.blobKey(key), Value: data})
}

// Delete removes a blob.
func (j *Journal) Delete(key BlobKey) {
	j.blobs.remove(key)
	j.add(storage.OpDelete, j.blobKey(key), nil)
}

// Get returns a blob that exists and has about the given size.
func (j *Journal) Get(key BlobKey, size int) Blob {
	if held, ok := j.blobs.get(key); ok {
		return Blob{data: held.data}
	}
	r := &read{key: j.blobKey(key), step: j.blobs.step}
	j.open.reads = append(j.open.reads, r)
	j.open.weight += opWeight + size
	return Blob{read: r}
}

// Ready reports whether a blob has its bytes by now.
func (j *Journal) Ready(b Blob) bool { return b.read == nil || b.read.step < j.blobs.firstUnstored }

// Cached returns about how many bytes [Journal.Shed] would free.
func (j *Journal) Cached() int { return max(j.blobs.bytes-j.blobs.openBytes-j.blobs.cutBytes, 0) }

// Shed forgets the blobs that can be read back from the store.
func (j *Journal) Shed() {
	c := &j.blobs
	c.bytes = 0
	c.bodies, c.others = unstored(c, c.bodies), unstored(c, c.others)
}

// unstored makes a new map, since a map never shrinks.
func unstored[K comparable](c *blobCache, all map[K]heldBlob) map[K]heldBlob {
	kept := map[K]heldBlob{}
	for key, held := range all {
		if held.step >= c.firstUnstored {
			kept[key] = held
			c.bytes += held.weight()
		}
	}
	return kept
}

func (j *Journal) blobKey(key BlobKey) []byte {
	if key.kind == kindState {
		return j.nameKey(key.kind, key.sub, key.name)
	}
	return j.numberKey(key.kind, key.sub, key.number)
}

// blobCache holds every blob from its Put until it is shed, so a queue whose
// consumers keep up never reads the disk.
type blobCache struct {
	bodies map[int64]heldBlob // apart, because a number is much quicker to look up
	others map[BlobKey]heldBlob
	bytes  int

	step, firstUnstored uint64 // steps are counted from zero
	openBytes, cutBytes int    // put during the open step, and the one being stored
}

type heldBlob struct {
	data []byte
	step uint64
}

func (h heldBlob) weight() int { return len(h.data) + 2*opWeight }

func (c *blobCache) get(key BlobKey) (held heldBlob, ok bool) {
	if key.kind == kindBody {
		held, ok = c.bodies[key.number]
	} else {
		held, ok = c.others[key]
	}
	return held, ok
}

func (c *blobCache) put(key BlobKey, data []byte) {
	if c.bodies == nil {
		c.bodies, c.others = map[int64]heldBlob{}, map[BlobKey]heldBlob{}
	}
	c.remove(key)
	held := heldBlob{data, c.step}
	if key.kind == kindBody {
		c.bodies[key.number] = held
	} else {
		c.others[key] = held
	}
	c.bytes += held.weight()
	c.openBytes += held.weight()
}

func (c *blobCache) remove(key BlobKey) {
	held, ok := c.get(key)
	if !ok {
		return
	}
	if c.bytes -= held.weight(); key.kind == kindBody {
		delete(c.bodies, key.number)
	} else {
		delete(c.others, key)
	}
}

func (c *blobCache) cut() {
	c.step++
	c.cutBytes, c.openBytes = c.openBytes, 0
}

func (c *blobCache) committed() { c.firstUnstored, c.cutBytes = c.step, 0 }
