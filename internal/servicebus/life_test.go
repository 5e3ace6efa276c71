package servicebus

import (
	"slices"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// JavaScript and .NET take a message's time to live from these two properties.
func TestCreationAndExpiryAreOneTimeToLiveApart(t *testing.T) {
	const year = 365 * 24 * time.Hour // more than the header's ttl can hold
	inWorld(t, func(w *world) {
		w.create("yearly", broker.QueueConfig{DefaultTimeToLive: year})
		w.clock.Advance(72 * time.Hour)
		enqueued := now().UTC()
		created := enqueued.Add(-time.Minute)
		fields := section(codec.SectionProperties, codec.List{nil, nil, nil, nil, nil, nil, nil, nil, created.Add(time.Hour), created})
		anHour := section(codec.SectionHeader, codec.List{nil, nil, uint32(3_600_000)})

		c := w.login()
		for _, test := range []struct {
			queue            string
			sent             []byte
			creation, expiry time.Time
		}{
			{"yearly", slices.Concat(anHour, fields), enqueued, enqueued.Add(time.Hour)},
			{"yearly", nil, enqueued, enqueued.Add(year)},
			{"q", fields, created, created.Add(time.Hour)}, // it never expires, so they are the sender's
		} {
			c.send(c.attach(to(test.queue)), slices.Concat(test.sent, data("a")))
			c.Credit(c.attach(from(test.queue)), 0, 1, false)
			m := c.receive("a", 0)
			w.equal(m.fields[codec.PropAbsoluteExpiryTime:codec.PropCreationTime+1], codec.List{test.expiry, test.creation})
		}
	})
}
