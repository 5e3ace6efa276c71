package journal

import (
	"encoding/json"
	"time"

	"github.com/peeklock/peeklock/internal/storage"
)

// Descriptions are stored as JSON. Their types are apart from the public config
// types so that the format changes only when this file does.

// Entity describes a queue, a topic, a depot or an event hub.
type Entity struct {
	ID       EntityID `json:"id"`
	Kind     string   `json:"kind"`
	Name     string   `json:"name"`
	Settings Settings `json:"settings"`
	Profile  Profile  `json:"profile,omitzero"`
	Hub      *Hub     `json:"hub,omitempty"`
}

// The kinds of Entity.
const (
	KindQueue = "queue"
	KindTopic = "topic"
	KindDepot = "depot" // a service's hidden topic; its name starts with DepotMark
	KindHub   = "hub"   // an event hub
)

// DepotMark keeps depots' names apart from all that a user can choose.
const DepotMark = "$"

// Unending is the LockDuration of a lane whose consumers are in the server. It
// outlasts any advance of the clock.
const Unending = 250 * 365 * 24 * time.Hour

// Settings has the fields of broker.QueueConfig, of which topics and
// subscriptions each use some. Durations are stored as nanoseconds.
type Settings struct {
	LockDuration                  time.Duration `json:"lockDuration"`
	MaxDeliveryCount              int           `json:"maxDeliveryCount"`
	RequiresSession               bool          `json:"requiresSession"`
	RequiresDuplicateDetection    bool          `json:"requiresDuplicateDetection"`
	DuplicateDetectionWindow      time.Duration `json:"duplicateDetectionWindow"`
	DefaultTimeToLive             time.Duration `json:"defaultTimeToLive"`
	DeadLetterOnExpiration        bool          `json:"deadLetterOnExpiration"`
	MaxSizeInMegabytes            int           `json:"maxSizeInMegabytes"`
	MaxMessageSizeInKilobytes     int           `json:"maxMessageSizeInKilobytes"`
	SendDisabled                  bool          `json:"sendDisabled,omitempty"`
	ReceiveDisabled               bool          `json:"receiveDisabled,omitempty"`
	ForwardTo                     string        `json:"forwardTo,omitempty"`
	ForwardDeadLetteredMessagesTo string        `json:"forwardDeadLetteredMessagesTo,omitempty"`
	AutoDeleteOnIdle              time.Duration `json:"autoDeleteOnIdle,omitempty"`
	EnablePartitioning            bool          `json:"enablePartitioning,omitempty"`
}

// Profile is what management keeps with an entity, and no rule of a queue depends on.
type Profile struct {
	// Created and Updated are set by the broker. They are zero in a record that has none.
	Created int64 `json:"created,omitempty"`
	Updated int64 `json:"updated,omitempty"`

	UserMetadata string      `json:"userMetadata,omitempty"`
	Keys         []AccessKey `json:"keys,omitempty"` // never changed in place
	Hints        Hints       `json:"hints,omitzero"`
	Notes        []Note      `json:"notes,omitempty"` // never changed in place; an update keeps them

	// Detail is a service's own settings for a depot or a lane.
	Detail json.RawMessage `json:"detail,omitempty"`
}

// Note is what an operator says of the dead letters that have one reason.
type Note struct {
	Reason string `json:"reason"`
	Owner  string `json:"owner,omitempty"`
	Replay string `json:"replay,omitempty"` // "safe", "unsafe", or empty if nobody has said
	Text   string `json:"text,omitempty"`
	By     string `json:"by,omitempty"`
	At     int64  `json:"at"`
}

// AccessKey is an authorization rule of one queue or topic.
type AccessKey struct {
	Name      string `json:"name"`
	Primary   string `json:"primary"`
	Secondary string `json:"secondary,omitempty"`
	Rights    uint8  `json:"rights"` // 1 Send, 2 Listen, 4 Manage
	Created   int64  `json:"created"`
	Updated   int64  `json:"updated"`
}

// Hints are Azure's settings that change nothing that a client can observe.
// Clients expect them back as they were given. The zero value is Azure's defaults.
type Hints struct {
	NoBatchedOperations bool `json:"noBatchedOperations,omitempty"`
	NoOrdering          bool `json:"noOrdering,omitempty"`
	Express             bool `json:"express,omitempty"`

	// UnusedWindow is a duplicate detection window on an entity that detects none.
	UnusedWindow time.Duration `json:"unusedWindow,omitempty"`
}

// Subscription describes one of a topic's queues.
type Subscription struct {
	Sub                Sub      `json:"-"`
	Name               string   `json:"name"`
	Settings           Settings `json:"settings"`
	IgnoreFilterErrors bool     `json:"ignoreFilterErrors,omitempty"`
	Profile            Profile  `json:"profile,omitzero"`

	// Hub is set where this describes an event hub to those who look it up.
	Hub *Hub `json:"-"`

	// Deleted says that its messages are being removed. The record goes last.
	Deleted bool `json:"deleted,omitempty"`
}

// Usage goes with a description, but is not stored.
type Usage struct {
	LastUsed time.Time // a restart counts as a use

	Subscriptions, SQLFilters, CorrelationFilters int // of a topic
}

// Rule describes one of a subscription's rules. Typed values are kept as an
// AMQP application-properties section, since JSON would lose their types.
type Rule struct {
	Name        string       `json:"name"`
	Created     int64        `json:"created"`
	SQL         *SQL         `json:"sql,omitempty"`
	Correlation *Correlation `json:"correlation,omitempty"`
	Action      *SQL         `json:"action,omitempty"`
}

// SQL is a filter or an action.
type SQL struct {
	Expression string `json:"expression"`
	Parameters []byte `json:"parameters,omitempty"`
}

// Correlation is a correlation filter.
type Correlation struct {
	// Fields are the correlation id, message id, to, reply-to, subject, session id,
	// reply-to session id and content type.
	Fields     [8]string `json:"fields"`
	Properties []byte    `json:"properties,omitempty"`
}

// PutEntity notes an entity's new settings.
func (j *Journal) PutEntity(e Entity) {
	j.open.Describes = true
	j.add(storage.OpPut, catalogKey(e.Name), marshal(e))
}

// PutSubscription notes a new or changed subscription.
func (j *Journal) PutSubscription(s Subscription) {
	j.open.Describes = true
	j.add(storage.OpPut, j.key(kindSubscription, s.Sub, 0), marshal(s))
}

// DeleteSubscription removes what is left of a subscription that has no messages.
func (j *Journal) DeleteSubscription(sub Sub) {
	j.open.Describes = true
	j.writeCounters() // or its own would be written after it has gone
	for _, kind := range [...]byte{kindSubscription, kindLastNumber, kindRule, kindState, kindStateSize} {
		j.add(storage.OpDeleteRange, j.key(kind, sub, 0), j.key(kind, sub+1, 0))
	}
}

// PutRule notes a new rule under a key, which is its name in lower case.
func (j *Journal) PutRule(sub Sub, key string, r Rule) {
	j.add(storage.OpPut, j.nameKey(kindRule, sub, key), marshal(r))
}

// DeleteRule removes a rule.
func (j *Journal) DeleteRule(sub Sub, key string) {
	j.add(storage.OpDelete, j.nameKey(kindRule, sub, key), nil)
}

func marshal(description any) []byte {
	b, err := json.Marshal(description)
	if err != nil {
		panic(err) // these types hold only numbers, text and bytes
	}
	return b
}
