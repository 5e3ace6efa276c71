package wire

import "time"

// Workflow is a Logic App.
type Workflow struct {
	Name      string           `json:"name"`
	State     string           `json:"state"`             // enabled, disabled, or removed if its file has gone and its runs remain.
	Version   string           `json:"version,omitempty"` // A hash of the definition and its parameters.
	Stateless bool             `json:"stateless,omitempty"`
	Trigger   *WorkflowTrigger `json:"trigger,omitempty"`
	WorkflowFigures
	Returned int              `json:"returned,omitempty"` // Messages that its actions sent, and that their entity then refused.
	Actions  []WorkflowAction `json:"actions,omitempty"`  // The graph. A list leaves it out.
}

// WorkflowList is all workflows, in name order.
type WorkflowList struct {
	Workflows []Workflow `json:"workflows"`
}

// WorkflowTrigger is what starts a workflow's runs.
type WorkflowTrigger struct {
	Name        string    `json:"name"`
	Type        string    `json:"type"`
	Method      string    `json:"method,omitempty"`      // The only one that a Request trigger takes.
	CallbackURL string    `json:"callbackUrl,omitempty"` // Of a Request trigger. Whoever has it can start runs.
	Next        time.Time `json:"next,omitzero"`         // When a Recurrence fires.
	MaxRuns     int       `json:"maxRuns,omitempty"`     // How many may run at once.
	Problem     string    `json:"problem,omitempty"`     // Why it cannot start runs now.
}

// WorkflowFigures sums up some runs.
type WorkflowFigures struct {
	Runs           WorkflowCounts `json:"runs"`           // Those in the history.
	Ended          WorkflowCounts `json:"ended"`          // All that have ever finished.
	Finished       int64          `json:"finished"`       // The sum of ended.
	Seconds        float64        `json:"seconds"`        // The sum of their times from enqueue, or else from start, to finish: divide it by finished for the mean.
	LongestSeconds float64        `json:"longestSeconds"` // The longest of those times.
	LastSeconds    float64        `json:"lastSeconds"`    // The latest.
}

// WorkflowCounts counts runs by status.
type WorkflowCounts struct {
	Running   int64 `json:"running"`
	Waiting   int64 `json:"waiting"`
	Succeeded int64 `json:"succeeded"`
	Failed    int64 `json:"failed"`
	TimedOut  int64 `json:"timedOut"`
	Cancelled int64 `json:"cancelled"`
}

// WorkflowSource sums up the runs that one queue or subscription has started in one workflow.
type WorkflowSource struct {
	Source   string `json:"source"`
	Workflow string `json:"workflow"`
	WorkflowFigures
}

// WorkflowSourceList is sources, by workflow and path.
type WorkflowSourceList struct {
	Sources []WorkflowSource `json:"sources"`
}

// WorkflowFiring runs a trigger by hand.
type WorkflowFiring struct {
	Body string `json:"body,omitempty"` // JSON text, which triggerBody() gives.
}

// WorkflowStarted names the runs that were started: none if a condition did not hold, and several after a splitOn.
type WorkflowStarted struct {
	Runs []string `json:"runs"`
}

// WorkflowRun is a run. A list leaves out trigger, actions, outputs and approvals.
type WorkflowRun struct {
	Workflow    string             `json:"workflow"`
	ID          string             `json:"id"`
	Version     string             `json:"version"`
	Status      string             `json:"status"` // Running, Waiting (for a time, an answer or its turn), Succeeded, Failed, TimedOut or Cancelled.
	Started     time.Time          `json:"started"`
	Ended       time.Time          `json:"ended,omitzero"`
	Error       *WorkflowError     `json:"error,omitempty"`
	TrackingID  string             `json:"trackingId"`
	Message     *WorkflowMessage   `json:"message,omitempty"`
	Resubmits   string             `json:"resubmits,omitempty"` // The run whose trigger it repeats.
	CancelledBy string             `json:"cancelledBy,omitempty"`
	Pending     int                `json:"pending,omitempty"`   // How many HttpWebhook actions wait for an answer.
	Approvals   []WorkflowApproval `json:"approvals,omitempty"` // The first 100 of them.
	Trigger     *WorkflowAction    `json:"trigger,omitempty"`
	Actions     []WorkflowAction   `json:"actions,omitempty"` // The graph of the definition that it runs, with a step for each action that has begun.
	Outputs     *WorkflowContent   `json:"outputs,omitempty"`
}

// WorkflowRunList is a page of runs, the newest first.
type WorkflowRunList struct {
	Runs []WorkflowRun `json:"runs"`
	Next string        `json:"next,omitempty"` // The cursor of the next page, if there may be one.
}

