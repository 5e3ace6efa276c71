package turn

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// This file is the stored format: the keys, and the JSON of records and messages.

// The keys and key prefixes of a workflow's depot.
const (
	RunsPrefix     = "run/"
	TalliesPrefix  = "tally/"
	VersionsPrefix = "version/"
	GateKey        = "gate"
	ScheduleKey    = "schedule"
)

// RunKey holds a [Run].
func RunKey(run string) string { return RunsPrefix + run }

// StatusPrefix is followed by the id of each run that has the status.
func StatusPrefix(status Status) string { return "status/" + string(status) + "/" }

// UsersPrefix is followed by the id of each run of a definition's version.
func UsersPrefix(version string) string { return "user/" + version + "/" }

// ReplyKey holds a [Reply], until the caller has it.
func ReplyKey(run string) string { return "reply/" + run }

func ticketKey(n int64) string { return fmt.Sprintf("ticket/%019d", n) }

// A run's data goes with its history, but for the work, which goes at its end.
func dataPrefix(run string) string { return "data/" + run + "/" }
func workPrefix(run string) string { return dataPrefix(run) + "work/" }

// OutputsKey holds the run's outputs, as they may be shown.
func OutputsKey(run string) string { return dataPrefix(run) + "outputs" }

// Place is one execution of an action. The zero Place is the trigger's.
type Place struct {
	Action string `json:"action,omitempty"`
	Path   []int  `json:"path,omitempty"` // the round of each loop around it, the outermost first
}

func (p Place) String() string {
	var b strings.Builder
	b.WriteString(url.PathEscape(p.Action))
	for _, round := range p.Path {
		fmt.Fprintf(&b, "/%06d", round)
	}
	return b.String()
}

// StepKey holds a [Step].
func StepKey(run string, p Place) string { return dataPrefix(run) + "step/" + p.String() }

// Side tells a step's inputs from its outputs.
type Side string

// The sides.
const (
	In  Side = "in"
	Out Side = "out"
)

// ShownKey holds a step's inputs or outputs, as they may be shown.
func ShownKey(run string, p Place, side Side) string {
	return dataPrefix(run) + string(side) + "/" + p.String()
}

// SecretKey holds them as they are, if that differs. The trigger's are kept for a resubmission.
func SecretKey(run string, p Place, side Side) string {
	if p.Action == "" {
		return dataPrefix(run) + "secret/" + string(side)
	}
	return workKey(run, string(side), p)
}

func workKey(run, kind string, p Place) string { return workPrefix(run) + kind + "/" + p.String() }

// CallKey holds a [Call].
func CallKey(run string, p Place) string { return workKey(run, "call", p) }

// OutcomeKey holds an [Outcome], until a turn has taken it in.
func OutcomeKey(run string, p Place) string { return workKey(run, "outcome", p) }

// AnswerKey holds an [Answer], until a turn has taken it in.
func AnswerKey(run string, p Place) string { return workKey(run, "answer", p) }

// GatesPrefix is followed by each HttpWebhook that has not ended, whose value is its [Place].
func GatesPrefix(run string) string { return workPrefix(run) + "gate/" }

// Status is a run's or a step's.
type Status string

// The statuses. A run is never Skipped.
const (
	Running   Status = "Running"
	Waiting   Status = "Waiting"
	Succeeded Status = "Succeeded"
	Failed    Status = "Failed"
	Skipped   Status = "Skipped"
	TimedOut  Status = "TimedOut"
	Cancelled Status = "Cancelled"
)

// Over reports whether the status is final.
func (s Status) Over() bool { return s != Running && s != Waiting }

