// Package shipment is what passes between two entities when one forwards
// messages to the other. broker/outbox.go explains the exchange.
package shipment

import (
	"time"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// Shipment is the oldest of an entity's transfers to one target.
type Shipment struct {
	Target  string
	Parcels []Parcel
}

// Parcel is a transfer as its source stores it. Its blobs are filled in by its step.
type Parcel struct {
	Number        int64
	Body, Changes journal.Blob
	Explanation   []byte // changes that say why it is a dead letter

	Size             int
	SequenceNumber   int64
	Source           string        // the path of the queue that it leaves
	DeadLetterSource string        // empty unless it is a dead letter
	TimeToLive       time.Duration // zero for the message's own
	ScheduledAt      time.Time
	Reserved         int64
}

// Arrival is a transfer as its target takes it.
type Arrival struct {
	Number   int64
	Hops     int // this one included
	Envelope payload.Envelope
}

// Verdict is the target's answer to a shipment: it has taken the first arrivals,
// and refuses the next few. The source offers the rest again.
type Verdict struct {
	Taken   int
	Refused []journal.Cause
}

// Unpack makes the messages that the target is to store. That copies them, so it
// is done outside both actors. At a damaged one it fails, and returns those before it.
func (s *Shipment) Unpack() ([]Arrival, error) {
	arrivals := make([]Arrival, len(s.Parcels))
	for i, p := range s.Parcels {
		sections, err := payload.Content{Data: p.Body.Bytes(), Changes: payload.Merge(p.Changes.Bytes(), p.Explanation)}.Sections()
		if err != nil {
			return arrivals[:i], err
		}
		origin := payload.OriginOf(sections)
		if origin.Hops++; origin.SequenceNumber == 0 {
			origin.SequenceNumber = p.SequenceNumber
		}
		if origin.From = p.Source; p.DeadLetterSource != "" {
			origin.DeadLetterSource = p.DeadLetterSource
		}
		e, err := payload.Parse(payload.WithOrigin(sections, origin))
		if err != nil {
			return arrivals[:i], err
		}
		// What the broker has added must not make it too large for the target.
		e.Size, e.Properties = p.Size, payload.PropertySizes{}
		if e.ScheduledAt, e.Reserved = p.ScheduledAt, p.Reserved; p.TimeToLive > 0 {
			e.TimeToLive = p.TimeToLive
		}
		arrivals[i] = Arrival{Number: p.Number, Hops: int(origin.Hops), Envelope: e}
	}
	return arrivals, nil
}
