package consumers

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

// Store remembers which keys have had their effect. Tx is the transaction
// through which an effect makes its changes.
type Store[Tx any] interface {
	// Once runs effect unless key is marked, and commits the effect's changes and
	// the mark together. If effect fails or panics it commits neither. A call for
	// a key that is under way waits for that outcome, and runs only if it was a
	// failure. Once reports whether this call committed the effect.
	Once(ctx context.Context, key string, effect func(context.Context, Tx) error) (bool, error)
}

// KeyFunc says what makes two messages the same: a key of 1 to 512 bytes.
type KeyFunc func(*broker.ReceivedMessage) (string, error)

// ByMessageID is the [KeyFunc] that catches redeliveries, and repeated sends of one MessageID.
func ByMessageID(message *broker.ReceivedMessage) (string, error) { return message.MessageID, nil }

// ByOperationID returns the [KeyFunc] that reads the named application property,
// so that different messages asking for one operation count as one. The property
// may be a string, bytes, an integer or a uuid.
func ByOperationID(property string) KeyFunc {
	return func(message *broker.ReceivedMessage) (string, error) {
		switch id := message.ApplicationProperties[property].(type) {
		case string:
			return id, nil
		case []byte:
			return string(id), nil
		case int, int8, int16, int32, int64, uint, uint8, uint16, uint32, uint64:
			return fmt.Sprint(id), nil
		case [16]byte:
			return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), nil
		case nil:
			return "", invalid(property, "the message has no such application property: set it to the operation's id")
		default:
			return "", invalid(property, "a %T cannot be an operation id: use a string, bytes, an integer or a uuid", id)
		}
	}
}

// Idempotent returns a handler that has its effect once for each key, however
// often a message is delivered. A duplicate succeeds without running effect.
// Only what effect does through tx is exactly-once: anything else is repeated if
// the transaction does not commit.
//
// A message with no usable key is dead-lettered with the reason
// "InvalidIdempotencyKey", since all such messages would otherwise count as one.
// Idempotent panics if an argument is nil.
func Idempotent[Tx any](store Store[Tx], key KeyFunc, effect func(ctx context.Context, tx Tx, message *broker.ReceivedMessage) error) Handler {
	if store == nil || key == nil || effect == nil {
		panic("consumers.Idempotent needs a store, a key function and an effect, and one is nil")
	}
	return func(ctx context.Context, message *broker.ReceivedMessage) error {
		k, err := key(message)
		if err == nil {
			err = checkKey(k)
		}
		if err != nil {
			return Permanent("InvalidIdempotencyKey", err)
		}
		_, err = store.Once(ctx, k, func(ctx context.Context, tx Tx) error { return effect(ctx, tx, message) })
		return err
	}
}

// maxKeyBytes has room for any MessageID: 128 characters of four bytes.
const maxKeyBytes = 512

func checkKey(key string) error {
	switch {
	case key == "":
		return invalid("key", "it is empty: give each operation an id")
	case len(key) > maxKeyBytes:
		return invalid("key", "it is %d bytes, over the limit of %d: use a shorter id, or a hash", len(key), maxKeyBytes)
	}
	return nil
}

// pruneBefore returns the time of the oldest mark that a prune keeps.
func pruneBefore(clock clockx.Clock, olderThan time.Duration) (time.Time, error) {
	if olderThan <= 0 {
		return time.Time{}, invalid("olderThan", "%v would forget every mark: use the longest time after which a duplicate can come", olderThan)
	}
	return clock.Now().Add(-olderThan), nil
}

// claims lets one goroutine at a time have a key. The zero value is ready to use.
type claims struct {
	taken sync.Map // key → channel that is closed when it is given up
}

func (c *claims) claim(ctx context.Context, key string) (giveUp func(), err error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	mine := make(chan struct{})
	for ctx.Err() == nil {
		theirs, taken := c.taken.LoadOrStore(key, mine)
		if !taken {
			return func() {
				c.taken.Delete(key)
				close(mine)
			}, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}
