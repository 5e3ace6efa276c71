package journal

import (
	"encoding/binary"
	"errors"
)

// Times in records are microseconds since 1970.

// Header is all that a queue must know of a message to order, lock and expire it.
type Header struct {
	Place
	Sequence int64
	Body     int64 // the number of its body record
	Enqueued int64
	Expires  int64
	Due      int64
	Size     uint32
	Failures uint32
	State    State
	Cause    Cause
	Changed  bool // it has a record of changed properties

	HasSession bool
	Session    string
}

// State is where a stored message stands. A lock is not a state, because locks
// are not stored. The numbers are part of the format.
type State uint8

// The states of a stored message.
const (
	Active    State = 0
	Deferred  State = 1
	Scheduled State = 2
	Delayed   State = 3 // abandoned with a delay
)

// Cause says why a message is in the dead-letter queue. The numbers are part of the format.
type Cause uint8

// The causes of dead-lettering.
const (
	Alive         Cause = 0 // it is not
	ByReceiver    Cause = 1
	DeliveryLimit Cause = 2
	Expired       Cause = 3
	NoSession     Cause = 4 // it has no session id, and its queue needs one
	FilterError   Cause = 5

	// Another entity would not take it.
	HopLimit       Cause = 6
	TargetMissing  Cause = 7
	TargetDisabled Cause = 8
	TargetFull     Cause = 9
	TargetRefused  Cause = 10 // it breaks another of the target's rules
)

const (
	headerLen    = 4*8 + 2*4 + 3
	flagChanged  = 1 << 0
	flagSession  = 1 << 1
	flagTransfer = 1 << 2 // it is in the transfer dead-letter queue
)

var errMalformed = errors.New("it is malformed")

func (h *Header) appendTo(b []byte) []byte {
	for _, n := range [...]int64{h.Body, h.Enqueued, h.Expires, h.Due} {
		b = appendInt(b, n)
	}
	b = binary.BigEndian.AppendUint32(b, h.Size)
	b = binary.BigEndian.AppendUint32(b, h.Failures)
	var flags byte
	if h.Changed {
		flags |= flagChanged
	}
	if h.Part == TransferDeadLetters {
		flags |= flagTransfer
	}
	if h.HasSession {
		flags |= flagSession
	}
	return append(append(b, byte(h.State), byte(h.Cause), flags), h.Session...)
}

func parseHeader(sub Sub, name, b []byte) (Header, error) {
	if len(name) != 8 || len(b) < headerLen {
		return Header{}, errMalformed
	}
	state, cause, flags := State(b[40]), Cause(b[41]), b[42]
	if state > Delayed || cause > TargetRefused || flags&^(flagChanged|flagSession|flagTransfer) != 0 {
		return Header{}, errMalformed
	}
	place := Place{Sub: sub}
	if flags&flagTransfer != 0 {
		place.Part = TransferDeadLetters
	} else if cause != Alive {
		place.Part = DeadLetters
	}
	return Header{
		Place:      place,
		Sequence:   readInt(name),
		Body:       readInt(b),
		Enqueued:   readInt(b[8:]),
		Expires:    readInt(b[16:]),
		Due:        readInt(b[24:]),
		Size:       binary.BigEndian.Uint32(b[32:]),
		Failures:   binary.BigEndian.Uint32(b[36:]),
		State:      state,
		Cause:      cause,
		Changed:    flags&flagChanged != 0,
		HasSession: flags&flagSession != 0,
		Session:    string(b[headerLen:]),
	}, nil
}

// IDHash stands for a message id in the duplicate history: the first half of
// its SHA-256, so that the history costs the same for any id.
type IDHash [16]byte

// Sighting is an entry of the duplicate history.
type Sighting struct {
	At       int64
	ID       IDHash
	Sequence int64 // what the message was given
}

func parseSighting(name, b []byte) (Sighting, error) {
	if len(name) != 8+len(IDHash{}) || len(b) != 8 {
		return Sighting{}, errMalformed
	}
	return Sighting{At: readInt(name) ^ timeBias, ID: IDHash(name[8:]), Sequence: readInt(b)}, nil
}
