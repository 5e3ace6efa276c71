package journal

import (
	"encoding/binary"

	"github.com/peeklock/peeklock/internal/storage"
)

// Transfer is a message that has left its queue for another entity, which may
// not have it yet. Its body and changed properties stay where they were.
type Transfer struct {
	Number int64 // rises within the entity
	Kind   TransferKind
	Target string // the entity's name, in lower case
	Source string // the path of the queue that it left
	Header
}

// TransferKind says why a message is on its way. The numbers are part of the format.
type TransferKind uint8

// The kinds of transfer.
const (
	Forwarded           TransferKind = 0
	ForwardedDeadLetter TransferKind = 1
	SentVia             TransferKind = 2
)

// PutTransfer notes a message's departure.
func (j *Journal) PutTransfer(t *Transfer) {
	b := append(j.alloc(1+4+8+2+len(t.Target)+2+len(t.Source)+headerLen), byte(t.Kind))
	b = appendInt(binary.BigEndian.AppendUint32(b, uint32(t.Sub)), t.Sequence)
	for _, name := range [...]string{t.Target, t.Source} {
		b = append(binary.BigEndian.AppendUint16(b, uint16(len(name))), name...)
	}
	j.add(storage.OpPut, j.numberKey(kindTransfer, 0, t.Number), t.appendTo(b))
}

// DeleteTransfer notes that the target has answered.
func (j *Journal) DeleteTransfer(number int64) {
	j.add(storage.OpDelete, j.numberKey(kindTransfer, 0, number), nil)
}

// PutMark notes the highest transfer number that was taken from a source.
func (j *Journal) PutMark(source EntityID, number int64) {
	j.add(storage.OpPut, j.numberKey(kindMark, 0, int64(source)), appendInt(j.alloc(8), number))
}

func parseTransfer(name, b []byte) (t Transfer, err error) {
	if len(name) != 8 || len(b) < 1+4+8 || TransferKind(b[0]) > SentVia {
		return t, errMalformed
	}
	t.Number, t.Kind = readInt(name), TransferKind(b[0])
	sub, sequence, b := Sub(binary.BigEndian.Uint32(b[1:])), b[5:13], b[13:]
	for _, name := range [...]*string{&t.Target, &t.Source} {
		if len(b) < 2 || len(b) < 2+int(binary.BigEndian.Uint16(b)) {
			return t, errMalformed
		}
		end := 2 + int(binary.BigEndian.Uint16(b))
		*name, b = string(b[2:end]), b[end:]
	}
	t.Header, err = parseHeader(sub, sequence, b)
	return t, err
}
