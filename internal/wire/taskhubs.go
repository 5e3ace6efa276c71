package wire

import "time"

// TaskHubSettings is all that can be set on a task hub. What is left out takes its default.
type TaskHubSettings struct {
	Retention      string   `json:"retention,omitempty"`      // How long a finished instance is kept: 30 days unless given.
	ApprovalEvents []string `json:"approvalEvents,omitempty"` // Events that only a decision can raise, besides those that start with peeklock.approval.
}

// TaskHub is a Durable Task hub with its figures.
type TaskHub struct {
	Name string `json:"name"`
	TaskHubSettings
	Instances  TaskCounts `json:"instances"`
	Workers    int        `json:"workers"`    // Open work-item streams.
	Turns      TaskWork   `json:"turns"`      // Messages for orchestrations.
	Activities TaskWork   `json:"activities"` // Calls of activities.
}

// TaskWork counts a hub's work of one kind.
type TaskWork struct {
	Queued  int `json:"queued"`  // Waiting for a worker.
	Running int `json:"running"` // With a worker.
}

// TaskHubList is all task hubs, in name order.
type TaskHubList struct {
	Hubs []TaskHub `json:"hubs"`
}

// TaskCounts counts the stored instances in each status.
type TaskCounts struct {
	Pending    int `json:"pending"`
	Running    int `json:"running"`
	Waiting    int `json:"waiting"`
	Suspended  int `json:"suspended"`
	Completed  int `json:"completed"`
	Failed     int `json:"failed"`
	Terminated int `json:"terminated"`
}

// TaskBindingSettings has each message of a queue or subscription start an orchestration.
type TaskBindingSettings struct {
	Source           string   `json:"source"`                     // Such as orders or events/Subscriptions/audit.
	Orchestration    string   `json:"orchestration"`              // The name of the orchestration to start.
	Version          string   `json:"version,omitempty"`          // The orchestration's version.
	MaxRunning       int      `json:"maxRunning,omitempty"`       // The most unfinished runs: 100 unless given.
	IDPrefix         string   `json:"idPrefix,omitempty"`         // An instance's id is this and the message's id.
	ContractVersions []string `json:"contractVersions,omitempty"` // If given, a message without an envelope of one of these versions is dead-lettered.
}

// TaskBinding is a binding with its figures.
type TaskBinding struct {
	Hub  string `json:"hub"`
	Name string `json:"name"`
	TaskBindingSettings
	Runs       TaskCounts `json:"runs"`
	Duplicates int64      `json:"duplicates"`        // Messages that started nothing, because their id was taken.
	Finished   int64      `json:"finished"`          // How often a run has finished. Purged runs count too.
	Seconds    float64    `json:"seconds"`           // The sum of their times from enqueue to finish: divide it by finished for the mean.
	Problem    string     `json:"problem,omitempty"` // Why it cannot take messages now.
}

// TaskBindingList is bindings, by hub and name.
type TaskBindingList struct {
	Bindings []TaskBinding `json:"bindings"`
}

// TaskStart starts an orchestration.
type TaskStart struct {
	Name    string    `json:"name"`
	ID      string    `json:"id,omitempty"` // A random one unless given. A finished instance with this id is replaced.
	Version string    `json:"version,omitempty"`
	Input   string    `json:"input,omitempty"` // JSON text.
	Tags    TaskTags  `json:"tags,omitempty"`
	StartAt time.Time `json:"startAt,omitzero"`
}

// TaskTags are an instance's labels.
type TaskTags map[string]string

// TaskStarted names an instance that was started.
type TaskStarted struct {
	ID string `json:"id"`
}

// TaskInstance is an orchestration's instance. A list leaves out input, output and customStatus.
type TaskInstance struct {
	ID           string       `json:"id"`
	Name         string       `json:"name"`
	Version      string       `json:"version,omitempty"`
	Status       string       `json:"status"` // pending, running, waiting (for nothing but timers and events), suspended, completed, failed or terminated.
	Created      time.Time    `json:"created"`
	Updated      time.Time    `json:"updated"`
	StartAt      time.Time    `json:"startAt,omitzero"`
	Finished     time.Time    `json:"finished,omitzero"`
	Parent       string       `json:"parent,omitempty"` // The id of the instance that called it.
	Tags         TaskTags     `json:"tags,omitempty"`
	Trigger      *TaskTrigger `json:"trigger,omitempty"`
	Input        string       `json:"input,omitempty"` // Payloads are the SDK's text, which is usually JSON.
	Output       string       `json:"output,omitempty"`
	CustomStatus string       `json:"customStatus,omitempty"`
	Failure      *TaskFailure `json:"failure,omitempty"`
}

