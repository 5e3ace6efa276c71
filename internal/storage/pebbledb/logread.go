package pebbledb

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"iter"
	"math"
	"slices"

	"github.com/peeklock/peeklock/internal/storage"
)

// logged is a commit that was read from the log.
type logged struct {
	number uint64
	ops    []storage.Op
}

// readLog returns the commits after the given one, in order. Some may be missing, as
// may either file: it is for the tally and the floor to say whether that is a loss.
func readLog(f *folder, after uint64) (commits []logged, _ error) {
	for _, name := range logNames {
		data, err := f.readStart(name, math.MaxInt64)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, blame(name, err)
		}
		for record := range wholeRecords(data) {
			if number := binary.BigEndian.Uint64(record[saltLen:]); number > after {
				ops, ok := decodeOps(record[recordHeader:])
				if !ok {
					return nil, damaged("commit %d in %s cannot be read", number, name)
				}
				commits = append(commits, logged{number, ops})
			}
		}
	}
	slices.SortFunc(commits, func(a, b logged) int { return cmp.Compare(a.number, b.number) })
	return commits, nil
}

// wholeRecords yields those of a file's latest use, without their checksums. It looks on
// past a broken one. Each was synced before the next was written, so only the last can
// have been torn by a power cut, and a whole one behind it proves damage.
func wholeRecords(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if len(data) < recordHeader || bytes.HasPrefix(data, zeros[:saltLen]) {
			return
		}
		for salt, rest := data[:saltLen], data; ; {
			start := bytes.Index(rest, salt)
			if start < 0 {
				return
			}
			if record := recordAt(rest[start:]); record == nil {
				rest = rest[start+1:]
			} else if rest = rest[start+len(record)+crc32.Size:]; !yield(record) {
				return
			}
		}
	}
}

// recordAt returns nil unless b starts with a whole record.
func recordAt(b []byte) []byte {
	if len(b) < recordHeader {
		return nil
	}
	end := recordHeader + int64(binary.BigEndian.Uint32(b[recordHeader-4:]))
	if end+crc32.Size > int64(len(b)) || crc32.Checksum(b[:end], castagnoli) != binary.BigEndian.Uint32(b[end:]) {
		return nil
	}
	return b[:end]
}

func decodeOps(b []byte) (ops []storage.Op, ok bool) {
	for len(b) > 0 {
		op := storage.Op{Kind: storage.OpKind(b[0])}
		if op.Key, b, ok = cutField(b[1:]); ok {
			op.Value, b, ok = cutField(b)
		}
		if !ok || op.Kind > storage.OpDeleteRange {
			return nil, false
		}
		ops = append(ops, op)
	}
	return ops, true
}

func cutField(b []byte) (field, rest []byte, ok bool) {
	length, n := binary.Uvarint(b)
	if n <= 0 || length > uint64(len(b)-n) {
		return nil, nil, false
	}
	return b[n:][:length], b[n:][length:], true
}
