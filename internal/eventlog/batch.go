package eventlog

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/journal"
)

const (
	// MaxBatchSize bounds the events of one send, without their framing, and so one event too.
	MaxBatchSize = 1 << 20

	// AnyPartition leaves the choice to the key or, without one, to the hub.
	AnyPartition = -1

	maxKeyLength = 1024
)

// Batch is events on their way into one partition. Making one copies and checks
// them, which spares the actor that work.
type Batch struct {
	Partition int // AnyPartition unless it is set

	key          string
	record       []byte
	count        int
	size, lastAt int // of the events together, and where the last begins
}

// Size returns how much memory the batch holds.
func (b *Batch) Size() int { return len(b.record) }

// ErrUndecodable is wrapped by the error for an event that is no AMQP message.
var ErrUndecodable = fmt.Errorf("%w: undecodable", broker.ErrInvalidArgument)

// NewBatch makes a batch of encoded messages.
func NewBatch(key string, events ...[]byte) (Batch, error) {
	size := 0
	for i, event := range events {
		if err := checkEvent(i, event); err != nil {
			return Batch{}, err
		}
		size += len(event)
	}
	if err := checkBatch(key, len(events), size); err != nil {
		return Batch{}, err
	}
	return frame(key, events...), nil
}

// ParseBatch makes a batch of a body in which each data section is an encoded message.
func ParseBatch(key string, body []byte) (Batch, error) {
	b, err := measure(key, body)
	if err == nil {
		b.record = journal.BatchRecord(key, b.count, body)
	}
	return b, err
}

// Record returns what [RestoreBatch] needs to make the batch again on another node.
func (b *Batch) Record() (key string, record []byte) { return b.key, b.record }

// RestoreBatch makes a batch of another's [Batch.Record], which it checks and takes ownership of.
func RestoreBatch(key string, record []byte) (Batch, error) {
	body := record[min(len(record), len(journal.BatchRecord(key, 0, nil))):]
	b, err := measure(key, body)
	if err != nil {
		return Batch{}, err
	}
	if b.record = record; !bytes.HasPrefix(record, journal.BatchRecord(key, b.count, nil)) {
		b.record = journal.BatchRecord(key, b.count, body) // a log had already given it a place
	}
	return b, nil
}

// measure checks a body, and returns its batch without the record.
func measure(key string, body []byte) (Batch, error) {
	b := Batch{Partition: AnyPartition, key: key, size: len(body)}
	size := 0
	for rest := body; len(rest) > 0; b.count++ {
		b.lastAt = len(body) - len(rest)
		event, after, err := cutEvent(rest)
		if err != nil {
			return Batch{}, fmt.Errorf("%w: %w", ErrUndecodable, err)
		}
		if err := checkEvent(b.count, event); err != nil {
			return Batch{}, err
		}
		rest, size = after, size+len(event)
	}
	if err := checkBatch(key, b.count, size); err != nil {
		return Batch{}, err
	}
	return b, nil
}

func frame(key string, events ...[]byte) Batch {
	b := Batch{Partition: AnyPartition, key: key, count: len(events), record: journal.BatchRecord(key, len(events), nil)}
	start := len(b.record)
	for _, event := range events {
		b.lastAt = len(b.record) - start
		b.record = codec.AppendBinary(codec.AppendDescriptor(b.record, codec.SectionData), event)
	}
	b.size = len(b.record) - start
	return b
}

var errNotData = errors.New("a batch's body must be data sections, one for each event")

// cutEvent takes the first data section off a body.
func cutEvent(body []byte) (event, rest []byte, err error) {
	r := codec.NewReader(body)
	if code, name := r.Descriptor(); code != codec.SectionData && string(name) != "amqp:data:binary" {
		return nil, nil, errNotData
	}
	event = r.Bytes()
	return event, r.Rest(), r.Err()
}

// checkEvent keeps out what no reader could be sent.
func checkEvent(i int, event []byte) error {
	if len(event) == 0 {
		return fmt.Errorf("%w: event %d has no sections", ErrUndecodable, i+1)
	}
	if _, err := codec.SplitMessage(event); err != nil {
		return fmt.Errorf("%w: event %d: %w", ErrUndecodable, i+1, err)
	}
	return nil
}

func checkBatch(key string, count, size int) error {
	switch {
	case count == 0:
		return invalid("events", "there are none: send at least one")
	case size > MaxBatchSize:
		return fmt.Errorf("%w: %d bytes of events are over the limit of %d: send fewer or smaller ones", broker.ErrMessageSizeExceeded, size, MaxBatchSize)
	}
	return checkKey(key)
}

func checkKey(key string) error {
	if len(key) > maxKeyLength {
		return invalid("PartitionKey", "it has %d bytes: use at most %d", len(key), maxKeyLength)
	}
	return nil
}