// TaskTrigger is the message that started a run.
type TaskTrigger struct {
	Binding        string    `json:"binding"`
	Entity         string    `json:"entity"`
	MessageID      string    `json:"messageId"`
	SequenceNumber int64     `json:"sequenceNumber"`
	Enqueued       time.Time `json:"enqueued"`
}

// TaskFailure says why an instance or a step failed.
type TaskFailure struct {
	Type       string `json:"type"`
	Message    string `json:"message"`
	StackTrace string `json:"stackTrace,omitempty"`
}

// TaskInstanceList is a page of instances.
type TaskInstanceList struct {
	Instances []TaskInstance `json:"instances"`
	Next      string         `json:"next,omitempty"` // The cursor of the next page, if there is one.
}

// TaskHistory is a page of the steps of an instance's latest execution, in the order of their starts.
type TaskHistory struct {
	Steps  []TaskStep     `json:"steps"`
	Total  int            `json:"total"`  // Of the steps that match.
	Counts TaskStepCounts `json:"counts"` // Of all steps, whatever the filter.
}

// TaskStepCounts counts steps by status.
type TaskStepCounts struct {
	Running   int `json:"running"`
	Waiting   int `json:"waiting"`
	Completed int `json:"completed"`
	Failed    int `json:"failed"`
	Canceled  int `json:"canceled"`
	Retried   int `json:"retried"` // Steps with more than one attempt. Each counts under its status too.
}

// TaskStep is one bar or point of a timeline. Its status, output and failure are those of its last attempt.
type TaskStep struct {
	Index int    `json:"index"` // Its place among all steps, from 0.
	Kind  string `json:"kind"`  // activity, orchestration, timer, event, approval, sent, suspended, resumed, rewound or terminated.
	Name  string `json:"name,omitempty"`
	TaskAttempt
	Input   string        `json:"input,omitempty"`   // An event's data or an operator's reason is here too.
	FireAt  time.Time     `json:"fireAt,omitzero"`   // Of a timer.
	Retries []TaskAttempt `json:"retries,omitempty"` // The failed attempts before the last, oldest first.
	Cut     bool          `json:"cut,omitempty"`     // A payload was longer than bodyLimit.
}

// TaskAttempt is one try at a step.
type TaskAttempt struct {
	Status   string       `json:"status"` // running, waiting (a timer), completed, failed, or canceled if the instance finished first.
	Started  time.Time    `json:"started"`
	Ended    time.Time    `json:"ended,omitzero"`
	Instance string       `json:"instance,omitempty"` // The id of a sub-orchestration, or of the target of a sent event.
	Output   string       `json:"output,omitempty"`
	Failure  *TaskFailure `json:"failure,omitempty"`
}

// TaskEvent is an external event.
type TaskEvent struct {
	Name string `json:"name"`
	Data string `json:"data,omitempty"` // JSON text.
}

// TaskDecision approves or rejects.
type TaskDecision struct {
	Decision  string `json:"decision"`            // approved or rejected.
	Event     string `json:"event,omitempty"`     // peeklock.approval unless given. Another must start with that, or be one of the hub's approvalEvents.
	Operation string `json:"operation,omitempty"` // What is decided. Unless given, the operation id of the run's envelope, or else the instance's id.
	Comment   string `json:"comment,omitempty"`
}

// TaskApproval is the data of the event that a decision raises.
type TaskApproval struct {
	Approver  string    `json:"approver"` // The subject of the caller's bearer token, or the name of its key.
	Decision  string    `json:"decision"`
	Timestamp time.Time `json:"timestamp"`
	Operation string    `json:"operation"`
	Comment   string    `json:"comment,omitempty"`
}

// TaskReason is why an instance is suspended, resumed, rewound or terminated.
type TaskReason struct {
	Reason string `json:"reason,omitempty"`
}

// TaskPurged says how many instances were deleted.
type TaskPurged struct {
	Instances int `json:"instances"`
}
