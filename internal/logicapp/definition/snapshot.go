package definition

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// Snapshot is all that a workflow was made from. It is stored as JSON, and what
// was once stored must always load. It may hold secrets: show only Source.
// The keys of its maps are in lower case, and it has only the entries that are used.
type Snapshot struct {
	Name string `json:"name"`

	// Source is {"definition":…,"kind":…}, without the default values of secure parameters.
	Source json.RawMessage `json:"source"`

	Parameters  map[string]storedParameter `json:"parameters,omitempty"`
	Settings    map[string]string          `json:"settings,omitempty"`
	Connections map[string]connection      `json:"connections,omitempty"`
	Mappings    map[string]mapping         `json:"mappings,omitempty"`
}

type storedParameter struct {
	Value  expr.JSON `json:"value"`
	Secure bool      `json:"secure,omitempty"`
}

// connection is what connections.json or $connections says of one.
type connection struct {
	Connector string `json:"connector"`
	Topic     string `json:"topic,omitempty"`
}

// mapping is an entry of peeklock.json.
type mapping struct {
	URL     string        `json:"url,omitempty"`
	Result  *storedResult `json:"result,omitempty"`
	Request bool          `json:"request,omitempty"`
	Topic   string        `json:"topic,omitempty"`
}

// storedResult converts to a [StaticResult].
type storedResult struct {
	Status       Status    `json:"status"`
	Code         string    `json:"code,omitempty"`
	Outputs      expr.JSON `json:"outputs"`
	ErrorCode    string    `json:"errorCode,omitempty"`
	ErrorMessage string    `json:"errorMessage,omitempty"`
}

func (r *storedResult) static() *StaticResult {
	return &StaticResult{Status: r.Status, Code: r.Code, Outputs: r.Outputs.Value, ErrorCode: r.ErrorCode, ErrorMessage: r.ErrorMessage}
}

// version changes with anything but comments and spacing.
func (s Snapshot) version() string {
	text, _ := json.Marshal(s) // its raw parts were written by this package
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:10])
}

// Restore makes the workflow that a snapshot was taken of. It reads no file.
func Restore(s Snapshot) (*Workflow, error) {
	around := &surroundings{settings: s.Settings, connections: s.Connections, mappings: s.Mappings, restored: &s}
	w, err := parseWith(around, s.Name, s.Source)
	if err != nil {
		return nil, fmt.Errorf("the stored definition of %q cannot be read: %w", s.Name, err)
	}
	w.Snapshot, w.Version = s, s.version()
	return w, nil
}

// Parse reads a workflow.json that has no other files beside it.
func Parse(name string, source []byte) (*Workflow, error) {
	return parseWith(&surroundings{}, name, source)
}

func parseWith(around *surroundings, name string, source []byte) (*Workflow, error) {
	r := reader{new(jsonfile.Report)}
	var w *Workflow
	if root := r.parse(workflowFile, source); root.given() {
		w = r.workflow(name, root, around)
	}
	if err := r.Sorted(nil).Err(); err != nil {
		return nil, err
	} else if w == nil {
		return nil, fmt.Errorf("%s has no trigger: add one", workflowFile)
	}
	return w, nil
}
