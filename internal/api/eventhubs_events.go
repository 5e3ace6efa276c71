package api

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/wire"
)

// hubPageSize is how many stored bytes end a page of events.
const hubPageSize = 4 << 20

func (c *call) sendHubEvents(in wire.HubSending) (wire.HubSent, error) {
	h, err := c.eventHub()
	if err != nil {
		return wire.HubSent{}, err
	}
	events := make([][]byte, len(in.Events))
	for i := range events {
		if events[i], err = encodeHubEvent(&in.Events[i]); err != nil {
			return wire.HubSent{}, fmt.Errorf("event %d of %d: %w", i+1, len(events), err)
		}
	}
	batch, err := eventlog.NewBatch(in.PartitionKey, events...)
	switch {
	case err != nil, in.Partition == "":
	case in.PartitionKey != "":
		err = wire.Invalid("a key chooses the partition: give either partition or partitionKey")
	default:
		batch.Partition, err = h.Partition(in.Partition)
	}
	if err != nil {
		return wire.HubSent{}, err
	}
	reply, err := c.plumbing.Change(c.ctx, h.Handle, "send", &command.Append{Batches: []eventlog.Batch{batch}})
	if err != nil {
		return wire.HubSent{}, err
	}
	r := reply.Hub.Receipts[0]
	return wire.HubSent{Partition: strconv.Itoa(r.Partition), FirstSequenceNumber: r.First, LastSequenceNumber: r.First + int64(len(events)) - 1}, nil
}

func encodeHubEvent(e *wire.HubEvent) ([]byte, error) {
	m, err := (&wire.Message{
		Body: e.Body, BodyBase64: e.BodyBase64, Value: e.Value, Properties: e.Properties, Addressing: wire.Addressing{ContentType: e.ContentType},
	}).Parse()
	if err != nil {
		return nil, err
	}
	envelope, fault := payload.Encode(&payload.Fields{
		Body: m.Body, Value: m.Value, Properties: m.ApplicationProperties, MessageID: e.MessageID, CorrelationID: e.CorrelationID, ContentType: e.ContentType,
	})
	if fault != nil {
		return nil, wire.Invalid("%v", fault)
	}
	return envelope.Data, nil
}

// browseStart reads the parameters that say where a page starts, and gives that
// place in a partition. Unlike a reader's, it may lie past the end.
func (c *call) browseStart() func(eventlog.Extent) eventlog.Position {
	given := 0
	for _, name := range []string{"from", "offset", "since", "last"} {
		if c.query.Get(name) != "" {
			given++
		}
	}
	if given > 1 {
		c.fault = cmp.Or(c.fault, wire.Invalid("a page has one start: give from, offset, since or last"))
	}
	from, offset := c.number("from", 0, 0, math.MaxInt64), c.number("offset", 0, 0, math.MaxInt64)
	since, last := c.moment("since"), c.number("last", 0, 0, math.MaxInt64)
	return func(e eventlog.Extent) eventlog.Position {
		if c.query.Get("last") != "" {
			from = max(e.Next-last, 0)
		}
		switch lastSequence, lastOffset := e.Last(); {
		case from > lastSequence || offset > lastOffset:
			return eventlog.Position{By: eventlog.FromEnd}
		case offset > 0:
			return eventlog.Position{By: eventlog.ByOffset, Value: offset}
		case !since.IsZero():
			return eventlog.Position{By: eventlog.ByTime, Value: since.Add(time.Microsecond - 1).UnixMicro()}
		}
		return eventlog.Position{By: eventlog.BySequence, Value: from}
	}
}

func (c *call) browseHubEvents() (wire.HubEventPage, error) {
	page := wire.HubEventPage{Now: c.now(), Events: []wire.StoredHubEvent{}}
	id, start := c.required("partition"), c.browseStart()
	limit, bodyLimit := int(c.number("limit", 50, 1, 1000)), int(c.number("bodyLimit", math.MaxInt32, 0, math.MaxInt32))
	h, partitions, err := c.surveyed()
	if err != nil {
		return page, err
	}
	i, err := h.Partition(id)
	if err != nil {
		return page, err
	}
	within := partitions[i].Extent
	cursor, err := eventlog.Seek(c.plumbing.Batches(h.Handle, i), within, start(within))
	if err != nil {
		return page, err
	}
	for size := 0; len(page.Events) < limit && size < hubPageSize; {
		event, ok, err := cursor.Next(within)
		if err != nil {
			return page, err
		} else if !ok {
			break
		}
		page.Events, size = append(page.Events, showHubEvent(&event, bodyLimit)), size+len(event.Data)
	}
	page.Next, page.More = cursor.At(), cursor.At() < within.Next
	return page, nil
}

func showHubEvent(e *eventlog.Event, bodyLimit int) wire.StoredHubEvent {
	s := wire.StoredHubEvent{SequenceNumber: e.Sequence, Offset: e.Offset, EnqueuedAt: e.Enqueued.UTC(), Size: len(e.Data)}
	var m wire.Message
	content := payload.Content{Data: e.Data}
	f, err := content.Decode()
	sections, _ := content.Sections() // none with an error, which Decode has too
	switch {
	case err != nil:
		s.Undecodable, s.Truncated = err.Error(), m.ShowBytes(e.Data, bodyLimit)
	case f.Value == nil:
		s.Truncated = m.ShowBytes(f.Body, bodyLimit)
	default:
		s.Truncated = m.ShowValue(sections, bodyLimit)
	}
	s.PartitionKey = cmp.Or(string(e.Key), f.PartitionKey)
	s.HubEvent = wire.HubEvent{
		Body: m.Body, BodyBase64: m.BodyBase64, Value: m.Value, Properties: wire.PropertiesOf(sections.ApplicationProperties),
		MessageID: f.MessageID, CorrelationID: f.CorrelationID, ContentType: f.ContentType,
	}
	return s
}
