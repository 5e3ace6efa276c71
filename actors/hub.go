package actors

import (
	"context"
	"fmt"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
)

// Hubs returns all event hubs, in name order.
func (p Plumbing) Hubs() (all []*Queue) {
	for _, e := range p.Namespace.list(journal.KindHub) {
		all = append(all, newQueue(e.rootPort()))
	}
	return all
}

// DeleteHub removes an event hub with all its events.
func (p Plumbing) DeleteHub(ctx context.Context, name string) error {
	return p.Namespace.delete(ctx, name, journal.KindHub)
}

// Batches returns the way to a partition's events. Read no further than an extent that the hub has given.
func (p Plumbing) Batches(hub *Queue, partition int) journal.Batches {
	return journal.Batches{From: outsideReader{p.Namespace.store}, Entity: hub.port.id, Partition: journal.Sub(partition)}
}

// hub is the machine of an event hub. A reader costs it one small reply for each
// step that changes its partition, however far behind that reader is.
type hub struct {
	*state
	log     *eventlog.Log
	readers map[eventlog.ReaderID]*request
}

func (s *state) loadHub(record journal.Entity, from storage.Reader) error {
	log, err := eventlog.New(record, &s.journal, func(to journal.HubRestorer) error {
		if from == nil {
			return nil
		}
		return journal.ReplayHub(from, record.ID, to)
	})
	if err != nil {
		return err
	}
	h := &hub{s, log, map[eventlog.ReaderID]*request{}}
	s.machine = h
	s.entity.directory.publish(h.description())
	return nil
}

func (h *hub) record() journal.Entity { return h.log.Record() }

func (h *hub) description() journal.Subscription { return h.record().Description() }

func (h *hub) turn(a *queueActor, now time.Time) bool { return h.log.Tick(now) || a.runNext(now) }

func (h *hub) rest(*queueActor) (time.Time, bool) {
	h.log.Report(h.tell)
	return h.log.NextDeadline()
}

// tell gives a reader one reply for each step. Its admission stays as it was,
// since a start at the end is measured by that.
func (h *hub) tell(id eventlog.ReaderID, extent eventlog.Extent) {
	if r := h.readers[id]; r.held != nil && !r.held.Hub.Admitted {
		r.held.Hub.Extent = extent
	} else {
		h.answer(r, &command.Reply{Hub: &command.HubReply{Extent: extent}})
	}
}

func (h *hub) run(_ *queueActor, now time.Time, r *request) {
	reply := &command.Reply{Hub: new(command.HubReply)}
	var err error
	switch cmd := r.cmd.(type) {
	case *command.Append:
		reply.Hub.Receipts, err = h.log.Append(now, cmd.Batches...)
	case *command.Arrive:
		reply.Verdict = new(h.log.Arrive(now, cmd.Source, cmd.Arrivals))
	case *command.Follow:
		reply.Hub.Admitted = true
		reply.Hub.Extent, err = h.follow(now, r, cmd)
	case *command.SurveyHub:
		reply.Hub.Partitions = h.log.Figures()
	case *command.UpdateHub:
		err = h.update(now, cmd)
	case *command.Reset:
		reply.Count = h.log.Reset()
	case *command.Track:
		reply.Findings = new(command.Findings) // it sends nothing on
	default:
		err = fmt.Errorf("%w: an event hub does not take the command %T", broker.ErrNotAllowed, cmd)
	}
	if err != nil {
		reply = &command.Reply{Err: err}
	}
	h.log.Report(h.tell) // first, so that whoever is told of a reset finds the readers told
	h.answer(r, reply)
}

func (h *hub) follow(now time.Time, r *request, cmd *command.Follow) (eventlog.Extent, error) {
	h.log.Report(h.tell) // now, so that its first reply is its admission
	reader := cmd.Reader
	reader.ID = eventlog.ReaderID(r.id)
	outranked, err := h.log.Join(now, reader, cmd.Start)
	if err != nil {
		return eventlog.Extent{}, err
	}
	if len(outranked) > 0 {
		h.end(outranked, fmt.Errorf("%w: it came with the owner level %d", eventlog.ErrOutranked, *reader.OwnerLevel))
	}
	h.readers[reader.ID] = r
	h.entity.readmit(r) // or idle readers would keep the senders out
	return h.log.Extent(reader.Partition), nil
}

func (h *hub) update(now time.Time, cmd *command.UpdateHub) error {
	ended, err := h.log.Update(now, cmd.Settings, cmd.Profile)
	if err == nil {
		description := h.description()
		h.onceStored(func() { h.entity.directory.publish(description) })
		h.end(ended, fmt.Errorf("%w: it was deleted", eventlog.ErrNoGroup))
	}
	return err
}

func (h *hub) withdraw(_ *queueActor, r *request) {
	if id := eventlog.ReaderID(r.id); h.readers[id] != nil {
		h.log.Leave(r.cmd.(*command.Follow).Reader.Partition, id)
		h.end([]eventlog.ReaderID{id}, command.ErrCanceled)
	}
}

// end gives their last reply to readers that the log has let go.
func (h *hub) end(ids []eventlog.ReaderID, why error) {
	for _, id := range ids {
		h.answer(h.readers[id], &command.Reply{Err: why})
		delete(h.readers, id)
	}
}