// WorkflowMessage is the message that started a run.
type WorkflowMessage struct {
	Entity         string    `json:"entity"`
	MessageID      string    `json:"messageId"`
	SessionID      string    `json:"sessionId,omitempty"`
	SequenceNumber int64     `json:"sequenceNumber"`
	Enqueued       time.Time `json:"enqueued"`
}

// WorkflowError says why a run or an action failed.
type WorkflowError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// WorkflowAction is a node of a graph. Each comes after its parent, and after those that it runs after.
type WorkflowAction struct {
	Name        string         `json:"name"`
	Type        string         `json:"type"`
	Description string         `json:"description,omitempty"`
	Parent      string         `json:"parent,omitempty"` // The Scope, If, Switch, Foreach or Until around it.
	Branch      string         `json:"branch,omitempty"` // In an If, true or false. In a Switch, the case's name or default.
	RunAfter    []WorkflowEdge `json:"runAfter,omitempty"`
	Step        *WorkflowStep  `json:"step,omitempty"`
}

// WorkflowActionList is an action followed by those within it.
type WorkflowActionList struct {
	Actions []WorkflowAction `json:"actions"`
}

// WorkflowEdge is an entry of runAfter.
type WorkflowEdge struct {
	Action   string   `json:"action"`
	Statuses []string `json:"statuses"`
}

// WorkflowStep is one execution of an action.
type WorkflowStep struct {
	Rounds   []int                `json:"rounds,omitempty"` // Its round, from 0, in each loop around it, the outermost first.
	Status   string               `json:"status"`           // Running, Waiting, Succeeded, Failed, Skipped, TimedOut or Cancelled.
	Code     string               `json:"code,omitempty"`
	Started  time.Time            `json:"started,omitzero"`
	Ended    time.Time            `json:"ended,omitzero"`
	Due      time.Time            `json:"due,omitzero"` // When its delay ends, or it next retries or polls.
	Error    *WorkflowError       `json:"error,omitempty"`
	Inputs   *WorkflowContent     `json:"inputs,omitempty"`
	Outputs  *WorkflowContent     `json:"outputs,omitempty"`
	Tracked  string               `json:"tracked,omitempty"` // JSON text of its trackedProperties.
	Retries  []WorkflowRetry      `json:"retries,omitempty"` // The failed attempts before the last, oldest first.
	Decision *WorkflowDecided     `json:"decision,omitempty"`
	Loop     *WorkflowRepetitions `json:"loop,omitempty"`
}

// WorkflowContent is inputs or outputs.
type WorkflowContent struct {
	JSON   string `json:"json,omitempty"`   // JSON text.
	Size   int    `json:"size,omitempty"`   // Of the whole text, in bytes.
	Cut    bool   `json:"cut,omitempty"`    // It is longer than bodyLimit, or the answer is full.
	Secure bool   `json:"secure,omitempty"` // All of it is left out, or the fields that say (hidden).
}

// WorkflowRetry is an attempt that failed.
type WorkflowRetry struct {
	Started time.Time     `json:"started"`
	Ended   time.Time     `json:"ended"`
	Error   WorkflowError `json:"error"`
}

// WorkflowRepetitions is a loop's progress.
type WorkflowRepetitions struct {
	Items        int   `json:"items,omitempty"` // Of a Foreach.
	Begun        int   `json:"begun"`
	Failed       int   `json:"failed"`
	FailedRounds []int `json:"failedRounds,omitempty"` // The first 100.
	Active       []int `json:"active,omitempty"`
	Shown        int   `json:"shown"` // The round whose steps are in this answer.
}

// WorkflowApproval names an HttpWebhook that waits.
type WorkflowApproval struct {
	Action string `json:"action"`
	Rounds []int  `json:"rounds,omitempty"`
}

// WorkflowDecision approves or rejects.
type WorkflowDecision struct {
	Decision string `json:"decision"`         // approved or rejected.
	Action   string `json:"action,omitempty"` // Needed if several wait.
	Rounds   []int  `json:"rounds,omitempty"` // Needed if the action waits in several rounds of a loop.
	Comment  string `json:"comment,omitempty"`
}

// WorkflowDecided is a decision as the server has stamped it.
type WorkflowDecided struct {
	Approver  string    `json:"approver"` // The subject of the caller's bearer token, or the name of its key.
	Decision  string    `json:"decision"`
	Timestamp time.Time `json:"timestamp"`
	Comment   string    `json:"comment,omitempty"`
}
