package backlog

import (
	"encoding/binary"
	"flag"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

var messages = flag.Int("messages", 1_000_000, "how deep the backlog is")

const (
	bodySize     = 1 << 10
	batchSize    = 200
	shallowDepth = 2000 // what a shallow queue holds at most
)

// shape is a kind of backlog.
type shape struct {
	name                string
	scheduled, sessions bool
}

func forEachShape(b *testing.B, run func(*testing.B, shape)) {
	for _, s := range []shape{{name: "active"}, {name: "scheduled", scheduled: true}, {name: "sessions", sessions: true}} {
		b.Run(s.name, func(b *testing.B) {
			for range b.N {
				run(b, s)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (s shape) config() broker.QueueConfig {
	// A time to live gives every message a deadline, which is the costlier case.
	return broker.QueueConfig{RequiresSession: s.sessions, MaxSizeInMegabytes: 80 << 10, DefaultTimeToLive: 14 * 24 * time.Hour}
}

// dueIn is when a scheduled backlog comes due, all of it at once.
const dueIn = 24 * time.Hour

var (
	system = clockx.Real()
	due    = system.Now().Add(dueIn)
	noise  = rand.NewChaCha8([32]byte{})
)

// message returns the nth message, with a body that does not compress and that starts with n.
func (s shape) message(n int) broker.Message {
	m := broker.Message{Body: make([]byte, bodySize), MessageID: strconv.Itoa(n)}
	must(noise.Read(m.Body))
	binary.BigEndian.PutUint64(m.Body, uint64(n))
	if s.scheduled {
		m.ScheduledEnqueueTime = due
	}
	if s.sessions {
		m.SessionID = broker.SessionID("session-" + strconv.Itoa(n%100_000))
	}
	return m
}

// roll checks that each of a run of messages arrives once.
type roll struct {
	b       *testing.B
	first   int
	seen    []bool
	missing int
}

func newRoll(b *testing.B, first, count int) *roll {
	return &roll{b, first, make([]bool, count), count}
}

func (r *roll) tick(body []byte) {
	n := int(binary.BigEndian.Uint64(body)) - r.first
	if len(body) != bodySize || n < 0 || n >= len(r.seen) || r.seen[n] {
		r.b.Fatalf("message %d is unknown, or came twice", n+r.first)
	}
	r.seen[n] = true
	r.missing--
}

func timed(f func()) float64 {
	start := system.Now()
	f()
	return system.Now().Sub(start).Seconds()
}

func folderMiB(dir string) float64 {
	var size int64
	check(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil { // a file may go while we look
			size += info.Size()
		}
		return nil
	}))
	return float64(size) / (1 << 20)
}

// reportSpaceReturned watches the folder until it is small, or for two minutes.
func reportSpaceReturned(b *testing.B, dir string) {
	waited := timed(func() {
		for i := 0; i < 240 && folderMiB(dir) > 8; i++ {
			check(clockx.SleepUntil(b.Context(), system, system.Now().Add(time.Second/2)))
		}
	})
	b.ReportMetric(folderMiB(dir), "drained-disk-MiB")
	b.ReportMetric(waited, "reclaim-s")
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
