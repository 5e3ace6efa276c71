package eventlog

import (
	"slices"
	"time"

	"github.com/peeklock/peeklock/internal/journal"
)

// Events expire a segment at a time, by one range delete. So an event may outlive
// the retention by a segment's span, and a partition needs a few hundred small
// entries in memory however long it is: 2,160 at the longest retention.
const (
	segmentsPerRetention = 256
	maxSpan              = time.Hour
)

func (l *Log) span() int64 {
	return min(l.record.Hub.Retention/segmentsPerRetention, maxSpan).Microseconds()
}

func (l *Log) expiry(s journal.Segment) int64 {
	return s.Closes + l.record.Hub.Retention.Microseconds()
}

func (l *Log) findDue() {
	l.due = never
	for i := range l.partitions {
		if segments := l.partitions[i].segments; len(segments) > 0 {
			l.due = min(l.due, l.expiry(segments[0]))
		}
	}
}

// NextDeadline returns when [Log.Tick] will next have something to do.
func (l *Log) NextDeadline() (time.Time, bool) { return time.UnixMicro(l.due), l.due != never }

// Tick deletes what has expired, and reports whether there was any.
func (l *Log) Tick(now time.Time) bool {
	if now.UnixMicro() < l.due {
		return false
	}
	l.trim(now.UnixMicro())
	return true
}

// Reset deletes every event, and returns how many. Sequence numbers and offsets go
// on from where they were: clients keep checkpoints of their own, and one that
// lay past the end would be refused.
func (l *Log) Reset() (events int) { return l.trim(never) }

func (l *Log) trim(now int64) (events int) {
	for i := range l.partitions {
		p, n := &l.partitions[i], 0
		for n < len(p.segments) && l.expiry(p.segments[n]) <= now {
			n++
		}
		if n == 0 {
			continue
		}
		from := p.segments[0].First
		p.segments = slices.Delete(p.segments, 0, n)
		to := l.Extent(i).First
		l.journal.DeleteSegments(journal.Sub(i), from, to)
		l.noteChange(i)
		events += int(to - from)
	}
	l.findDue()
	return events
}

// closeSegments ends the open segments, whose span was that of another retention.
func (l *Log) closeSegments() {
	for i := range l.partitions {
		if p := &l.partitions[i]; len(p.segments) > 0 {
			last := &p.segments[len(p.segments)-1]
			last.Closes = p.tail.LastTime
			l.journal.PutSegment(journal.Sub(i), *last)
		}
	}
	l.findDue()
}
