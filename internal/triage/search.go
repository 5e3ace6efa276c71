package triage

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/filter"
	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/wire"
)

// Bounds on one call. Between its looks, the entity serves its other callers.
const (
	MaxMessages = 1000
	maxLooks    = 8
	maxFound    = 8 << 20 // bytes, after which a search takes no more
)

// Search says which messages to find.
type Search struct {
	wire.Filter
	States        insight.State
	From, Through int64 // a zero Through is the queue's last
	Limit         int
}

func (q Queue) browse(ctx context.Context, query insight.Query) (*command.Reply, error) {
	return q.plumbing.Ask(ctx, q.Queue, "browse", &command.Browse{Query: query})
}

// Browse shows messages without locking them.
func (q Queue) Browse(ctx context.Context, s Search, bodyLimit int) (wire.Page, error) {
	s.Through = math.MaxInt64
	found, err := q.search(ctx, &s)
	page := wire.Page{Now: q.Clock().Now().UTC(), Messages: make([]wire.Stored, len(found)), Next: s.From}
	for i, m := range found {
		page.Messages[i] = q.show(m, bodyLimit)
	}
	return page, err
}

// search leaves in s.From where to go on, or zero at the end, and fills in s.Through.
func (q Queue) search(ctx context.Context, s *Search) (found []item, err error) {
	p, err := newPicker(q, s.Filter)
	if err != nil {
		return nil, err
	}
	size, skim := 0, p.skims()
	for look := 0; look < maxLooks && len(found) < s.Limit && size < maxFound; look++ {
		query := insight.Query{From: s.From, States: s.States, NoBodies: skim, Limit: s.Limit - len(found)}
		if s.Filter != (wire.Filter{}) {
			query.Limit = math.MaxInt
		}
		reply, err := q.browse(ctx, query)
		if err != nil {
			return nil, err
		}
		s.From, s.Through, skim = int64(reply.Findings.Next), cmp.Or(s.Through, int64(reply.Findings.Last)), p.skims()
		for i := range reply.Deliveries {
			d := &reply.Deliveries[i]
			if !p.likesOutline(d) {
				continue
			}
			if number := int64(d.SequenceNumber); query.NoBodies || number > s.Through || len(found) == s.Limit {
				s.From, skim = number, false // whoever goes on reads this one whole
				break
			}
			if p.likesContent(d) {
				found, size = append(found, item{d, reply.Findings.Details[i]}), size+d.Size
			}
		}
		if s.From == 0 || s.From > s.Through {
			s.From = 0
			break
		}
	}
	return found, nil
}

// get returns the messages with the given numbers, which ascend.
func (q Queue) get(ctx context.Context, numbers []int64) (found []item, err error) {
	const maxSize = 128 << 20 // as of a batch that is sent
	for size := 0; len(numbers) > 0; {
		run := 1
		for run < len(numbers) && numbers[run] == numbers[0]+int64(run) {
			run++
		}
		reply, err := q.browse(ctx, insight.Query{From: numbers[0], Limit: run})
		if err != nil {
			return nil, err
		}
		for i := range max(len(reply.Deliveries), 1) {
			if len(reply.Deliveries) == 0 || int64(reply.Deliveries[i].SequenceNumber) != numbers[0] {
				return nil, fmt.Errorf("%w: %q has no message with sequence number %d", broker.ErrMessageNotFound, q.Name(), numbers[0])
			}
			found, numbers = append(found, item{&reply.Deliveries[i], reply.Findings.Details[i]}), numbers[1:]
			if size += reply.Deliveries[i].Size; size > maxSize {
				return nil, fmt.Errorf("%w: these messages have over %d bytes together: name fewer at a time", broker.ErrMessageSizeExceeded, maxSize)
			}
		}
	}
	return found, nil
}

// picker is a filter that is ready for use.
type picker struct {
	wire.Filter
	queue Queue
	where *filter.Router
}

func newPicker(q Queue, f wire.Filter) (*picker, error) {
	p := &picker{Filter: f, queue: q}
	if f.Where != "" {
		rule, err := filter.Compile(filter.Definition{SQL: &filter.SQL{Expression: f.Where}})
		if err != nil {
			return nil, wire.Invalid("where: %v", err)
		}
		p.where = filter.NewRouter([]filter.Subscription{{Rules: []*filter.Rule{rule}}})
	}
	return p, nil
}

// skims reports whether messages can be ruled out without reading their bodies.
func (p *picker) skims() bool {
	if p.Reason != nil {
		return p.queue.HoldsDeadLetters()
	}
	return !p.Since.IsZero() || !p.Before.IsZero()
}

func (p *picker) likesOutline(d *broker.Delivery) bool {
	if !p.Since.IsZero() && d.EnqueuedTime.Before(p.Since) || !p.Before.IsZero() && !d.EnqueuedTime.Before(p.Before) {
		return false
	} else if p.Reason == nil {
		return true
	}
	reason, _ := p.queue.explanation(d)
	return label(reason) == label(*p.Reason)
}

func (p *picker) likesContent(d *broker.Delivery) bool {
	if p.MessageID+p.CorrelationID+p.ContractVersion+p.Where == "" {
		return true
	}
	content := broker.ContentOf(d)
	f, err := content.Decode()
	agrees := func(want, got string) bool { return want == "" || want == got }
	if err != nil || !agrees(p.MessageID, f.MessageID) || !agrees(p.CorrelationID, f.CorrelationID) || !agrees(p.ContractVersion, contractVersion(f.Properties)) {
		return false
	} else if p.where == nil {
		return true
	}
	sections, _ := content.Sections() // Decode has split them
	sections.Body = nil
	m := filter.Message{
		Data: payload.Join(sections), Size: d.Size, SequenceNumber: int64(d.SequenceNumber), EnqueuedTime: d.EnqueuedTime, DeliveryCount: d.DeliveryCount,
	}
	if !d.ExpiresAt.IsZero() {
		m.TimeToLive = d.ExpiresAt.Sub(d.EnqueuedTime)
	}
	return len(p.where.Route(m, nil)) > 0
}
