package marshal

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

var (
	errMalformed = errors.New("it is cut short or malformed")
	errTooLarge  = errors.New("it would take far more memory than its size accounts for")
)

func cutVarint(b []byte) (n uint64, rest []byte, err error) {
	n, size := protowire.ConsumeVarint(b)
	if size < 0 {
		return 0, nil, errMalformed
	}
	return n, b[size:], nil
}

// cutBytes clips what it returns, so that an append to it spares the rest.
func cutBytes(b []byte) (inside, rest []byte, err error) {
	inside, size := protowire.ConsumeBytes(b)
	if size < 0 {
		return nil, nil, errMalformed
	}
	return slices.Clip(inside), b[size:], nil
}

// A length that is not known beforehand is a varint of full width, so that the
// bodies behind it need not be moved once it is.
const lengthSize = 5

func begin(dst []byte) (out []byte, start int) {
	return append(dst, make([]byte, lengthSize)...), len(dst) + lengthSize
}

func end(dst []byte, start int) []byte {
	n := len(dst) - start
	for i := start - lengthSize; i < start-1; i++ {
		dst[i], n = byte(n)|0x80, n>>7
	}
	dst[start-1] = byte(n)
	return dst
}

// room is how many bytes of lists and maps a read may still allocate. One byte
// of input can stand for a large struct that is all zero.
type room int64

func roomFor(b []byte) room { return 16<<20 + 16*room(len(b)) }

// cutList returns a list's length and its items, and takes the room for them.
func (r *room) cutList(b []byte, itemSize uintptr) (n int, items, rest []byte, err error) {
	if items, rest, err = cutBytes(b); err != nil {
		return 0, nil, nil, err
	}
	count, items, err := cutVarint(items)
	if err != nil || count > uint64(len(items)) {
		return 0, nil, nil, errMalformed
	}
	if *r -= room(count) * room(itemSize); *r < 0 {
		return 0, nil, nil, errTooLarge
	}
	return int(count), items, rest, nil
}

func beginList(dst []byte, n int) (out []byte, start int) {
	dst, start = begin(dst)
	return protowire.AppendVarint(dst, uint64(n)), start
}

// endOfList returns what follows a list, if nothing is left of its items.
func endOfList(items, rest []byte) ([]byte, error) {
	if len(items) > 0 {
		return nil, errMalformed
	}
	return rest, nil
}
