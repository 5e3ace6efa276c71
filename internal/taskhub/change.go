package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

// change is one update of a hub. Its instances are edited in place, and at the end
// it writes those that differ, with their indexes and tallies.
type change struct {
	*depot.Tx
	ctx context.Context
	hub *Hub
	now time.Time
	err error // the first fault, which fails the whole

	before, after map[string]*instance // nil for none
	tallies       map[string]*tally    // what to add, by binding
}

func (h *Hub) change(ctx context.Context, plan func(*change) error) error {
	update := func(tx *depot.Tx) error {
		c := &change{
			Tx: tx, ctx: ctx, hub: h, now: h.clock.Now().UTC(),
			before: map[string]*instance{}, after: map[string]*instance{}, tallies: map[string]*tally{},
		}
		if err := plan(c); err != nil {
			return err
		}
		c.flush()
		return c.err
	}
	return h.withRoom(ctx, func() error { return h.depot.Update(ctx, update) })
}

// changeInstance is [Hub.change] for an instance that must exist.
func (h *Hub) changeInstance(ctx context.Context, id string, plan func(*change, *instance) error) error {
	return h.change(ctx, func(c *change) error {
		if in := c.instance(id); in != nil {
			return plan(c, in)
		}
		return notFound(id)
	})
}

func loadInstance(r *depot.Records, id string) *instance {
	if in := new(instance); len(id) <= maxName && r.Load(instanceKey+id, in) {
		return in
	}
	return nil
}

// instance returns an instance as this change has left it, or nil.
func (c *change) instance(id string) *instance {
	if in, ok := c.after[id]; ok {
		return in
	}
	in := loadInstance(&c.Records, id)
	if c.before[id], c.after[id] = nil, in; in != nil {
		c.before[id] = new(*in)
	}
	return in
}

func (c *change) flush() {
	finished := false
	for id, after := range c.after {
		before := c.before[id]
		if reflect.DeepEqual(before, after) {
			continue
		}
		if after == nil {
			c.Delete(instanceKey + id)
		} else {
			c.Save(instanceKey+id, after)
			finished = finished || after.End != ""
		}
		was, is := before.indexKeys(), after.indexKeys()
		for _, key := range was {
			if !slices.Contains(is, key) {
				c.Delete(key)
			}
		}
		for _, key := range is {
			if !slices.Contains(was, key) {
				c.Put(key, []byte(id))
			}
		}
		c.count(before, -1)
		c.count(after, +1)
	}
	c.flushTallies()
	if finished {
		c.armSweep()
	}
}

func (c *change) fault(err error) { c.err = cmp.Or(c.err, err) }

func (c *change) encode(m proto.Message) []byte {
	data, err := proto.Marshal(m)
	if err != nil {
		c.fault(invalid("the request cannot be stored: %v", err))
	}
	return data
}

func decode[M any, P interface {
	*M
	proto.Message
}](data []byte) (P, error) {
	m := P(new(M))
	if err := proto.Unmarshal(data, m); err != nil {
		return m, fmt.Errorf("%w: a task hub's %T: %w", storage.ErrCorrupt, m, err)
	}
	return m, nil
}

// event stamps an event that no action has made.
func (c *change) event(e *pb.HistoryEvent) *pb.HistoryEvent {
	e.EventId, e.Timestamp = -1, timestamppb.New(c.now)
	return e
}

// record appends to a history, at a cost that does not depend on its length.
func (c *change) record(in *instance, events ...*pb.HistoryEvent) {
	data := c.encode(&pb.HistoryChunk{Events: events})
	c.push(historyKey, in, &in.History, data)
	in.Bytes, in.Updated = in.Bytes+len(data), c.now
}

func (c *change) push(prefix string, in *instance, s *series, data []byte) {
	c.Put(numbered(prefix, in.ID, s.To), data)
	s.To++
}

// drop deletes the records of a series that come before a number.
func (c *change) drop(prefix string, in *instance, s *series, before int) {
	const few = 256 // a store reads more slowly for each range that it has deleted
	if before == s.To && s.To-s.From > few {
		c.DeleteAll(under(prefix, in.ID))
		s.From = s.To
	}
	for ; s.From < before; s.From++ {
		c.Delete(numbered(prefix, in.ID, s.From))
	}
}

func (c *change) dropHistory(in *instance) {
	c.drop(historyKey, in, &in.History, in.History.To)
	c.drop(undoneKey, in, &in.Undone, in.Undone.To)
}

// recordsOf returns the records of a series.
func recordsOf(r *depot.Records, prefix, id string, s series) (all [][]byte) {
	if s.From < s.To {
		for _, data := range r.Scan(under(prefix, id), numbered(prefix, id, s.From)) {
			all = append(all, slices.Clone(data))
		}
	}
	return all
}

// lane returns nil for one that was reclaimed, where no instance can have had a turn to come.
func (c *change) lane(name string) *depot.Lane {
	lane, err := c.hub.depot.Lane(name)
	if !errors.Is(err, broker.ErrEntityNotFound) {
		c.fault(err)
	}
	return lane
}

// post puts an event in an inbox, at once if the time is zero. With no execution in
// the address it is for whichever is the latest, and with no event it only asks for a turn.
func (c *change) post(to address, e *pb.HistoryEvent, at time.Time) {
	m := to.message()
	if m.ScheduledEnqueueTime = at; e != nil {
		m.Body = c.encode(e)
	}
	if lane := c.lane(to.Lane); lane != nil {
		c.Send(m, lane)
	}
}

func (c *change) wake(in *instance) { c.post(in.address, nil, time.Time{}) }

func (a address) message() broker.Message {
	return broker.Message{Subject: a.ID, SessionID: broker.SessionID(a.Session), CorrelationID: a.Execution}
}

// owns reports whether a message is for the instance as it is now.
func (in *instance) owns(m *broker.ReceivedMessage) bool {
	return in != nil && string(m.SessionID) == in.Session && (m.CorrelationID == "" || m.CorrelationID == in.Execution)
}

// mayGoOn reports whether the instance can have another turn, if only after a rewind.
func (in *instance) mayGoOn() bool { return in.End == "" || in.End == Failed }

func (in *instance) state() State {
	switch {
	case in.End != "":
		return in.End
	case in.Suspended:
		return Suspended
	case in.Pending:
		return Pending
	case in.Open > 0 || !in.Begun:
		return Running
	}
	return Waiting
}

// due rounds a time up to what a message can hold, so that nothing comes early.
func due(t time.Time) time.Time { return t.Add(time.Millisecond - 1).Truncate(time.Millisecond).UTC() }

// optional is a text as the protocol has it, where an empty one is left out.
func optional(text string) *wrapperspb.StringValue {
	if text == "" {
		return nil
	}
	return wrapperspb.String(text)
}
