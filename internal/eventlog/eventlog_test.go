package eventlog

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// The hash decides where stored keys are, so it may never change.
func TestKeysHashAsInAzure(t *testing.T) {
	for key, want := range map[string][3]int{
		"a": {18463, 2, 18}, "A": {18463, 2, 18}, "device-1": {8119, 0, 7}, "0123456789abc": {3686, 0, 3}, "é": {8655, 1, 8}, "?": {8655, 1, 8},
	} {
		if got := [3]int{slotOf(key), PartitionOf(key, 4), PartitionOf(key, 32)}; got != want {
			t.Errorf("%q has the slot, and the partitions of 4 and of 32, %v, want %v", key, got, want)
		}
	}
	if slotOf("😀") != slotOf("??") {
		t.Error("a character of two UTF-16 units does not count twice")
	}
}

func TestKeysReachEveryPartitionAndNoOther(t *testing.T) {
	for _, n := range []int{1, 3, 7, 32, 1000, maxPartitions} {
		counts := make([]int, n)
		for i := range 20 * n {
			counts[PartitionOf(fmt.Sprint("device-", i), n)]++
		}
		if i := slices.Index(counts, 0); i >= 0 {
			t.Errorf("no key went to partition %d of %d", i, n)
		}
	}
}

func section(code uint64, content []byte) []byte {
	return codec.AppendBinary(codec.AppendDescriptor(nil, code), content)
}

func TestOneBadEventRefusesItsBatch(t *testing.T) {
	event := section(codec.SectionData, []byte("body"))
	good := section(codec.SectionData, event)
	for name, bad := range map[string][]byte{
		"empty": section(codec.SectionData, nil), "no message": section(codec.SectionData, []byte("text")),
		"cut short": good[:len(good)-1], "a value": section(codec.SectionValue, event),
	} {
		if _, err := ParseBatch("", slices.Concat(good, bad)); !errors.Is(err, ErrUndecodable) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := ParseBatch("", nil); !errors.Is(err, broker.ErrInvalidArgument) {
		t.Errorf("no events: got %v", err)
	}
}

func TestTheLargestBatchCanCrossToAnotherNode(t *testing.T) {
	half := section(codec.SectionData, make([]byte, MaxBatchSize/2-8))
	b, err := NewBatch("key", half, half)
	if err != nil || len(half) != MaxBatchSize/2 {
		t.Fatal(len(half), err)
	}
	if restored, err := RestoreBatch(b.Record()); err != nil || !reflect.DeepEqual(restored, b) {
		t.Errorf("it came back changed, or not at all: %v", err)
	}
	over := slices.Concat(section(codec.SectionData, half), section(codec.SectionData, half), section(codec.SectionData, section(codec.SectionData, nil)))
	if _, err := ParseBatch("", over); !errors.Is(err, broker.ErrMessageSizeExceeded) {
		t.Errorf("a larger one: got %v", err)
	}
}

func FuzzParseBatch(f *testing.F) {
	good := section(codec.SectionData, section(codec.SectionData, []byte("body")))
	f.Add(slices.Concat(good, good))
	f.Fuzz(func(t *testing.T, body []byte) {
		b, err := ParseBatch("key", body)
		if err != nil {
			return
		}
		for i := range b.count { // as a cursor and the dialect will
			var event []byte
			if event, body, err = cutEvent(body); err != nil || checkEvent(i, event) != nil {
				t.Fatalf("event %d was taken, and cannot be read", i)
			}
		}
		if len(body) > 0 {
			t.Fatalf("%d bytes belong to no event", len(body))
		}
	})
}
