package backup

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/peeklock/peeklock/internal/storage"
)

// A batch is committed once it reaches either size.
const (
	batchBytes = 2 << 20
	batchOps   = 8192
)

// Restore copies a stream into target, which must be empty. A cut or altered
// stream gives storage.ErrCorrupt with the offset. After any error target may hold
// a part of the records, and must be thrown away.
func Restore(r io.Reader, target storage.Store) error {
	err := target.Scan(nil, nil, func(_, _ []byte) error {
		return errors.New("the store already holds data: restore into an empty one")
	})
	if err != nil {
		return err
	}
	in := &decoder{r: bufio.NewReaderSize(r, bufferBytes)}
	if err := in.header(); err != nil {
		return err
	}
	var batch []storage.Op
	size := 0
	for {
		op, more, err := in.record()
		if err != nil {
			return err
		}
		if !more {
			return target.Commit(batch)
		}
		batch = append(batch, op)
		if size += len(op.Key) + len(op.Value); size >= batchBytes || len(batch) >= batchOps {
			if err := target.Commit(batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
}

type decoder struct {
	r       *bufio.Reader
	sum     uint32
	offset  int64 // of the next section
	records uint64
}

func (d *decoder) header() error {
	start, err := d.r.Peek(len(magic))
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if string(start) != magic[:len(start)] {
		return damagedAt(0, "this is not a Peeklock backup")
	}
	header, err := d.section(len(magic) + 4)
	if err != nil {
		return err
	}
	if version := binary.BigEndian.Uint32(header[len(magic):]); version > storage.FormatVersion {
		return fmt.Errorf("the backup has format version %d, and this release reads up to %d: upgrade Peeklock",
			version, storage.FormatVersion)
	}
	return nil
}

// record returns the next record, or false after a sound trailer.
func (d *decoder) record() (op storage.Op, more bool, _ error) {
	start := d.offset
	head, err := d.section(1 + 8)
	if err != nil {
		return op, false, err
	}
	if head[0] == tagTrailer {
		return op, false, d.end(start, binary.BigEndian.Uint64(head[1:]))
	}
	if head[0] != tagRecord {
		return op, false, damagedAt(start, "unknown kind of record")
	}
	keyLen, valueLen := binary.BigEndian.Uint32(head[1:]), binary.BigEndian.Uint32(head[5:])
	if err := checkSizes(uint64(keyLen), uint64(valueLen)); err != nil {
		return op, false, damagedAt(start, err.Error())
	}
	body, err := d.section(int(keyLen + valueLen))
	if err != nil {
		return op, false, err
	}
	d.records++
	return storage.Op{Kind: storage.OpPut, Key: body[:keyLen], Value: body[keyLen:]}, true, nil
}

func (d *decoder) end(trailerOffset int64, count uint64) error {
	if count != d.records {
		return damagedAt(trailerOffset, fmt.Sprintf("it has %d of its %d records", d.records, count))
	}
	_, err := d.r.Peek(1)
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err == nil {
		return damagedAt(d.offset, "there is more after its end")
	}
	return err
}

// section reads n bytes and their checksum. Its buffer grows with the bytes that
// really arrive, whatever length the stream claims.
func (d *decoder) section(n int) ([]byte, error) {
	var buf []byte
	for total := n + crc32.Size; len(buf) < total; {
		have := len(buf)
		step := min(total-have, max(have, bufferBytes))
		buf = slices.Grow(buf, step)[:have+step]
		got, err := io.ReadFull(d.r, buf[have:])
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, damagedAt(d.offset+int64(have+got), "it is cut short")
		}
		if err != nil {
			return nil, err
		}
	}
	if d.sum = crc32.Update(d.sum, castagnoli, buf[:n]); d.sum != binary.BigEndian.Uint32(buf[n:]) {
		return nil, damagedAt(d.offset, fmt.Sprintf("the next %d bytes fail their checksum", len(buf)))
	}
	d.offset += int64(len(buf))
	return buf[:n], nil
}

func damagedAt(offset int64, problem string) error {
	return fmt.Errorf("%w: backup at offset %d: %s: use another copy", storage.ErrCorrupt, offset, problem)
}
