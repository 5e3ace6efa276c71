package broker

import (
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/filter"
	"github.com/peeklock/peeklock/internal/journal"
)

// A depot is a topic that Event Grid or a workflow engine keeps its work in, and
// that no client can see. Azure's limits are policy on users' entities, so it has
// none of them. Its subscriptions are called lanes, and have no rules: a message
// names its lanes in To, with commas between. A transaction on it may also write
// keyed records and clear a session. Package internal/depot is its handle.

type depot struct {
	revision journal.Revision
	recent   []journal.Span // the latest writes, oldest first
}

// maxRecentWrites is how far behind an edit may be, at least, before it is
// refused without a look.
const maxRecentWrites = 16 << 10

// validate is [QueueConfig.Validate], but lets a lane's locks last as long as their holder does.
func (e *entity) validate(config QueueConfig) error {
	if e.depot != nil && config.LockDuration == journal.Unending {
		config.LockDuration = time.Minute
	}
	return config.Validate()
}

func checkLaneName(name string) error {
	if name == "" || len(name) > maxNameLength || strings.Contains(name, ",") {
		return invalid("Name", "%.300q cannot name a lane: use 1 to %d bytes and no comma", name, maxNameLength)
	}
	return nil
}

// addressees is route for a depot. A lane that has been deleted gets nothing.
func (t *topic) addressees(data []byte) []filter.Copy {
	t.copies = t.copies[:0]
	sections, _ := codec.SplitMessage(data) // it was checked when it was sent
	to := codec.NewReader(sections.PropertyFields()[codec.PropTo])
	for name := range strings.SplitSeq(strings.ToLower(to.Text()), ",") {
		if f := t.byName[name]; f != nil {
			t.copies = append(t.copies, filter.Copy{Subscription: uint32(f.sub)})
		}
	}
	return t.copies
}

// checkFresh refuses an edit if anything that it has read was written since.
func (d *depot) checkFresh(edit *journal.Edit) error {
	if len(edit.Read) == 0 {
		return nil
	}
	behind := d.revision.Writes - edit.Since.Writes
	if edit.Since.Load != d.revision.Load || behind > int64(len(d.recent)) {
		return journal.ErrConflict
	}
	for _, written := range d.recent[len(d.recent)-int(behind):] {
		if slices.ContainsFunc(edit.Read, written.Overlaps) {
			return journal.ErrConflict
		}
	}
	return nil
}

func (e *entity) write(writes []journal.Write) {
	if len(writes) == 0 {
		return
	}
	d, spans := e.depot, make([]journal.Span, len(writes))
	for i, w := range writes {
		e.journal.Write(w)
		spans[i] = w.Span
	}
	if len(d.recent) > 2*maxRecentWrites {
		d.recent = slices.Clone(d.recent[len(d.recent)-maxRecentWrites:])
	}
	d.recent = append(d.recent, spans...)
	d.revision.Writes += int64(len(spans))
	e.notify(notice{written: spans})
}

// clearing is a transaction's order to empty a session.
type clearing struct {
	queue         *Queue
	session       SessionID
	scheduledOnly bool
}

// carryOut spares what is locked, which its holder will settle.
func (c clearing) carryOut() {
	q := c.queue
	for from := SequenceNumber(0); q.sessions.byID[c.session] != nil; {
		seq, ok := q.sessions.byID[c.session].from(from)
		if !ok {
			return
		}
		if m := q.mustGet(seq); m.standing == scheduled || !c.scheduledOnly && m.standing&locked == 0 {
			q.discard(&m)
		}
		from = seq + 1
	}
}

var errNoDepot = notAllowed("only a depot has keyed records, or clears a session")

// Edit adds a change to a depot's keyed records. It fails if that rests on stale reads.
func (t *transaction) Edit(edit *journal.Edit) error {
	if t.queue.depot == nil {
		return errNoDepot
	}
	t.writes = edit.Writes
	return t.queue.depot.checkFresh(edit)
}

// Clear adds the deletion of a session's unlocked messages, or only of its
// scheduled ones. It follows the settlements, and precedes the sends.
func (t *transaction) Clear(q *Queue, session SessionID, scheduledOnly bool) error {
	switch {
	case q.depot == nil:
		return errNoDepot
	case q.sessions == nil:
		return errNoSessions
	}
	t.clearings = append(t.clearings, clearing{q, session, scheduledOnly})
	return nil
}

// Revision returns how far a depot's records have come, or zero for any other entity.
func (h Host) Revision() journal.Revision {
	if h.e.depot == nil {
		return journal.Revision{}
	}
	return h.e.depot.revision
}
