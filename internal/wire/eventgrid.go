package wire

import (
	"encoding/json"
	"time"
)

// GridTopicSettings is all that can be set on an Event Grid topic. What is left out
// takes its default on a new topic, and stays as it is on one that exists.
type GridTopicSettings struct {
	Kind        string `json:"kind,omitempty"`        // custom (the default), namespace or system.
	InputSchema string `json:"inputSchema,omitempty"` // EventGridSchema or CloudEventSchemaV1_0.
	Key         string `json:"key,omitempty"`         // Generated unless given. A system topic has none.
	SecondKey   string `json:"secondKey,omitempty"`   // The same.
}

// GridTopicList is all Event Grid topics, in name order.
type GridTopicList struct {
	Now    time.Time   `json:"now"`
	Topics []GridTopic `json:"topics"`
}

// GridKeys is what a publisher needs. Either key will do.
type GridKeys struct {
	Endpoint  string `json:"endpoint"` // As Azure's SDKs take it, on the host that was called. That of a namespace topic has no path.
	Key       string `json:"key"`
	SecondKey string `json:"secondKey"`
}

// GridPublishing is a batch of events.
type GridPublishing struct {
	Events []json.RawMessage `json:"events"` // In the topic's input schema.
}

// GridCount says how many events were published, replayed or discarded.
type GridCount struct {
	Events int `json:"events"`
}

// GridSubscriptionSettings is all that can be set on an event subscription.
type GridSubscriptionSettings struct {
	Properties json.RawMessage `json:"properties,omitempty"` // Azure's JSON. A namespace topic's subscription needs none.
}

// GridTopic is an Event Grid topic with its subscriptions. It holds no secret.
type GridTopic struct {
	Name          string             `json:"name"`
	ID            string             `json:"id"` // Its resource id, with which events are stamped.
	Kind          string             `json:"kind"`
	InputSchema   string             `json:"inputSchema"`
	Published     uint64             `json:"published"` // Events since the server started.
	Unmatched     uint64             `json:"unmatched"` // Those of them that no subscription wanted.
	Subscriptions []GridSubscription `json:"subscriptions"`
}

// GridSubscription is an event subscription with its figures. It holds no secret.
type GridSubscription struct {
	Name        string            `json:"name"`
	Properties  json.RawMessage   `json:"properties"`        // Azure's JSON.
	State       string            `json:"provisioningState"` // Succeeded, Creating, AwaitingManualAction, Failed or Expired.
	Problem     string            `json:"problem,omitempty"` // Why its webhook is not validated, or its dead letters are not written.
	Pending     int               `json:"pending"`           // Due, and not with anyone.
	InFlight    int               `json:"inFlight"`          // Being delivered, or locked by a receiver.
	Retrying    int               `json:"retrying"`          // Waiting for a later attempt.
	DeadLetters int               `json:"deadLetters"`
	Oldest      time.Time         `json:"oldest,omitzero"` // When the first pending event arrived.
	Matched     uint64            `json:"matched"`         // Events since the server started.
	Outcomes    map[string]uint64 `json:"outcomes"`        // Attempts since the server started, by outcome.
	DeadReasons map[string]uint64 `json:"deadReasons"`     // Dead letters since the server started, by reason.
}

// GridAttempt is one try at delivering an event.
type GridAttempt struct {
	At      time.Time `json:"at"`               // When it ended.
	Outcome string    `json:"outcome"`          // Azure's name for it, such as Busy.
	Status  int       `json:"status,omitempty"` // The webhook's answer, if there was one.
	Detail  string    `json:"detail,omitempty"`
}

// GridEvent is an event that a subscription holds, alive or dead.
type GridEvent struct {
	SequenceNumber int64           `json:"sequenceNumber"`
	ID             string          `json:"id"`
	Type           string          `json:"type"`
	Subject        string          `json:"subject"`
	PublishTime    time.Time       `json:"publishTime"`                // Or when it was last replayed.
	Attempts       []GridAttempt   `json:"attempts"`                   // The latest 100, those before a replay too. Only of a push.
	Deliveries     int             `json:"deliveryAttempts"`           // Since it was published or replayed.
	NextAttempt    time.Time       `json:"nextAttempt,omitzero"`       // Or when its time to live ends, if that is sooner.
	Reason         string          `json:"deadLetterReason,omitempty"` // Only of a dead letter.
	Written        bool            `json:"written,omitempty"`          // The dead-letter destination has it.
	Event          json.RawMessage `json:"event"`                      // A dead letter is as its destination gets it, with Azure's fields.
}

// GridEvents is a page of events.
type GridEvents struct {
	Events []GridEvent `json:"events"`
	Next   int64       `json:"next,omitempty"` // Where the next page starts, unless this is the last.
}

// GridChoice names dead letters.
type GridChoice struct {
	SequenceNumbers []int64 `json:"sequenceNumbers,omitempty"` // At most 1,000, dealt with all or none.
	All             bool    `json:"all,omitempty"`             // All that are there now, in parts.
}
