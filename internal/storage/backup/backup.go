// Package backup copies a store to a stream and back, whatever the kind of store.
//
// A stream is a header, the records in ascending key order, and a trailer:
//
//	header   "peeklock backup\n", format version (4), checksum
//	record   'R', key length (4), value length (4), checksum, key, value, checksum
//	trailer  'E', number of records (8), checksum
//
// Numbers are big-endian. Each checksum is the 4-byte CRC-32C of the stream so
// far, earlier checksums left out, so records cannot be dropped or reordered.
package backup

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/peeklock/peeklock/internal/storage"
)

const (
	magic      = "peeklock backup\n"
	tagRecord  = 'R'
	tagTrailer = 'E'

	maxKeyBytes   = 1 << 20
	maxValueBytes = 512 << 20
	bufferBytes   = 64 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Write copies all of source to w. Pass a snapshot if the store is in use.
func Write(w io.Writer, source storage.Reader) error {
	out := &encoder{w: bufio.NewWriterSize(w, bufferBytes)}
	if err := out.section([]byte(magic), binary.BigEndian.AppendUint32(nil, storage.FormatVersion)); err != nil {
		return err
	}
	var count uint64
	var head []byte
	err := source.Scan(nil, nil, func(key, value []byte) error {
		if err := checkSizes(uint64(len(key)), uint64(len(value))); err != nil {
			return err
		}
		count++
		head = binary.BigEndian.AppendUint32(append(head[:0], tagRecord), uint32(len(key)))
		head = binary.BigEndian.AppendUint32(head, uint32(len(value)))
		if err := out.section(head); err != nil {
			return err
		}
		return out.section(key, value)
	})
	if err != nil {
		return err
	}
	if err := out.section(binary.BigEndian.AppendUint64([]byte{tagTrailer}, count)); err != nil {
		return err
	}
	return out.w.Flush()
}

func checkSizes(key, value uint64) error {
	if key > maxKeyBytes || value > maxValueBytes {
		return fmt.Errorf("a key of %d bytes with a value of %d is over a backup's limits of %d and %d",
			key, value, maxKeyBytes, maxValueBytes)
	}
	return nil
}

type encoder struct {
	w   *bufio.Writer
	sum uint32
}

// section writes parts and then a checksum.
func (e *encoder) section(parts ...[]byte) error {
	for _, part := range parts {
		e.sum = crc32.Update(e.sum, castagnoli, part)
		if _, err := e.w.Write(part); err != nil {
			return err
		}
	}
	_, err := e.w.Write(binary.BigEndian.AppendUint32(e.w.AvailableBuffer(), e.sum))
	return err
}
