package definition

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
)

// Snapshot is all that a workflow was made from. It is stored as JSON, and what
// was once stored must always load. It may hold secrets: show only Source.
type Snapshot struct {
	Name string `json:"name"`

	// Source is workflow.json as plain, compact JSON, with its keys in their order.
	Source json.RawMessage `json:"source"`

	// Parameters has the entries of parameters.json that the workflow can read.
	Parameters json.RawMessage `json:"parameters,omitempty"`

	// Settings has the app settings that it can read, by name in lower case.
	Settings map[string]string `json:"settings,omitempty"`

	// Connections gives the connector of each connection that it uses and that
	// connections.json describes. Both are in lower case.
	Connections map[string]string `json:"connections,omitempty"`

	// Mappings has the entries of connectors.json that it uses.
	Mappings json.RawMessage `json:"mappings,omitempty"`
}

// version changes with anything but comments and spacing.
func (s Snapshot) version() string {
	text, _ := json.Marshal(s) // its raw parts were written by this package
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:10])
}
