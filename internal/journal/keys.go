package journal

import (
	"encoding/binary"
	"strings"

	"github.com/peeklock/peeklock/internal/storage"
)

// EntityID names an entity in the store. It is never reused, so a queue that
// is deleted and created again cannot meet the records of its former self.
type EntityID uint64

// The first byte of every key. docs/durability.md has the whole layout.
const (
	spaceCatalog = 'c' // + the entity's name in lower case
	spaceEntity  = 'e' // + entity id + kind + Sub + name
	spaceMeta    = 'm' // + name
)

// The kinds of record that an entity has. Each kind is a key range of its own,
// so recovery reads the small records without passing over the large ones.
const (
	kindSubscription = 'a'
	kindBody         = 'b' // + body number
	kindDuplicate    = 'd' // + time sent + hash of the message id
	kindSegment      = 'g' // + the sequence number of its first event
	kindHeader       = 'h' // + sequence number
	kindKeyed        = 'k' // + the key of a depot's record
	kindLastNumber   = 'n'
	kindProperties   = 'p' // + sequence number
	kindRule         = 'r' // + the rule's name in lower case
	kindState        = 's' // + session id
	kindStateSize    = 't' // + session id
	kindTail         = 'u'
	kindMark         = 'w' // + the source's entity id
	kindTransfer     = 'x' // + transfer number
)

// batchKind gives an event hub's partitions kinds of their own, from 0x80 up, + the
// sequence number of a batch's last event. A store cuts its tables where a busy kind
// ends, and a table with the ends of two partitions would span all of one.
func batchKind(partition Sub) byte { return 0x80 | byte(partition) }

// prefixLen is the length of an entity's key up to the record's own name.
const prefixLen = 1 + 8 + 1 + 4

func appendEntity(dst []byte, id EntityID) []byte {
	return binary.BigEndian.AppendUint64(append(dst, spaceEntity), uint64(id))
}

func appendPrefix(dst []byte, id EntityID, kind byte, sub Sub) []byte {
	return binary.BigEndian.AppendUint32(append(appendEntity(dst, id), kind), uint32(sub))
}

func isBodyKey(key []byte) bool { return key[0] == spaceEntity && key[1+8] == kindBody }

func appendInt(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(n)) }

func readInt(b []byte) int64 { return int64(binary.BigEndian.Uint64(b)) }

// timeBias makes times before 1970 sort ahead of later ones in a key.
const timeBias = -1 << 63

func catalogKey(name string) []byte { return append([]byte{spaceCatalog}, strings.ToLower(name)...) }

func metaKey(name string) []byte { return append([]byte{spaceMeta}, name...) }

func put(key, value []byte) storage.Op {
	return storage.Op{Kind: storage.OpPut, Key: key, Value: value}
}
