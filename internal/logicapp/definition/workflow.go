// Package definition reads Azure Logic Apps' workflow.json into a checked tree
// with compiled expressions. It runs nothing. What it returns is never changed,
// so any number of runs may share it.
//
// Names of actions, variables and parameters are matched without letter case.
// docs/logic-app-files.md has the format.
package definition

import (
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// Workflow is one workflow.json with the values that it needs from other files.
type Workflow struct {
	Name      string
	Version   string   // a hash of the snapshot
	Snapshot  Snapshot // from which [Restore] makes the same workflow again
	Stateless bool     // what the file says
	Disabled  bool     // by its file or its app setting: its trigger must not start

	Trigger *Trigger  // never nil
	Actions Block     // the outermost
	All     []*Action // at every depth, each after its parent and after those it runs after
	Outputs []Output

	actions    map[string]*Action // these by name in lower case
	variables  map[string]*Variable
	parameters map[string]Parameter
	settings   map[string]string
}

// Action returns an action at any depth, or nil.
func (w *Workflow) Action(name string) *Action { return w.actions[strings.ToLower(name)] }

// Variable returns a variable's declaration, or nil.
func (w *Workflow) Variable(name string) *Variable { return w.variables[strings.ToLower(name)] }

// Parameter answers parameters(name).
func (w *Workflow) Parameter(name string) (Parameter, bool) {
	p, ok := w.parameters[strings.ToLower(name)]
	return p, ok
}

// Setting answers appsetting(name).
func (w *Workflow) Setting(name string) (string, bool) {
	value, ok := w.settings[strings.ToLower(name)]
	return value, ok
}

// Parameter is a parameter's value, with its app settings filled in.
type Parameter struct {
	Value  expr.Value
	Secure bool // a SecureString or a SecureObject

	fromSettings bool
}

// Output is one of the values that a run gives at its end.
type Output struct {
	Name   string
	Value  *expr.Template
	Secure bool
}

// Step is what a trigger and an action have in common.
type Step struct {
	Name        string
	Type        Type
	Description string

	// Inputs is what the history shows as inputs once it is evaluated. It is an
	// object, but for Compose. Its own keys are spelled as Azure's schema spells
	// them, whatever their case in the file. It lacks what is compiled apart:
	// retryPolicy, a Query's where, a Select's select, a Request's schema, and
	// what names a connection or an operation. It is nil for a step without inputs.
	Inputs *expr.Template

	Call  *Call // of a step of Service Bus or Event Grid
	Retry Retry // RetryNone for the types that call nothing

	// StandIn names the entry of peeklock.json that stands in for a connector. It has
	// made the step an Http action, a Request trigger or an action with a static result.
	StandIn string

	SecureInputs, SecureOutputs bool // keep them out of the history
	Options                     Options

	written *expr.Object // its templates before they were compiled
}

// Type is a trigger's or an action's, as Azure spells it.
type Type string

// The types. Request and Recurrence are for triggers, and the connector types for both.
const (
	Request    Type = "Request"
	Recurrence Type = "Recurrence"

	ServiceProvider      Type = "ServiceProvider"
	APIConnection        Type = "ApiConnection"
	APIConnectionWebhook Type = "ApiConnectionWebhook"

	HTTP        Type = "Http"
	HTTPWebhook Type = "HttpWebhook"
	Response    Type = "Response"
	Compose     Type = "Compose"
	ParseJSON   Type = "ParseJson"
	Query       Type = "Query"
	Select      Type = "Select"
	Join        Type = "Join"
	If          Type = "If"
	Switch      Type = "Switch"
	Foreach     Type = "Foreach"
	Until       Type = "Until"
	Scope       Type = "Scope"
	Wait        Type = "Wait"
	Terminate   Type = "Terminate"

	InitializeVariable     Type = "InitializeVariable"
	SetVariable            Type = "SetVariable"
	IncrementVariable      Type = "IncrementVariable"
	DecrementVariable      Type = "DecrementVariable"
	AppendToArrayVariable  Type = "AppendToArrayVariable"
	AppendToStringVariable Type = "AppendToStringVariable"
)

// Options is operationOptions. Sequential and SingleInstance are read as a concurrency of 1.
type Options struct {
	DisableAsyncPattern                  bool // Http: a 202 is the answer
	FailWhenLimitsReached                bool // Until
	EnableSchemaValidation               bool // Request: refuse a body that does not fit Schema
	IncludeAuthorizationHeadersInOutputs bool // Request
	SuppressWorkflowHeaders              bool // send no x-ms- headers with a call, or with a response
}

// Trigger is what starts runs.
type Trigger struct {
	Step
	SplitOn    *expr.Template   // or nil. It reads the trigger's outputs, and gives an array
	Conditions []*expr.Template // all must hold for a run to start
	TrackingID *expr.Template   // correlation.clientTrackingId, or nil. It reads the run's trigger outputs
	Runs       int              // how many may run at once, or 0 for any number
	MaxWaiting int              // maximumWaitingRuns, or 0

	// Request.
	Method       string     // in upper case, or empty for any
	RelativePath string     // such as "orders/{id}", with no slash at either end
	Schema       expr.Value // or nil

	// Recurrence, with its expressions evaluated. The connectors' triggers do not poll, and have none.
	Recurrence expr.Value
}

// Block is the actions that are each other's siblings, each after those it runs after.
type Block []*Action

// Action is one step of a run.
type Action struct {
	Step
	Parent   *Action // or nil
	RunAfter []Dependency
	Timeout  time.Duration  // limit.timeout, or 0. An Until has Limit instead
	Static   *StaticResult  // if set, the action evaluates its inputs, does nothing, and ends so
	Tracked  *expr.Template // trackedProperties, or nil

	Actions Block // of Scope, Foreach and Until, and of If when it holds
	Else    Block // of If when it does not hold, and Switch's default
	Cases   []Case

	Condition  *expr.Template // If's and Until's expression, and Query's where
	Expression *expr.Template // Switch's expression, Foreach's foreach, and Select's select

	Concurrency int   // Foreach: 1 to 50
	Limit       Limit // Until

	// Variables is what an InitializeVariable declares, in the order of its inputs'
	// "variables", or else the one variable that the action changes.
	Variables []*Variable
}

// Blocks returns all of the action's own blocks.
func (a *Action) Blocks() []Block {
	blocks := []Block{a.Actions}
	for _, c := range a.Cases {
		blocks = append(blocks, c.Actions)
	}
	return append(blocks, a.Else)
}

// IsLoop reports whether its actions repeat.
func (a *Action) IsLoop() bool { return a.Type == Foreach || a.Type == Until }

// Loops returns the loops around the action, the outermost first.
func (a *Action) Loops() (loops []*Action) {
	if a.Parent == nil {
		return nil
	} else if loops = a.Parent.Loops(); a.Parent.IsLoop() {
		loops = append(loops, a.Parent)
	}
	return loops
}

// Dependency is one entry of runAfter.
type Dependency struct {
	Action   *Action // a sibling
	Statuses []Status
}

// Status is how an action ended.
type Status string

// The statuses that runAfter can name.
const (
	Succeeded Status = "Succeeded"
	Failed    Status = "Failed"
	Skipped   Status = "Skipped"
	TimedOut  Status = "TimedOut"
)

// Case is one of a Switch's.
type Case struct {
	Name    string
	Value   expr.Value // a string, a number or a boolean
	Actions Block
}

// Limit is where an Until stops. Both are always set.
type Limit struct {
	Count   int
	Timeout time.Duration
}

// Variable is a declaration.
type Variable struct {
	Name string
	Type string // boolean, integer, float, string, array or object

	declaredBy *Action
}

// StaticResult is an action's end, fixed in advance.
type StaticResult struct {
	Status                  Status
	Code                    string     // may be empty
	Outputs                 expr.Value // may be nil
	ErrorCode, ErrorMessage string
}

// RetryType is a retry policy's. The default policy is read as an exponential one.
type RetryType string

// The types of retry policy.
const (
	RetryNone        RetryType = "none"
	RetryFixed       RetryType = "fixed"
	RetryExponential RetryType = "exponential"
)

// Retry is a retry policy, with its defaults filled in.
type Retry struct {
	Type             RetryType
	Count            int // of retries, after the first attempt
	Interval         time.Duration
	Minimum, Maximum time.Duration // for RetryExponential
}
