// Package wire is the JSON of the routes under /-/api, shared by the server and
// the command line. The OpenAPI file describes it for everyone else.
//
// An entity is named by the query parameter "path", such as "orders" or
// "events/Subscriptions/audit". Times are RFC 3339 by the broker's clock, and
// left out when there is none. Durations are written as "1m0s"; "73h", "3d" and
// ISO 8601 are read too. A refusal is a 4xx or 5xx status with a [Problem].
package wire

import "time"

// Problem is the body of every refusal.
type Problem struct {
	Error string `json:"error"`
}

// Info answers GET /info.
type Info struct {
	Version   string    `json:"version"`
	Namespace string    `json:"namespace"`
	Dev       bool      `json:"dev"`
	Durable   bool      `json:"durable"`
	Node      string    `json:"node,omitempty"` // its address in a cluster
	Now       time.Time `json:"now"`
}

// EntityList answers GET /entities?search=&kind=&topic=&sort=&skip=&limit=. Search
// is a part of the path in any case. Sort is "name", which puts a topic's
// subscriptions after it, or "active", "dead" or "oldest", the most first.
type EntityList struct {
	Now      time.Time `json:"now"`
	Total    int       `json:"total"` // that match
	Sum      Figures   `json:"sum"`   // of the queues and subscriptions that match
	Entities []Summary `json:"entities"`
}

// Summary is an entity in a list.
type Summary struct {
	Path     string `json:"path"`
	Kind     string `json:"kind"`   // queue, topic or subscription
	Status   string `json:"status"` // Active, Disabled, SendDisabled or ReceiveDisabled
	Sessions bool   `json:"requiresSession"`
	Figures

	Unavailable bool `json:"unavailable,omitempty"` // it cannot reach its store or did not answer in time, so its figures are unknown
}

// Figures are an entity's live numbers. A rate is the difference between two readings of Totals.
type Figures struct {
	Counts      Counts    `json:"counts"`
	Totals      Totals    `json:"totals"`
	SizeInBytes int64     `json:"sizeInBytes"`
	Receivers   int       `json:"receivers"`
	Oldest      time.Time `json:"oldest,omitzero"` // when the first active or locked message was enqueued
}

// Counts say how many messages stand where.
type Counts struct {
	Active       int `json:"active"`
	Locked       int `json:"locked"`
	Delayed      int `json:"delayed"`
	Deferred     int `json:"deferred"`
	Scheduled    int `json:"scheduled"`
	Dead         int `json:"dead"`
	Transferring int `json:"transferring"`
	TransferDead int `json:"transferDead"`
}

// Totals count what has happened since the server started.
type Totals struct {
	Arrived      uint64 `json:"arrived"`
	Completed    uint64 `json:"completed"`
	Retried      uint64 `json:"retried"`
	LockExpiries uint64 `json:"lockExpiries"`
	DeadLettered uint64 `json:"deadLettered"`
}

// Entity answers GET /entity?path=, POST /entities (201) and PATCH /entity?path=.
// DELETE /entity?path= answers 204.
type Entity struct {
	Summary
	Now      time.Time `json:"now"`
	Settings Settings  `json:"settings"`
	Created  time.Time `json:"created,omitzero"`
	Updated  time.Time `json:"updated,omitzero"`
}

// NewEntity is the body of POST /entities.
type NewEntity struct {
	Kind     string   `json:"kind"`
	Path     string   `json:"path"`
	Settings Settings `json:"settings"`
	Rules    []Rule   `json:"rules,omitempty"` // of a subscription; none means $Default
}

// Settings is also the body of PATCH /entity, where an absent field stays as it
// is. An answer has all that its kind has. A duration of "0s" means no limit.
type Settings struct {
	Status                        *string `json:"status,omitempty"`
	LockDuration                  *string `json:"lockDuration,omitempty"`
	MaxDeliveryCount              *int    `json:"maxDeliveryCount,omitempty"`
	RequiresSession               *bool   `json:"requiresSession,omitempty"`
	RequiresDuplicateDetection    *bool   `json:"requiresDuplicateDetection,omitempty"`
	DuplicateDetectionWindow      *string `json:"duplicateDetectionWindow,omitempty"`
	DefaultTimeToLive             *string `json:"defaultTimeToLive,omitempty"`
	DeadLetterOnExpiration        *bool   `json:"deadLetterOnExpiration,omitempty"`
	DeadLetterOnFilterError       *bool   `json:"deadLetterOnFilterError,omitempty"`
	MaxSizeInMegabytes            *int    `json:"maxSizeInMegabytes,omitempty"`
	MaxMessageSizeInKilobytes     *int    `json:"maxMessageSizeInKilobytes,omitempty"`
	ForwardTo                     *string `json:"forwardTo,omitempty"`
	ForwardDeadLetteredMessagesTo *string `json:"forwardDeadLetteredMessagesTo,omitempty"`
	AutoDeleteOnIdle              *string `json:"autoDeleteOnIdle,omitempty"`
	EnablePartitioning            *bool   `json:"enablePartitioning,omitempty"`
	UserMetadata                  *string `json:"userMetadata,omitempty"`
}

// Rule is the body of POST /rules?path= (201) and of PUT /rules?path=, which
// replaces the one of that name. DELETE /rules?path=&name= answers 204.
type Rule struct {
	Name        string       `json:"name"`
	Filter      *SQL         `json:"filter,omitempty"`
	Correlation *Correlation `json:"correlation,omitempty"`
	Action      *SQL         `json:"action,omitempty"`
}

// RuleList answers GET /rules?path=&skip=&limit=.
type RuleList struct {
	Rules []Rule `json:"rules"`
	More  bool   `json:"more"`
}

// SQL is a filter or an action.
type SQL struct {
	Expression string     `json:"expression"`
	Parameters Properties `json:"parameters,omitempty"`
}

// Correlation is a correlation filter.
type Correlation struct {
	Addressing
	Properties Properties `json:"properties,omitempty"`
}

// Trial is the body of POST /rules/try: a message, and either a rule or the path
// of a subscription whose rules to try. Nothing is sent.
type Trial struct {
	Path    string  `json:"path,omitempty"`
	Rule    *Rule   `json:"rule,omitempty"`
	Message Message `json:"message"`
}

// TrialResult answers a [Trial].
type TrialResult struct {
	Verdicts []Verdict `json:"verdicts"`
}

// Verdict says whether one rule matches, and why.
type Verdict struct {
	Rule    string     `json:"rule"`
	Matches bool       `json:"matches"`
	Error   string     `json:"error,omitempty"`
	Steps   []Step     `json:"steps"`
	Result  Properties `json:"result,omitempty"` // the properties after its action
}

// Step is one condition of a filter.
type Step struct {
	Depth     int    `json:"depth"`
	Condition string `json:"condition"`
	Outcome   string `json:"outcome"` // true, false, unknown or error
	Because   string `json:"because,omitempty"`
}
