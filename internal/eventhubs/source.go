package eventhubs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/dialect"
	"github.com/peeklock/peeklock/internal/eventlog"
)

// window is how much of a link's output may wait for the socket, so a client that
// never reads costs little, whatever credit it gives.
const window = 256 << 10

// source is a link on which the client reads a partition. The hub's actor only
// says how far the partition reaches. The link's own goroutine reads the store
// and waits for the client, so a slow one holds up nobody.
type source struct {
	*Front
	link   *amqp.Link
	from   address
	start  eventlog.Position
	filter codec.Map
	stream command.ID
	next   atomic.Int64 // see eventlog.Reader

	cursor  *eventlog.Cursor
	encoder encoder
	count   uint64 // as amqp.Credit counts

	mu        sync.Mutex
	changed   sync.Cond
	admission *eventlog.Extent // nil until the hub has admitted it
	extent    eventlog.Extent
	ended     error
	credit    amqp.Credit
	unwritten int
}

// Source implements dialect.Guest.
func (f *Front) Source(ctx context.Context, l *amqp.Link, path, who string) (dialect.Source, error) {
	a, err := f.resolve(path)
	if err != nil {
		return nil, err
	} else if a.group == "" {
		return nil, amqp.Errorf(amqp.NotAllowed, "'%s' is an event hub, which is read by partition. %s", a.hub.Name, a.usage())
	}
	s := &source{Front: f, link: l, from: a, filter: l.Request.Source.Filter}
	s.changed.L = &s.mu
	s.encoder.withTail = slices.Contains(l.Request.DesiredCapabilities, "com.microsoft:enable-receiver-runtime-metric")
	if s.start, err = startOf(s.filter, f.lead()); err != nil {
		return nil, err
	}
	reader := eventlog.Reader{Group: a.group, Partition: a.partition, Who: who, Next: &s.next}
	if reader.OwnerLevel, err = ownerLevel(l.Request.Properties); err != nil {
		return nil, err
	}
	s.stream, err = actors.PortOf(a.hub.Handle).Submit(ctx, &command.Follow{Reader: reader, Start: s.start}, s.onReply)
	return s, err
}

func ownerLevel(properties codec.Map) (*int64, error) {
	value, _ := properties.Get("com.microsoft:epoch")
	if value == nil {
		return nil, nil
	}
	encoded, _ := codec.Append(nil, value) // it was decoded, so it encodes
	r := codec.NewReader(encoded)
	if level := r.Int(); r.Err() == nil {
		return &level, nil
	}
	return nil, amqp.Errorf(amqp.NotAllowed, "The link property com.microsoft:epoch must be a long.")
}

func (s *source) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Signal()
}

// onReply runs on the actor.
func (s *source) onReply(reply *command.Reply) {
	s.update(func() {
		if s.ended = reply.Err; reply.Err != nil {
			return
		}
		if s.extent = reply.Hub.Extent; reply.Hub.Admitted {
			s.admission = &reply.Hub.Extent
		}
	})
}

func (s *source) Credit(c amqp.Credit) { s.update(func() { s.credit = c }) }
func (s *source) Written(n int)        { s.update(func() { s.unwritten -= n }) }
func (s *source) Close()               { actors.PortOf(s.from.hub.Handle).Cancel(s.stream) }

func (s *source) Open() (amqp.Reply, error) {
	s.mu.Lock()
	for s.admission == nil && s.ended == nil {
		s.changed.Wait()
	}
	admission, err := s.admission, s.ended
	s.mu.Unlock()
	if admission == nil {
		return amqp.Reply{}, s.explain(err)
	}
	if s.cursor, err = eventlog.Seek(s.plumbing.Batches(s.from.hub.Handle, s.from.partition), *admission, s.start); err != nil {
		return amqp.Reply{}, s.storeFailed(err)
	}
	s.next.Store(s.cursor.At())
	return amqp.Reply{Filter: s.filter, MaxMessageSize: 2 * eventlog.MaxBatchSize}, nil // some clients hold what they receive to it
}

func (s *source) Run() error {
	for {
		within, credit, room, err := s.await()
		if err != nil {
			return s.explain(err)
		}
		sent, err := s.send(within, credit.Limit, room)
		if err != nil {
			return err
		}
		s.next.Store(s.cursor.At())
		drained := credit.Drain && (s.count >= credit.Limit || s.cursor.At() >= within.Next)
		if drained {
			s.link.FinishDrain(credit.Limit)
			s.count = max(s.count, credit.Limit)
		}
		s.update(func() {
			if s.unwritten += sent; drained && s.credit == credit {
				s.credit.Drain = false
			}
		})
	}
}

// await returns once there is something to send or to drain, with room for that many bytes.
func (s *source) await() (_ eventlog.Extent, _ amqp.Credit, room int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.ended == nil {
		wanted := s.count < s.credit.Limit && s.cursor.At() < s.extent.Next
		if wanted && s.unwritten <= window/2 || !wanted && s.credit.Drain {
			break
		}
		s.changed.Wait()
	}
	return s.extent, s.credit, window - s.unwritten, s.ended
}

// send returns how many bytes it has sent.
func (s *source) send(within eventlog.Extent, limit uint64, room int) (sent int, _ error) {
	s.encoder.begin(within, s.manager.Namespace().Clock().Now(), s.lead())
	for s.count < limit && sent < room {
		event, ok, err := s.cursor.Next(within)
		if err == nil && ok {
			err = s.encoder.encode(&event)
		}
		if err != nil {
			return sent, s.storeFailed(err)
		} else if !ok {
			break
		}
		if err := s.link.Send(s.encoder.delivery, s.encoder.parts[:]...); err != nil {
			return sent, err
		}
		s.count, sent = s.count+1, sent+s.encoder.size()
	}
	s.encoder.end()
	return sent, nil
}

func (s *source) explain(err error) error {
	if errors.Is(err, eventlog.ErrNoGroup) {
		return amqp.Errorf(amqp.NotFound, "The messaging entity '%s/ConsumerGroups/%.60s' could not be found. Create the consumer group, or use %s.",
			s.from.hub.Name, s.from.group, eventlog.DefaultGroup)
	}
	return explain(err)
}

func (s *source) storeFailed(cause error) error {
	s.log.Error("a partition cannot be read", "entity", s.from.hub.Name, "partition", s.from.partition, "cause", cause)
	return broker.ErrUnavailable
}
