package eventhubs

import (
	"regexp"
	"strconv"
	"time"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/eventlog"
)

const (
	selectorName = "apache.org:selector-filter:string"
	selectorCode = uint64(0x0000468C00000004)
)

var selector = regexp.MustCompile(`^\s*amqp\.annotation\.x-opt-(offset|sequence-number|enqueued-time)\s*(>=?)\s*'?(-?\d{1,19}|@latest)'?\s*$`)

// startOf reads where a link starts from its filters.
func startOf(filters codec.Map, lead time.Duration) (eventlog.Position, error) {
	if len(filters) == 0 {
		return eventlog.Position{}, nil
	}
	name, _ := codec.Text(filters[0].Key)
	value := filters[0].Value
	if d, ok := value.(codec.Described); ok {
		if value = d.Value; d.Descriptor == selectorCode || d.Descriptor == codec.Symbol(selectorName) {
			name = selectorName
		}
	}
	if len(filters) > 1 || name != selectorName {
		return eventlog.Position{}, errUnsupported("A filter besides one selector", "An event hub has no sessions, and sends every event from the start position on.")
	}
	text, _ := codec.Text(value)
	if raw, ok := value.([]byte); ok {
		text = string(raw)
	}
	if p, ok := parseSelector(text, lead); ok {
		return p, nil
	}
	return eventlog.Position{}, amqp.Errorf(amqp.NotAllowed,
		"The selector %.200q cannot be read. Compare amqp.annotation.x-opt-offset, x-opt-sequence-number or x-opt-enqueued-time with a number, by > or >=.", text)
}

func parseSelector(text string, lead time.Duration) (eventlog.Position, bool) {
	parts := selector.FindStringSubmatch(text)
	if parts == nil {
		return eventlog.Position{}, false
	}
	field, after := parts[1], parts[2] == ">"
	if parts[3] == "@latest" {
		return eventlog.Position{By: eventlog.FromEnd}, field == "offset"
	}
	n, err := strconv.ParseInt(parts[3], 10, 64)
	switch {
	case err != nil:
		return eventlog.Position{}, false
	case field == "offset":
		return eventlog.Position{By: eventlog.ByOffset, Value: n, After: after}, true
	case field == "sequence-number":
		return eventlog.Position{By: eventlog.BySequence, Value: n, After: after}, true
	}
	// A client knows times in whole milliseconds, so "after" is from the next one on.
	const farthest = 1 << 50 // some 35,000 years, which still fits in microseconds
	if n = min(max(n, -farthest), farthest); after {
		n++
	}
	return eventlog.Position{By: eventlog.ByTime, Value: time.UnixMilli(n).Add(lead + time.Microsecond - 1).UnixMicro()}, true
}
