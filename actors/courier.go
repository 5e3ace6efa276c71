package actors

import (
	"errors"
	"slices"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/realtime"
	"github.com/peeklock/peeklock/internal/shipment"
)

// Actors never wait for each other: two that forward to one another would
// deadlock. A courier is a goroutine that takes one shipment to its target, as
// any other caller would, and posts the verdict back. broker/outbox.go says why
// that makes exactly once.

// shipped is a courier's report.
type shipped struct {
	state   *state
	target  string
	verdict shipment.Verdict
}

// ship sends off each waiting shipment, once its transfers are stored and its content is read.
// It goes on while the entity is being deleted, since they are the target's by now.
func (a *queueActor) ship() {
	s := a.state
	for a.ns.life.Err() == nil && s.journal.Pending() < maxStepBytes {
		load := s.host.NextShipment()
		if load == nil {
			return
		}
		s.onceStored(func() {
			if a.state != s {
				return // the reloaded state will ship it
			}
			a.couriers++
			a.seat.offers++
			offer := [2]int64{s.tenure.Epoch, a.seat.offers}
			a.ns.errands.Schedule(func() { a.tell(shipped{s, load.Target, a.carry(load, offer)}) })
		})
	}
}

func (a *queueActor) closeShipment(m shipped) {
	if a.couriers--; a.state == m.state {
		a.state.host.CloseShipment(m.target, m.verdict)
	}
}

// carry returns an empty verdict if it got none, after a pause, since the same
// shipment will follow.
func (e *entity) carry(load *shipment.Shipment, offer [2]int64) (verdict shipment.Verdict) {
	n := e.ns
	known := n.entity(load.Target)
	err := catching(func() error {
		target, err := n.find(load.Target)
		if err != nil && n.node != nil { // it may be news here
			if err = n.node.sync(n.life); err == nil {
				target, err = n.find(load.Target)
			}
		}
		if err != nil {
			return err
		}
		arrivals, err := load.Unpack()
		if len(arrivals) == 0 { // refuse it, or all behind it would wait for ever
			n.log.Error("a stored message cannot be forwarded", "entity", e.name, "cause", err)
			verdict.Refused = []journal.Cause{journal.TargetRefused}
			return nil
		}
		// It waits for the reply even at a shutdown, so that no shipment is ever
		// on its way without the source knowing.
		replies := make(chan *command.Reply, 1)
		cmd := &command.Arrive{Source: e.id, Arrivals: arrivals, Offer: offer}
		if _, err := target.rootPort().Submit(n.life, cmd, func(r *command.Reply) { replies <- r }); err != nil {
			return err
		}
		reply := <-replies
		if reply.Err == nil {
			verdict = *reply.Verdict
		}
		return reply.Err
	})
	if errors.Is(err, broker.ErrEntityNotFound) && (n.node == nil || e.findsGone(load.Target, known)) {
		verdict.Refused = slices.Repeat([]journal.Cause{journal.TargetMissing}, len(load.Parcels))
	} else if err != nil {
		_ = realtime.Sleep(n.life, reloadPause) // a shutdown cuts it short
	}
	return verdict
}

// findsGone asks the store about a target that a node has called missing: its deletion may
// yet fail, or another may have its name. An entity that is itself being deleted does not
// wait for a target that is too, since that may be waiting for it.
func (e *entity) findsGone(target string, known *entity) bool {
	record, err := journal.ReadEntity(e.ns.store, target)
	if err != nil {
		return errors.Is(err, journal.ErrNoEntity)
	}
	return known != nil && known.id == record.ID && errors.Is(e.whyClosed(), broker.ErrEntityNotFound)
}
