package pebbledb

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/peeklock/peeklock/internal/storage"
)

// The log is where a commit becomes durable. Pebble's own is switched off, since all
// that goes into that must also be sorted into a memtable, and most records are
// deleted again within moments (see recent.go).
//
// It is two files, written in turn from their start. One is used again only once
// Pebble has flushed all that it held. Each commit is one record, in big-endian order:
//
//	salt (8)  commit number (8)  length of the operations (4)  operations  CRC-32C of all that (4)
//
// An operation is its kind (1), then its key and its value, each after a uvarint length.
// The salt is random for each use of a file. So nothing left from an earlier use, not
// even a body that was made to look like one, can pass for a record of this one.
var logNames = [2]string{"A.wal", "B.wal"}

const (
	saltLen      = 8
	recordHeader = saltLen + 8 + 4

	// writeBytes is about the most that is gathered for one write. A value of half that is not copied.
	writeBytes = 256 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// commitLog writes through the fuse, so its errors count only together with that.
type commitLog struct {
	files [2]*logFile // the first is being written
	salt  [saltLen]byte

	unwritten []byte
	sum       uint32 // of the record's written part
	err       error
}

// reset replaces both files with empty ones. Pebble must have flushed all that they hold.
func (l *commitLog) reset(f *folder, fs *fusedFS) error {
	l.close()
	for i, name := range logNames {
		file, err := fs.Create(f.path(name), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		l.files[i] = &logFile{File: file, path: f.path(name)}
	}
	l.begin()
	return syncDir(fs, f.dir)
}

// turn goes on in the other file. Pebble must have flushed all that it holds.
func (l *commitLog) turn() {
	l.files[0], l.files[1] = l.files[1], l.files[0]
	l.begin()
}

func (l *commitLog) begin() {
	l.files[0].rewind()
	_, _ = rand.Read(l.salt[:]) // it never fails
}

// length is how much has been written since the last turn.
func (l *commitLog) length() int64 { return l.files[0].end }

func (l *commitLog) isInPlace(fs vfs.FS) bool {
	return l.files[0].isInPlace(fs) && l.files[1].isInPlace(fs)
}

func (l *commitLog) diskBytes() int64 { return l.files[0].size + l.files[1].size }

// append writes a record and syncs it. size is what [encodedSize] says of the groups.
func (l *commitLog) append(commit uint64, groups [][]storage.Op, size int64) error {
	l.sum = 0
	b := binary.BigEndian.AppendUint64(append(l.unwritten[:0], l.salt[:]...), commit)
	b = binary.BigEndian.AppendUint32(b, uint32(size))
	for _, group := range groups {
		for i := range group {
			op := &group[i]
			b = append(binary.AppendUvarint(append(b, byte(op.Kind)), uint64(len(op.Key))), op.Key...)
			b = binary.AppendUvarint(b, uint64(len(op.Value)))
			if len(op.Value) >= writeBytes/2 {
				b = l.write(b)
				l.write(op.Value)
			} else if b = append(b, op.Value...); len(b) >= writeBytes {
				b = l.write(b)
			}
		}
	}
	l.unwritten = binary.BigEndian.AppendUint32(b, crc32.Update(l.sum, castagnoli, b))
	return errors.Join(l.err, l.files[0].finish(l.unwritten))
}

// write returns b emptied.
func (l *commitLog) write(b []byte) []byte {
	if l.sum = crc32.Update(l.sum, castagnoli, b); l.err == nil {
		l.err = l.files[0].append(b)
	}
	return b[:0]
}

func encodedSize(groups [][]storage.Op) (size int64) {
	for _, group := range groups {
		for i := range group {
			size += 1 + withLength(group[i].Key) + withLength(group[i].Value)
		}
	}
	return size
}

func withLength(b []byte) int64 {
	size := int64(len(b)) + 1
	for n := len(b); n >= 0x80; n >>= 7 {
		size++
	}
	return size
}

func (l *commitLog) close() {
	for i, file := range l.files {
		if l.files[i] = nil; file != nil {
			_ = file.Close() // reports through the fuse
		}
	}
}