// Run is a run's heading.
type Run struct {
	ID          string    `json:"id"`
	Version     string    `json:"version"`
	Status      Status    `json:"status"`
	Started     time.Time `json:"started"`
	Ended       time.Time `json:"ended,omitzero"`
	Error       *Error    `json:"error,omitempty"`
	TrackingID  string    `json:"trackingId,omitempty"`
	Source      *Source   `json:"source,omitempty"`
	Resubmits   string    `json:"resubmits,omitempty"` // the run whose trigger it repeats
	CancelledBy string    `json:"cancelledBy,omitempty"`

	Limited bool  `json:"limited,omitempty"` // it counts against concurrency.runs
	Ticket  int64 `json:"ticket,omitempty"`  // its place in line, until it begins
	Begun   bool  `json:"begun,omitempty"`
	Awaited bool  `json:"awaited,omitempty"` // a caller waits for its Response
	Replied bool  `json:"replied,omitempty"`
	Calls   int   `json:"calls,omitempty"` // under way
	Gates   int   `json:"gates,omitempty"` // HttpWebhooks that have not ended
	Steps   int   `json:"steps,omitempty"` // so far
}

// Source is the message that started a run.
type Source struct {
	Path      string    `json:"path"`
	MessageID string    `json:"messageId,omitempty"`
	SessionID string    `json:"sessionId,omitempty"`
	Sequence  int64     `json:"sequence,omitempty"`
	Enqueued  time.Time `json:"enqueued,omitzero"`
}

