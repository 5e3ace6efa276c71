package wire

import (
	"encoding/json"
	"time"
)

// An event hub is named by the query parameter "hub". Partition ids are strings,
// as in the SDKs: "0" and up.

// EventHubList answers GET /eventhubs?search=&skip=&limit=, in name order.
type EventHubList struct {
	Now   time.Time  `json:"now"`
	Total int        `json:"total"` // that match
	Hubs  []EventHub `json:"hubs"`
}

// EventHub answers GET /eventhub?hub=, POST /eventhubs (201) and PATCH /eventhub?hub=.
// DELETE /eventhub?hub= answers 204.
type EventHub struct {
	Name           string    `json:"name"`
	PartitionCount int       `json:"partitionCount"`
	Retention      string    `json:"retention"`
	ConsumerGroups []string  `json:"consumerGroups"` // $Default comes first
	Events         int64     `json:"events"`         // that it holds
	SizeInBytes    int64     `json:"sizeInBytes"`
	Appended       int64     `json:"appended"` // the events that it has ever stored; a rate is the difference between two readings
	Readers        int       `json:"readers"`
	LastEnqueuedAt time.Time `json:"lastEnqueuedAt,omitzero"`
	Created        time.Time `json:"created,omitzero"`
	Updated        time.Time `json:"updated,omitzero"`

	Unavailable bool `json:"unavailable,omitempty"` // it cannot reach its store or did not answer in time, so its figures are unknown
}

// NewEventHub is the body of POST /eventhubs.
type NewEventHub struct {
	Name string `json:"name"`
	EventHubSettings
}

// EventHubSettings is also the body of PATCH /eventhub?hub=, where an absent field stays as it is.
type EventHubSettings struct {
	PartitionCount *int     `json:"partitionCount,omitempty"` // 1 to 1,024, and 4 unless given; it is fixed at creation
	Retention      *string  `json:"retention,omitempty"`      // 1s to 90d, and 1d unless given
	ConsumerGroups []string `json:"consumerGroups,omitzero"`  // all of them; $Default is there even if it is left out
}

// NewConsumerGroup is the body of POST /eventhub/groups?hub=, which answers 201 with
// a [ConsumerGroup]. DELETE /eventhub/groups?hub=&group= answers 204.
type NewConsumerGroup struct {
	Name string `json:"name"`
}

// ConsumerGroupList answers GET /eventhub/groups?hub=.
type ConsumerGroupList struct {
	Groups []ConsumerGroup `json:"groups"`
}

// ConsumerGroup is one consumer group. It holds no position: clients keep their own checkpoints.
type ConsumerGroup struct {
	Name    string `json:"name"`
	Readers int    `json:"readers"`
	Behind  int64  `json:"behind"` // the sum, over the partitions that it is reading, of its slowest reader's
}

// PartitionList answers GET /eventhub/partitions?hub=.
type PartitionList struct {
	Now        time.Time   `json:"now"`
	Partitions []Partition `json:"partitions"`
}

// Partition is one partition of an event hub.
type Partition struct {
	ID                  string            `json:"id"`
	Events              int64             `json:"events"` // that it holds
	SizeInBytes         int64             `json:"sizeInBytes"`
	FirstSequenceNumber int64             `json:"firstSequenceNumber"` // of the oldest event or, if it holds none, of the next
	LastSequenceNumber  int64             `json:"lastSequenceNumber"`  // -1 if there has been none
	LastOffset          int64             `json:"lastOffset"`          // -1 if there has been none
	LastEnqueuedAt      time.Time         `json:"lastEnqueuedAt,omitzero"`
	Readers             []PartitionReader `json:"readers"` // oldest first
}

// PartitionReader is a client that is attached to a partition.
type PartitionReader struct {
	Group      string    `json:"group"`
	Who        string    `json:"who"`
	OwnerLevel *int64    `json:"ownerLevel,omitempty"`
	Since      time.Time `json:"since"`
	Behind     int64     `json:"behind"` // the events that it has yet to be sent, which says nothing of its checkpoint
}

// HubEvent is what a producer sends. It has one of the three bodies at most. An
// answer has Body if the bytes are UTF-8, and otherwise BodyBase64.
type HubEvent struct {
	Body          *string         `json:"body,omitempty"`
	BodyBase64    []byte          `json:"bodyBase64,omitempty"`
	Value         json.RawMessage `json:"value,omitempty"` // an AMQP value, written as a property is
	MessageID     string          `json:"messageId,omitempty"`
	CorrelationID string          `json:"correlationId,omitempty"`
	ContentType   string          `json:"contentType,omitempty"`
	Properties    Properties      `json:"properties,omitempty"`
}

// HubSending is the body of POST /eventhub/events?hub=, which stores all the events
// in one partition, or none. With neither Partition nor PartitionKey, the partitions take turns.
type HubSending struct {
	Partition    string     `json:"partition,omitempty"`
	PartitionKey string     `json:"partitionKey,omitempty"`
	Events       []HubEvent `json:"events"` // up to 1 MiB together
}

// HubSent answers a [HubSending], with 201.
type HubSent struct {
	Partition           string `json:"partition"`
	FirstSequenceNumber int64  `json:"firstSequenceNumber"`
	LastSequenceNumber  int64  `json:"lastSequenceNumber"`
}

// StoredHubEvent is an event in a partition.
type StoredHubEvent struct {
	HubEvent
	Truncated      bool      `json:"truncated,omitempty"`   // the body is cut to bodyLimit
	Undecodable    string    `json:"undecodable,omitempty"` // why it has no fields; the body is then the stored bytes
	SequenceNumber int64     `json:"sequenceNumber"`
	Offset         int64     `json:"offset"`
	EnqueuedAt     time.Time `json:"enqueuedAt"`
	PartitionKey   string    `json:"partitionKey,omitempty"`
	Size           int       `json:"size"`
}

// HubEventPage answers GET /eventhub/events?hub=&partition=&limit=&bodyLimit=, which
// starts at the oldest event, or where one of from, offset, since and last says.
// It joins no consumer group, and so puts no reader out.
type HubEventPage struct {
	Now    time.Time        `json:"now"`
	Events []StoredHubEvent `json:"events"`
	Next   int64            `json:"next"` // the next page's from, also at the end, for following a partition
	More   bool             `json:"more"` // the partition holds events from Next on
}
