package actors

import (
	"context"

	"github.com/peeklock/peeklock/internal/command"
)

// A mailbox has no bound of its own, so a request must be admitted before it is
// sent, and holds its room until it is answered. When the disk is slow, callers
// wait here, first come first served, and memory stays flat. One queue can take
// only part of the namespace's room, so a flood leaves some for the others.
const (
	queueRoom     = 8 << 20  // bytes of requests that one queue has not answered
	namespaceRoom = 24 << 20 // bytes of content that all queues have not stored
	requestWeight = 512      // about what a request, or an item of one, costs besides its content
)

func (e *entity) admit(ctx context.Context, r *request) error {
	items, content := weigh(r.cmd)
	// One that is larger than the room waits until it has all of it.
	room := int64(min(content+items*requestWeight, queueRoom))
	if err := e.room.Acquire(ctx, room); err != nil {
		return err
	}
	if content > 0 {
		shared := int64(min(content, namespaceRoom))
		if err := e.ns.room.Acquire(ctx, shared); err != nil {
			e.room.Release(room)
			return err
		}
		r.sharedRoom = shared
	}
	r.room = room
	return nil
}

// readmit gives a request's room to the next. It may be called twice.
func (e *entity) readmit(r *request) {
	if r.sharedRoom > 0 {
		e.ns.room.Release(r.sharedRoom)
	}
	if r.room > 0 {
		e.room.Release(r.room)
	}
	r.room, r.sharedRoom = 0, 0
}

func weigh(cmd command.Command) (items, content int) {
	switch cmd := cmd.(type) {
	case *command.Send:
		items = len(cmd.Envelopes)
		for i := range cmd.Envelopes {
			content += len(cmd.Envelopes[i].Data)
		}
	case *command.SendEach:
		return weigh(&cmd.Send)
	case *command.Replay:
		return weigh(&command.Send{Envelopes: cmd.Envelopes})
	case *command.Arrive:
		items = len(cmd.Arrivals)
		for i := range cmd.Arrivals {
			content += len(cmd.Arrivals[i].Envelope.Data)
		}
	case *command.Append:
		items = len(cmd.Batches)
		for i := range cmd.Batches {
			content += cmd.Batches[i].Size()
		}
	case *command.Transact:
		items = len(cmd.Settlements) + len(cmd.Cancels)
		for i := range cmd.States {
			content += len(cmd.States[i].State)
		}
		for i := 0; cmd.Edit != nil && i < len(cmd.Edit.Writes); i++ {
			items, content = items+1, content+len(cmd.Edit.Writes[i].Value)
		}
		for i := range cmd.Sends {
			n, size := weigh(&cmd.Sends[i])
			items, content = items+n, content+size
		}
	case *command.SetSessionState:
		content = len(cmd.State)
	case *command.Settle:
		items = len(cmd.Settlements)
		for i := range cmd.Settlements {
			s := &cmd.Settlements[i]
			content += len(s.Reason) + len(s.Description) + weighProperties(s.Properties)
		}
	case *command.RenewLock:
		items = len(cmd.Tokens)
	case *command.CancelScheduled:
		items = len(cmd.Numbers)
	case *command.ReceiveDeferred:
		items = len(cmd.Numbers)
	}
	return max(items, 1), content
}

func weighProperties(properties map[string]any) (size int) {
	for name, value := range properties {
		size += len(name) + 64
		switch value := value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
	}
	return size
}

// A stored body stays in memory for the receiver that usually follows at once.
// A queue whose bodies pile up has a backlog, and lets them all go. When many
// small backlogs add up, every queue does.
const (
	queueCache     = 4 << 20
	namespaceCache = 16 << 20
)

func (a *queueActor) trimCache() {
	if a.state.journal.Cached() > queueCache {
		a.state.journal.Shed()
	}
	if a.reportCache() > namespaceCache && a.ns.shedding.CompareAndSwap(false, true) {
		a.ns.errands.Schedule(a.ns.shedAll)
	}
}

func (a *queueActor) shed() {
	if a.state != nil {
		a.state.journal.Shed()
		a.reportCache()
	}
}

// reportCache returns the namespace's total.
func (a *queueActor) reportCache() int64 {
	cached := 0
	if a.state != nil {
		cached = a.state.journal.Cached()
	}
	total := a.ns.cached.Add(int64(cached - a.cached))
	a.cached = cached
	a.hasCache.Store(cached > 0)
	return total
}

func (n *Namespace) shedAll() {
	defer n.shedding.Store(false)
	for _, e := range n.all() {
		if e.hasCache.Swap(false) {
			e.tell(shedCache{})
		}
	}
}