// Error is why something failed. It holds no secret.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Step is the checkpoint and the history of a [Place].
type Step struct {
	Status  Status    `json:"status"`
	Code    string    `json:"code,omitempty"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	Error   *Error    `json:"error,omitempty"`
	Inputs  Kept      `json:"inputs,omitzero"`
	Outputs Kept      `json:"outputs,omitzero"`
	Tracked expr.JSON `json:"tracked,omitzero"`

	// Spoiled marks a skipped step that comes after a failure.
	Spoiled bool `json:"spoiled,omitempty"`

	Phase    Phase     `json:"phase,omitempty"`
	Attempt  int       `json:"attempt,omitempty"` // counts requests, so that news of an old one is known
	Tries    int       `json:"tries,omitempty"`   // retries of the present request
	Due      time.Time `json:"due,omitzero"`      // when a pause ends
	Retries  []Retry   `json:"retries,omitempty"`
	Decision *Decision `json:"decision,omitempty"`

	Items        int   `json:"items,omitempty"`
	SecretItems  bool  `json:"secretItems,omitempty"`
	Rounds       int   `json:"rounds,omitempty"` // that have begun
	Active       []int `json:"active,omitempty"` // rounds under way
	Failures     int   `json:"failures,omitempty"`
	FailedRounds []int `json:"failedRounds,omitempty"` // the first few
}

// Phase is what a step that has not ended waits for.
type Phase string

// The phases.
const (
	Calling   Phase = "calling"
	Pausing   Phase = "pausing"
	Listening Phase = "listening"
)

// Kept describes a step's inputs or outputs. With no size there are none.
type Kept struct {
	Size   int  `json:"size"`
	Secret bool `json:"secret,omitempty"`
}

// Retry is an attempt that failed and was repeated.
type Retry struct {
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
	Error   Error     `json:"error"`
}

// Decision is the server's word on who answered an HttpWebhook.
type Decision struct {
	Approved bool      `json:"approved"`
	By       string    `json:"by"`
	At       time.Time `json:"at"`
	Comment  string    `json:"comment,omitempty"`
}

// Call is what an action asks of the world.
type Call struct {
	Inputs      expr.JSON `json:"inputs"`
	Poll        string    `json:"poll,omitempty"` // the Location of a 202, to be asked in place of the request
	Unsubscribe expr.JSON `json:"unsubscribe,omitzero"`

	Secret  bool     `json:"secret,omitempty"`  // so is whatever comes of it
	Secrets []string `json:"secrets,omitempty"` // an answer that repeats one is secret
}

// Outcome is what came of an attempt at a [Call].
type Outcome struct {
	Attempt  int       `json:"attempt"`
	Started  time.Time `json:"started"`
	Status   int       `json:"status,omitempty"` // of HTTP
	Outputs  expr.JSON `json:"outputs,omitzero"`
	Error    *Error    `json:"error,omitempty"`
	Passing  bool      `json:"passing,omitempty"`  // the error may not recur
	Location string    `json:"location,omitempty"` // absolute
	After    time.Time `json:"after,omitzero"`     // from Retry-After
}

// Answer is a call to an HttpWebhook's callback URL, or a decision in its place.
type Answer struct {
	Outputs  expr.JSON `json:"outputs"`
	Decision *Decision `json:"decision,omitempty"`
}

// Reply is for the caller of a Request trigger.
type Reply struct {
	Status  int       `json:"status"`
	Headers expr.JSON `json:"headers,omitzero"`
	Body    expr.JSON `json:"body,omitzero"`
}

// variable is a variable's heading. Its value is in parts, so that an append writes only what it adds.
type variable struct {
	Parts  int  `json:"parts"`
	Size   int  `json:"size"`
	Secret bool `json:"secret,omitempty"`
}

// Gate counts the runs under concurrency.runs.
type Gate struct {
	Limit   int   `json:"limit"`
	Running int   `json:"running"`
	Waiting int   `json:"waiting"`
	Served  int64 `json:"served"` // the last ticket that was called
	Issued  int64 `json:"issued"`
	Entered int64 `json:"entered"` // runs, ever
}

// Tallies has a workflow's counts by the path of the runs' source, or "". It is
// stored in parts, one for each writer, which mean something only when added up.
type Tallies map[string]*Tally

// Tally counts runs.
type Tally struct {
	Kept  map[Status]int64 `json:"kept"`  // in the history now
	Ended map[Status]int64 `json:"ended"` // ever

	// From a message's enqueueing, or else the run's start, to the run's end.
	Seconds float64   `json:"seconds"`
	Longest float64   `json:"longest"`
	Last    float64   `json:"last"`
	LastAt  time.Time `json:"lastAt,omitzero"`
}

// Schedule is where a Recurrence stands.
type Schedule struct {
	Rule    string    `json:"rule"`
	Enabled time.Time `json:"enabled"`
	Next    time.Time `json:"next,omitzero"`
}

// Start is a run that is yet to be opened.
type Start struct {
	ID         string    `json:"id"`
	Version    string    `json:"version"`
	Outputs    expr.JSON `json:"outputs"`
	Secret     bool      `json:"secret,omitempty"`
	TrackingID string    `json:"trackingId,omitempty"`
	Source     *Source   `json:"source,omitempty"`
	Resubmits  string    `json:"resubmits,omitempty"`
	Awaited    bool      `json:"awaited,omitempty"`
}

// Firing is a message in the trigger's session: runs to open, or a Recurrence's time.
type Firing struct {
	Starts []Start   `json:"starts,omitempty"`
	Tick   time.Time `json:"tick,omitzero"`
}

// Event is a message in a run's session, or an entry of its agenda.
type Event struct {
	Kind    Kind   `json:"kind"`
	Place   Place  `json:"place,omitzero"`
	Attempt int    `json:"attempt,omitempty"`
	Spoiled bool   `json:"spoiled,omitempty"`
	By      string `json:"by,omitempty"`
}

// Kind is an event's.
type Kind string

// The kinds of event. Those that are not exported come from turns alone.
const (
	Called   Kind = "called"   // there is an Outcome
	Answered Kind = "answered" // there is an Answer
	Cancel   Kind = "cancel"

	admit   Kind = "admit"
	resume  Kind = "resume" // the agenda is not empty
	begin   Kind = "begin"
	skip    Kind = "skip"
	closing Kind = "close" // a block has ended: Place is its owner, with the round if that is a loop
	due     Kind = "due"
	timeout Kind = "timeout"
	overdue Kind = "overdue" // the run has lasted too long
	expire  Kind = "expire"  // the history has
)

// Work is a message on the work lane: an attempt at a [Call], or a request whose end nobody awaits.
type Work struct {
	Run     string    `json:"run"`
	Place   Place     `json:"place"`
	Attempt int       `json:"attempt,omitempty"`
	Request expr.JSON `json:"request,omitzero"`
}
