package marshal

import (
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/journal"
)

// specialCoder has the types that are more than their exported fields.
func specialCoder(t reflect.Type) (coder, bool) {
	switch t {
	case reflect.TypeFor[time.Time]():
		return coder{protowire.BytesType, writeTime, readTime}, true
	case reflect.TypeFor[map[string]any]():
		return coder{protowire.BytesType, writeProperties, readProperties}, true
	case reflect.TypeFor[error]():
		return standIn(failureOf, (*failure).restore), true
	case reflect.TypeFor[broker.Delivery]():
		return standIn(deliveryOf, (*delivery).restore), true
	case reflect.TypeFor[eventlog.Batch]():
		return standIn(batchOf, (*batch).restore), true
	case reflect.TypeFor[journal.Blob]():
		return standIn(blobOf, (*blob).restore), true
	case reflect.TypeFor[atomic.Int64](): // its value now: the two ends no longer share it
		return standIn((*atomic.Int64).Load, func(n *int64, to *atomic.Int64) error { to.Store(*n); return nil }), true
	}
	return coder{}, false
}

// standIn lets a T cross as an S.
func standIn[T, S any](of func(*T) S, restore func(*S, *T) error) coder {
	c := coderOf(reflect.TypeFor[S]())
	spare := sync.Pool{New: func() any { return new(S) }} // reflection would put each on the heap
	release := func(s *S) {
		*s = *new(S)
		spare.Put(s)
	}
	return coder{
		c.wire,
		func(dst []byte, v reflect.Value) ([]byte, error) {
			s := spare.Get().(*S)
			defer release(s)
			*s = of(v.Addr().Interface().(*T))
			return c.write(dst, reflect.ValueOf(s).Elem())
		},
		func(b []byte, v reflect.Value, r *room) ([]byte, error) {
			s := spare.Get().(*S)
			defer release(s)
			rest, err := c.read(b, reflect.ValueOf(s).Elem(), r)
			if err != nil {
				return nil, err
			}
			return rest, restore(s, v.Addr().Interface().(*T))
		},
	}
}

type delivery struct {
	Info    broker.DeliveryInfo
	Luggage journal.Luggage
}

func deliveryOf(d *broker.Delivery) delivery { return delivery{d.DeliveryInfo, broker.LuggageOf(d)} }

func (d *delivery) restore(to *broker.Delivery) error {
	*to = broker.DeliveryOf(d.Info, d.Luggage)
	return nil
}

type batch struct {
	Partition int
	Key       string
	Record    []byte
}

func batchOf(b *eventlog.Batch) batch {
	key, record := b.Record()
	return batch{b.Partition, key, record}
}

func (b *batch) restore(to *eventlog.Batch) (err error) {
	*to, err = eventlog.RestoreBatch(b.Key, b.Record)
	to.Partition = b.Partition
	return err
}

// blob is a struct so that nil stays apart from empty.
type blob struct{ Data []byte }

func blobOf(b *journal.Blob) blob { return blob{b.Bytes()} }

func (b *blob) restore(to *journal.Blob) error {
	*to = journal.BlobOf(b.Data)
	return nil
}

func writeTime(dst []byte, v reflect.Value) ([]byte, error) {
	return appendTime(dst, *v.Addr().Interface().(*time.Time)), nil
}

func readTime(b []byte, v reflect.Value, _ *room) (rest []byte, err error) {
	*v.Addr().Interface().(*time.Time), rest, err = cutTime(b)
	return rest, err
}

// appendTime keeps the instant, in any year and to the nanosecond. It arrives in UTC.
func appendTime(dst []byte, t time.Time) []byte {
	seconds, nanos := protowire.EncodeZigZag(t.Unix()), uint64(t.Nanosecond())
	dst = append(dst, byte(protowire.SizeVarint(seconds)+protowire.SizeVarint(nanos)))
	return protowire.AppendVarint(protowire.AppendVarint(dst, seconds), nanos)
}

func cutTime(b []byte) (t time.Time, rest []byte, err error) {
	if b, rest, err = cutBytes(b); err != nil {
		return t, nil, err
	}
	seconds, b, _ := cutVarint(b) // if it fails, so does the next
	nanos, b, err := cutVarint(b)
	if err != nil || len(b) > 0 || nanos >= uint64(time.Second) {
		return t, nil, errMalformed
	}
	return time.Unix(protowire.DecodeZigZag(seconds), int64(nanos)).UTC(), rest, nil
}
