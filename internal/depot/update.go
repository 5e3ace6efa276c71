package depot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
)

// Tx is an update under way. Its reads do not see its own writes.
type Tx struct {
	Records
	depot    *Depot
	messages actors.Transaction
	writes   []journal.Write
	clears   []command.Clear
}

// Update calls plan, and carries out all that it asks of the Tx, or none of it. It
// returns once that is stored. A lock that was lost fails the whole, which is how a
// stale holder is fenced. If plan returns an error, nothing changes.
//
// Updates of one depot are serializable. If a record that plan has read is written
// before the commit, its result is dropped, an error too, and it is called again.
// So it must do nothing but plan, and must survive records that do not fit together.
func (d *Depot) Update(ctx context.Context, plan func(*Tx) error) error {
	for {
		from, since := d.plumbing.Records(d.topic)
		tx := &Tx{Records: Records{from: from}, depot: d}
		refusal := plan(tx)
		if refusal = cmp.Or(tx.err, refusal); refusal != nil {
			if len(tx.read) == 0 {
				return refusal
			}
			tx = &Tx{Records: tx.Records} // only to learn whether the reason still holds
		}
		// A conflict is reported once the other write is stored, so this does not spin.
		err := d.plumbing.CommitOn(ctx, d.topic, &tx.messages, &journal.Edit{Since: since, Read: tx.read, Writes: tx.writes}, tx.clears)
		if !errors.Is(err, journal.ErrConflict) {
			return cmp.Or(err, refusal)
		}
	}
}

// Put sets a record, and takes ownership of value.
func (tx *Tx) Put(key string, value []byte) {
	if value == nil {
		value = []byte{}
	}
	tx.writes = append(tx.writes, journal.Write{Span: journal.Span{Key: key}, Value: value})
}

// Save sets a record to v as JSON.
func (tx *Tx) Save(key string, v any) {
	value, err := json.Marshal(v)
	tx.err = cmp.Or(tx.err, err)
	tx.Put(key, value)
}

// Delete removes a record, if there is one.
func (tx *Tx) Delete(key string) {
	tx.writes = append(tx.writes, journal.Write{Span: journal.Span{Key: key}})
}

// DeleteAll removes every record whose key starts with prefix, at a cost that does not depend on their number.
func (tx *Tx) DeleteAll(prefix string) {
	tx.writes = append(tx.writes, journal.Write{Span: journal.Span{Key: prefix, Prefix: true}})
}

// Send gives each lane a copy of a message, and overwrites its To. With a
// ScheduledEnqueueTime it is a timer. One update sends up to 100,000 messages and 128 MiB.
func (tx *Tx) Send(message broker.Message, lanes ...*Lane) {
	message.To = Address(lanes...)
	tx.messages.Send(tx.depot.topic, message)
}

// SendTo sends to a queue, a topic, an event hub or another depot, where the
// messages arrive a moment later, in order and exactly once. See [Depot.Returned].
func (tx *Tx) SendTo(target actors.Target, messages ...broker.Message) {
	tx.messages.Send(target, messages...)
}

// Settle ends the deliveries of messages from one of the depot's lanes, or from a session of one.
func (tx *Tx) Settle(from actors.Source, settlement broker.Settlement, messages ...*broker.ReceivedMessage) {
	for _, m := range messages {
		tx.messages.Settle(from, settlement, m)
	}
}

// Complete is [Tx.Settle] with broker.Complete.
func (tx *Tx) Complete(from actors.Source, messages ...*broker.ReceivedMessage) {
	tx.Settle(from, broker.Settlement{Outcome: broker.Complete}, messages...)
}

// CancelTimers deletes a session's scheduled messages, but for those that this update sends.
func (tx *Tx) CancelTimers(l *Lane, session broker.SessionID) { tx.clear(l, session, true) }

// ClearSession is [Tx.CancelTimers] for all of a session's messages that nobody has locked.
func (tx *Tx) ClearSession(l *Lane, session broker.SessionID) { tx.clear(l, session, false) }

func (tx *Tx) clear(l *Lane, session broker.SessionID, scheduledOnly bool) {
	tx.clears = append(tx.clears, command.Clear{Place: actors.PortOf(l.Queue).Place(), Session: session, ScheduledOnly: scheduledOnly})
}
