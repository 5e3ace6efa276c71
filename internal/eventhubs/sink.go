package eventhubs

import (
	"fmt"
	"slices"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/dialect"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/payload"
)

// batchFormat marks a transfer whose data sections are each a whole event.
const batchFormat = 0x80013700

// sink is a link on which the client sends to a hub, or to one partition.
type sink struct {
	hub       *actors.Queue
	partition int
	batches   []eventlog.Batch
}

// Sink implements dialect.Guest.
func (f *Front) Sink(l *amqp.Link, path string) (dialect.Sink, error) {
	a, err := f.resolve(path)
	switch {
	case err != nil:
		return nil, err
	case a.group != "":
		return nil, amqp.Errorf(amqp.NotAllowed, "Cannot create a sender on a consumer group. %s", a.usage())
	case slices.Contains(l.Request.DesiredCapabilities, "com.microsoft:idempotent-producer"):
		return nil, errUnsupported("An idempotent producer", "Turn idempotent retries off.")
	}
	return &sink{hub: a.hub.Handle, partition: a.partition}, nil
}

func (s *sink) Entity() *actors.Queue { return s.hub }

func (s *sink) Gather(m amqp.Message) error {
	if m.Format != 0 && m.Format != batchFormat {
		return errUnsupported(fmt.Sprintf("The message format %#x", m.Format), "Send an event, or a batch.")
	}
	sections, err := codec.SplitMessage(m.Payload)
	if err != nil {
		return amqp.Errorf(amqp.DecodeError, "The transfer cannot be decoded: %v.", err)
	}
	key, err := keyOf(sections.MessageAnnotations)
	if err != nil {
		return err
	}
	var batch eventlog.Batch
	if m.Format == batchFormat {
		batch, err = eventlog.ParseBatch(key, sections.Body)
	} else {
		batch, err = eventlog.NewBatch(key, m.Payload)
	}
	if err != nil {
		return explain(err)
	}
	batch.Partition = s.partition
	s.batches = append(s.batches, batch)
	return nil
}

func (s *sink) Take() command.Command {
	cmd := &command.Append{Batches: s.batches}
	s.batches = nil
	return cmd
}

func keyOf(annotations []byte) (string, error) {
	r := codec.SectionReader(annotations)
	for entries := r.Map(); entries.More(); {
		name, value := codec.NewReader(entries.Raw()), codec.NewReader(entries.Raw())
		if codec.Symbol(name.Bytes()) != payload.PartitionKey {
			continue
		}
		key := value.Text()
		if value.Err() != nil { // its events would otherwise scatter, and lose their order
			return "", amqp.Errorf(amqp.NotAllowed, "The annotation %s must be a string.", payload.PartitionKey)
		}
		return key, nil
	}
	return "", nil
}
