// Package payload is the form in which messages are stored: AMQP 1.0 sections,
// whichever door they came through. A message sent over AMQP is kept as it was
// sent, and nothing is decoded until someone asks.
package payload

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// Annotations that a sender sets.
const (
	ScheduledEnqueueTime codec.Symbol = "x-opt-scheduled-enqueue-time"
	PartitionKey         codec.Symbol = "x-opt-partition-key"
)

// Envelope is a message on its way into a queue: the bytes to store, and the
// few facts about them that the queue's rules need.
type Envelope struct {
	Data []byte // never changed again
	Size int    // as sent

	MessageID    string // empty if the sender gave none
	SessionID    string
	HasSession   bool
	PartitionKey string
	TimeToLive   time.Duration // zero if the sender gave none
	ScheduledAt  time.Time     // zero if the sender gave none

	Properties PropertySizes

	// Reserved, if not zero, is a sequence number that the queue has promised to
	// this scheduled message.
	Reserved int64
}

// PropertySizes measures application properties as encoded.
type PropertySizes struct {
	Total       int
	Largest     int
	LargestName []byte
}

// Parse checks an encoded message and takes ownership of it. A message without
// an id is stored with a random one, because receivers expect it.
func Parse(data []byte) (Envelope, error) {
	sections, err := codec.SplitMessage(data)
	if err != nil {
		return Envelope{}, err
	}
	header, properties := sections.HeaderFields(), sections.PropertyFields()
	e := Envelope{Data: data, Size: len(data)}

	ttl := codec.NewReader(header[codec.HeaderTTL])
	e.TimeToLive = timeToLive(ttl.Uint32(), &properties)
	if err := ttl.Err(); err != nil {
		return Envelope{}, fmt.Errorf("ttl: %w", err)
	}
	session := codec.NewReader(properties[codec.PropGroupID])
	e.HasSession, e.SessionID = session.More(), session.Text()
	if err := session.Err(); err != nil {
		return Envelope{}, fmt.Errorf("group-id: %w", err)
	}
	if e.ScheduledAt, err = scheduledAt(sections.MessageAnnotations); err != nil {
		return Envelope{}, fmt.Errorf("%s: %w", ScheduledEnqueueTime, err)
	}
	if err = checkKeys(sections.ApplicationProperties); err != nil {
		return Envelope{}, fmt.Errorf("application-properties: %w", err)
	}

	e.Properties = Measure(sections.ApplicationProperties)
	key := annotation(sections.MessageAnnotations, PartitionKey)
	e.PartitionKey = key.Text()
	e.MessageID = fieldText(properties[codec.PropMessageID])
	if properties[codec.PropMessageID] == nil {
		properties[codec.PropMessageID] = appendNewID(make([]byte, 0, 40))
		sections.Properties = properties.Append(make([]byte, 0, 128))
		e.Data = Join(sections)
	}
	return e, nil
}

// ParseCopy is [Parse] for bytes that stay the caller's. It copies them once.
func ParseCopy(data []byte) (Envelope, error) {
	e, err := Parse(data)
	if len(e.Data) > 0 && &e.Data[0] == &data[0] {
		e.Data = bytes.Clone(data)
	}
	e.Properties.LargestName = bytes.Clone(e.Properties.LargestName)
	return e, err
}

// timeToLive reads a header's ttl. The largest stands for any longer life, which
// .NET then gives as two times, and without those for "never".
func timeToLive(ttl uint32, properties *codec.Properties) time.Duration {
	if ttl != math.MaxUint32 {
		return time.Duration(ttl) * time.Millisecond
	}
	created, expires := codec.NewReader(properties[codec.PropCreationTime]), codec.NewReader(properties[codec.PropAbsoluteExpiryTime])
	from, to := created.Time(), expires.Time()
	if life := to.Sub(from); !from.IsZero() && life > time.Duration(ttl)*time.Millisecond && life != math.MaxInt64 {
		return life
	}
	return 0
}

// NewID returns a message id in Azure's style: 32 hexadecimal digits.
func NewID() string { return string(appendNewID(nil)[2:]) }

// appendNewID appends one as an AMQP string: two bytes, and then the digits.
func appendNewID(dst []byte) []byte {
	var id [16]byte
	var digits [32]byte
	binary.BigEndian.PutUint64(id[:], rand.Uint64())
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	hex.Encode(digits[:], id[:])
	return codec.AppendString(dst, string(digits[:]))
}

// annotation returns a reader at one annotation's value, which is null if it is absent.
func annotation(section []byte, name codec.Symbol) codec.Reader {
	for key, value := range entries(section) {
		if r := codec.NewReader(key); string(r.Bytes()) == string(name) {
			return codec.NewReader(value)
		}
	}
	return codec.NewReader(nil)
}

func scheduledAt(annotations []byte) (time.Time, error) {
	r := annotation(annotations, ScheduledEnqueueTime)
	if r.Type() == codec.TypeLong { // the Python SDK, when it sends a received message again
		return time.UnixMilli(r.Int()).UTC(), r.Err()
	}
	at := r.Time()
	return at, r.Err()
}

func checkKeys(section []byte) error {
	r := codec.SectionReader(section)
	m := r.Map()
	for ; m.More(); m.Skip() {
		m.Bytes()
	}
	return m.Err()
}

// fieldText gives a property as text. Ids may also be numbers, uuids or binary.
func fieldText(field []byte) string {
	r := codec.NewReader(field)
	switch r.Type() {
	case codec.TypeString, codec.TypeSymbol:
		return r.Text()
	case codec.TypeBinary:
		return hex.EncodeToString(r.Bytes())
	case codec.TypeUUID:
		return FormatUUID(r.UUID())
	}
	if v := r.Value(); v != nil {
		return fmt.Sprint(v)
	}
	return ""
}

// FormatUUID writes a uuid in its usual five groups.
func FormatUUID(u [16]byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}
