package amqp

import (
	"bytes"
	"cmp"
	"slices"
)

// maxSettlementScratch is the most of a disposition's scratch space that is kept.
const maxSettlementScratch = 64

// A sentDelivery is one of ours that the peer has not yet given an outcome.
type sentDelivery struct {
	link *Link
	tag  [16]byte
	said *State // the peer's last outcome within a transaction, or nil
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
	var partLost bool
	s.conn.locked(func() {
		in.settlements = findDeliveries(in.settlements[:0], s.unsettled, p.First, span)
		partLost = p.State.TxnID != nil && s.isTooLate(p, span, len(in.settlements))
		for _, d := range in.settlements {
			if p.Settled || p.State.TxnID == nil {
				s.dropUnsettled(d.id, d.link)
			} else { // a transaction's outcome may yet be rolled back
				d.said = &State{Kind: p.State.Kind, UndeliverableHere: p.State.UndeliverableHere, TxnID: p.State.TxnID}
				s.unsettled[d.id] = d.sentDelivery
			}
		}
	})
	if partLost {
		s.conn.handler.PartLost(p.State.TxnID)
	}
	for _, d := range in.settlements {
		s.conn.handler.Settlement(d.link, Settlement{
			ID: DeliveryID(d.id), Tag: d.tag, Settled: p.Settled, State: p.State,
		})
	}
	if clear(in.settlements); cap(in.settlements) > maxSettlementScratch {
		in.settlements = nil
	}
	return nil
}

// isTooLate reports whether a disposition, live of whose deliveries still have
// their links, gives a new outcome to one that has not. In doubt it says yes.
func (s *session) isTooLate(p *Disposition, span int64, live int) bool {
	lost := findDeliveries(nil, s.lost, p.First, span)
	if s.forgotten && int64(live+len(lost)) <= span {
		return true
	}
	return slices.ContainsFunc(lost, func(d settlement) bool { return !p.State.repeats(d.said) })
}

func (s *State) repeats(old *State) bool {
	return old != nil && bytes.Equal(s.TxnID, old.TxnID) && s.Kind == old.Kind && s.UndeliverableHere == old.UndeliverableHere
}

func (s *session) keepLost(id uint32, d sentDelivery) {
	c := s.conn
	if c.lost >= c.limits.Unsettled {
		c.lost -= len(s.lost)
		s.lost, s.forgotten = map[uint32]sentDelivery{}, true
		return
	}
	s.lost[id] = sentDelivery{said: d.said}
	c.lost++
}

// findDeliveries appends the deliveries from first to first+span, in order. It
// walks the range or the table, whichever is shorter.
func findDeliveries(found []settlement, table map[uint32]sentDelivery, first uint32, span int64) []settlement {
	if span < int64(len(table)) {
		for i := range uint32(span) + 1 {
			if d, ok := table[first+i]; ok {
				found = append(found, settlement{first + i, d})
			}
		}
	} else {
		for id, d := range table {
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
