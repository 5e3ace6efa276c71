package taskhub

import (
	"fmt"
	"math"
	"time"
)

// Everything in this file is a stored format. docs/durable-task.md has a table of the keys.

// hubDetail is the detail of a hub's depot.
type hubDetail struct {
	Retention      time.Duration `json:"retention,omitempty"`
	ApprovalEvents []string      `json:"approvalEvents,omitempty"`
}

// laneDetail says what a lane is for.
type laneDetail struct {
	Kind    string         `json:"kind"`
	Name    string         `json:"name,omitempty"`
	Version string         `json:"version,omitempty"`
	Binding *bindingDetail `json:"binding,omitempty"` // nil once the binding is deleted
}

// The kinds of lane. A message on the first two has the instance's id as its
// Subject, its session, and as its CorrelationID the execution that it is for.
const (
	turnLane     = "orchestration" // a HistoryEvent, or no body to ask for a turn
	activityLane = "activity"      // an ActivityRequest
	intakeLane   = "binding"       // an input, with an arrival in the property of that name
	sweepLane    = "sweep"         // the hub's one timer for retention
)

type bindingDetail struct {
	Source           string   `json:"source"`
	Orchestration    string   `json:"orchestration"`
	Version          string   `json:"version,omitempty"`
	MaxRunning       int      `json:"maxRunning"`
	IDPrefix         string   `json:"idPrefix,omitempty"`
	ContractVersions []string `json:"contractVersions,omitempty"`
}

const arrivalProperty = "arrival"

// arrival is a run that has left its queue and is not an instance yet.
type arrival struct {
	ID          string  `json:"id"`
	Name        string  `json:"name"`
	Version     string  `json:"version,omitempty"`
	TraceParent string  `json:"traceParent,omitempty"`
	Trigger     trigger `json:"trigger"`
}

type trigger struct {
	Binding        string    `json:"binding"`
	Entity         string    `json:"entity"`
	MessageID      string    `json:"messageId"`
	SequenceNumber int64     `json:"sequenceNumber"`
	Enqueued       time.Time `json:"enqueued"`
	Operation      string    `json:"operation,omitempty"`
}

// address is where an execution's messages go.
type address struct {
	ID        string `json:"id"`
	Lane      string `json:"lane"`
	Session   string `json:"session"`   // new whenever the id is used again
	Execution string `json:"execution"` // new with each continue-as-new too
}

// caller is the step of a parent that waits for a sub-orchestration.
type caller struct {
	address
	Task int32 `json:"task"`
}

// instance has no payloads, so that writing it at each turn is cheap.
type instance struct {
	address
	Name    string            `json:"name"`
	Version string            `json:"version,omitempty"`
	Tags    map[string]string `json:"tags,omitempty"`
	Parent  *caller           `json:"parent,omitempty"`
	Trigger *trigger          `json:"trigger,omitempty"`
	Span    []byte            `json:"span,omitempty"`

	Created  time.Time `json:"created"`
	Updated  time.Time `json:"updated"`
	StartAt  time.Time `json:"startAt,omitzero"`
	Finished time.Time `json:"finished,omitzero"`

	Pending   bool  `json:"pending,omitempty"` // it has never had a turn
	Begun     bool  `json:"begun,omitempty"`   // this execution's start is in its history
	Suspended bool  `json:"suspended,omitempty"`
	End       State `json:"end,omitempty"`
	Open      int   `json:"open,omitempty"` // activities and children without a result

	History series `json:"history,omitzero"`
	Bytes   int    `json:"bytes,omitempty"`  // of the history
	Held    series `json:"held,omitzero"`    // events that came while it could have no turn
	Stalled series `json:"stalled,omitzero"` // activities that had not run when it failed
	Undone  series `json:"undone,omitzero"`  // failures that rewinds have taken out of the history

	HasStatus   bool `json:"hasStatus,omitempty"`
	HasChildren bool `json:"hasChildren,omitempty"`
}

// series is the numbers of an instance's records of one kind.
type series struct {
	From int `json:"from,omitempty"`
	To   int `json:"to,omitempty"` // the next to be used
}

// State is where an instance stands.
type State string

// The states. To the SDKs, an instance that waits is running.
const (
	Pending    State = "pending"
	Running    State = "running"
	Waiting    State = "waiting"
	Suspended  State = "suspended"
	Completed  State = "completed"
	Failed     State = "failed"
	Terminated State = "terminated"
)

// tally is a share of the figures of one binding, or of the instances that have
// none. There are many shares so that updates seldom conflict. Only their sum means anything.
type tally struct {
	States     map[State]int `json:"states,omitempty"`
	Taken      int64         `json:"taken,omitempty"`
	Duplicates int64         `json:"duplicates,omitempty"`
	Finished   int64         `json:"finished,omitempty"`
	Seconds    float64       `json:"seconds,omitempty"`
}

// The keys' prefixes. No name holds the separator.
const (
	separator = "\x00"

	instanceKey = "instance/"
	startKey    = "start/"
	endKey      = "end/"
	statusKey   = "status/"
	historyKey  = "history/"
	heldKey     = "held/"
	stalledKey  = "stalled/"
	undoneKey   = "undone/" // a HistoryChunk: the call's id and time, its failure, and the rewind's time
	childKey    = "child/"
	createdKey  = "created/"
	finishedKey = "finished/"
	boundKey    = "bound/"
	tallyKey    = "tally/"
	pulseKey    = "pulse/"
	sweepKey    = "sweep"
)

func under(prefix, name string) string { return prefix + name + separator }

func numbered(prefix, name string, n int) string {
	return fmt.Sprintf("%s%010d", under(prefix, name), n)
}

func boundPrefix(binding string, state State) string {
	return under(under(boundKey, binding), string(state))
}

// indexKeys returns the keys whose value is the instance's id. Those that sort by creation put the newest first.
func (in *instance) indexKeys() []string {
	if in == nil {
		return nil
	}
	newest := fmt.Sprintf("%019d%s", math.MaxInt64-in.Created.UnixMicro(), in.ID)
	keys := []string{createdKey + newest}
	if in.Trigger != nil {
		keys = append(keys, boundPrefix(in.Trigger.Binding, in.state())+newest)
	}
	if in.End != "" {
		keys = append(keys, fmt.Sprintf("%s%019d%s", finishedKey, in.Finished.UnixMicro(), in.ID))
	}
	if in.Parent != nil {
		keys = append(keys, under(childKey, in.Parent.Session)+in.ID)
	}
	return keys
}
