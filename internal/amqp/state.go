package amqp

import "github.com/peeklock/peeklock/internal/amqp/codec"

// StateKind is the kind of a delivery's state. Its value is its descriptor.
type StateKind uint8

// The kinds of state. All but NoState and Received are outcomes.
const (
	NoState  StateKind = 0
	Received StateKind = 0x23
	Accepted StateKind = 0x24
	Rejected StateKind = 0x25
	Released StateKind = 0x26
	Modified StateKind = 0x27
	Declared StateKind = 0x33
)

// maxTxnID is the standard's limit on a transaction's id.
const maxTxnID = 32

// State is a delivery's state. The zero State is none.
type State struct {
	Kind StateKind

	DeliveryFailed    bool      // Modified
	UndeliverableHere bool      // Modified
	Annotations       codec.Map // Modified
	Error             *Error    // Rejected; may be nil

	// TxnID is, for Declared, the new transaction. With any other kind it makes
	// this a transactional-state, whose outcome, if any, is the rest of the State.
	TxnID []byte
}

func (s *State) isOutcome() bool { return s.Kind != NoState && s.Kind != Received }

// sameAs reports whether one disposition can stand for both states. Those that
// point to more data are rare, and never count as the same.
func (s *State) sameAs(o *State) bool {
	return s.plain() && o.plain() &&
		s.Kind == o.Kind && s.DeliveryFailed == o.DeliveryFailed && s.UndeliverableHere == o.UndeliverableHere
}

func (s *State) plain() bool { return s.Error == nil && s.Annotations == nil && s.TxnID == nil }

// A State is seen as one of two composites on the wire.
type (
	bareState          State
	transactionalState State
)

func (s *bareState) descriptor() uint64 { return uint64(s.Kind) }

func (s *bareState) fields(c *coder) {
	switch s.Kind {
	case Accepted, Released:
	case Received:
		// The position matters only to link recovery, so it is always the start.
		c.uint(new(uint32), 0)
		c.ulong(new(uint64))
	case Rejected:
		nested(c, &s.Error)
	case Modified:
		c.bool(&s.DeliveryFailed)
		c.bool(&s.UndeliverableHere)
		c.table(&s.Annotations)
	case Declared:
		c.required("declared.txn-id").binary(&s.TxnID)
	default:
		c.failf("%#x is not a delivery state", uint8(s.Kind))
	}
}

func (*transactionalState) descriptor() uint64 { return codeTransactional }

func (s *transactionalState) fields(c *coder) {
	c.required("transactional-state.txn-id").binary(&s.TxnID)
	if len(s.TxnID) > maxTxnID {
		c.failf("a txn-id has more than %d bytes", maxTxnID)
	}
	switch {
	case c.absent(s.Kind == NoState):
	case c.reading:
		c.readBareState((*State)(s), c.readDescriptor())
	default:
		c.list((*bareState)(s))
	}
}

func (c *coder) state(s *State) {
	switch {
	case c.absent(s.Kind == NoState && s.TxnID == nil):
	case c.reading:
		if code := c.readDescriptor(); code == codeTransactional {
			c.list((*transactionalState)(s))
		} else {
			c.readBareState(s, code)
		}
	case s.TxnID != nil && s.Kind != Declared:
		c.list((*transactionalState)(s))
	default:
		c.list((*bareState)(s))
	}
}

func (c *coder) readBareState(s *State, code uint64) {
	if s.Kind = StateKind(code); uint64(s.Kind) != code {
		c.failf("%#x is not a delivery state", code)
	}
	c.list((*bareState)(s))
}
