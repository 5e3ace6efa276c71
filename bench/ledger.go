package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// A body is its number, the time at which it was due to be sent, random bytes,
// and a checksum of all that.
const (
	headerBytes   = 16
	checksumBytes = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ledger makes the bodies of one run, and checks that each of its readers (a
// queue, or every subscription) gets each of them exactly once.
type ledger struct {
	size  int
	seed  uint32 // of the checksums, so that a message of another run does not pass
	epoch time.Time
	made  atomic.Uint64

	mu        sync.Mutex
	seen      []map[uint64]uint64 // for each reader, a bitmap in words
	arrived   uint64
	last      time.Time
	timed     bool
	latencies []float64 // in microseconds, if timed
	fault     error
}

func newLedger(size, readers int) *ledger {
	l := &ledger{size: size, seed: rand.Uint32(), epoch: now()}
	for range readers {
		l.seen = append(l.seen, map[uint64]uint64{})
	}
	return l
}

func (l *ledger) newBody(due time.Time) []byte {
	number := l.made.Add(1) - 1
	body := binary.LittleEndian.AppendUint64(make([]byte, 0, l.size+8), number)
	body = binary.LittleEndian.AppendUint64(body, uint64(due.Sub(l.epoch)))
	for random := rand.NewPCG(uint64(l.seed), number); len(body) < l.size; {
		body = binary.LittleEndian.AppendUint64(body, random.Uint64())
	}
	body = body[:l.size-checksumBytes]
	return binary.LittleEndian.AppendUint32(body, crc32.Update(l.seed, castagnoli, body))
}

// arrive records a message that was received at the given time, and has been settled.
func (l *ledger) arrive(reader int, body []byte, received time.Time) {
	end := l.size - checksumBytes
	whole := len(body) == l.size && crc32.Update(l.seed, castagnoli, body[:end]) == binary.LittleEndian.Uint32(body[end:])

	l.mu.Lock()
	defer l.mu.Unlock()
	if !whole {
		l.fault = errors.New("a message arrived that was not sent: it is corrupted, or left from another run")
		return
	}
	number := binary.LittleEndian.Uint64(body)
	word, bit := number/64, uint64(1)<<(number%64)
	if l.seen[reader][word]&bit != 0 {
		l.fault = fmt.Errorf("message %d arrived twice", number)
		return
	}
	l.seen[reader][word] |= bit
	l.arrived++
	l.last = now()
	if l.timed {
		due := l.epoch.Add(time.Duration(binary.LittleEndian.Uint64(body[8:])))
		l.latencies = append(l.latencies, micros(received.Sub(due)))
	}
}

func (l *ledger) status() (missing uint64, last time.Time, fault error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.made.Load()*uint64(len(l.seen)) - l.arrived, l.last, l.fault
}

// await returns when the last message was settled, once all that were made have
// been. Those still missing when none has come for the given time are lost.
func (l *ledger) await(ctx context.Context, patience time.Duration) (time.Time, error) {
	for start := now(); ; {
		missing, last, err := l.status()
		if missing == 0 || err != nil {
			return last, err
		}
		if min(since(start), since(last)) >= patience {
			return last, fmt.Errorf("%d messages were lost", missing)
		}
		if err := sleep(ctx, 10*time.Millisecond); err != nil {
			return last, err
		}
	}
}
