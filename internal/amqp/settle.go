package amqp

import (
	"cmp"
	"slices"
)

// maxSettlementScratch is the most of a disposition's scratch space that is kept.
const maxSettlementScratch = 64

// A sentDelivery is one of ours that the peer has not yet given an outcome.
type sentDelivery struct {
	link *Link
	tag  [16]byte
	ref  uint64
}

type settlement struct {
	id uint32
	sentDelivery
}

func (s *session) onDisposition(p *Disposition) error {
	var span int64
	if p.Last.Set {
		span = serialDistance(p.Last.Value, p.First)
	}
	if span < 0 {
		return Errorf(InvalidField, "a disposition's last, %d, comes before its first, %d", p.Last.Value, p.First)
	}
	// We settle the peer's deliveries without waiting for it, so what it says as
	// their sender changes nothing. Nor does a report of progress.
	if p.Role == Sender || (!p.Settled && !p.State.isOutcome()) {
		return nil
	}
	in := &s.conn.in
	s.conn.locked(func() {
		in.settlements = s.findUnsettled(in.settlements[:0], p.First, span)
		if p.Settled || p.State.TxnID == nil { // a transaction's outcome may yet be rolled back
			for _, d := range in.settlements {
				s.dropUnsettled(d.id, d.link)
			}
		}
	})
	for _, d := range in.settlements {
		s.conn.handler.Settlement(d.link, Settlement{
			ID: DeliveryID(d.id), Tag: d.tag, Ref: d.ref, Settled: p.Settled, State: p.State,
		})
	}
	if clear(in.settlements); cap(in.settlements) > maxSettlementScratch {
		in.settlements = nil
	}
	return nil
}

// findUnsettled appends the deliveries from first to first+span, in order. It
// walks the range or the table, whichever is shorter.
func (s *session) findUnsettled(found []settlement, first uint32, span int64) []settlement {
	if span < int64(len(s.unsettled)) {
		for i := range uint32(span) + 1 {
			if d, ok := s.unsettled[first+i]; ok {
				found = append(found, settlement{first + i, d})
			}
		}
	} else {
		for id, d := range s.unsettled {
			if int64(id-first) <= span {
				found = append(found, settlement{id, d})
			}
		}
		slices.SortFunc(found, func(a, b settlement) int { return cmp.Compare(a.id-first, b.id-first) })
	}
	return found
}

func (s *session) dropUnsettled(id uint32, l *Link) {
	delete(s.unsettled, id)
	l.unsettled--
	s.conn.unsettled--
}
