package wire

import "time"

// The test controls need --dev, but for GET /clock. POST /reset answers [Deleted].

// Advance is the body of POST /clock/advance.
type Advance struct {
	By string `json:"by"`
}

// Clock answers GET /clock, and POST /clock/advance, /clock/freeze and /clock/resume.
type Clock struct {
	Now    time.Time `json:"now"`
	Offset string    `json:"offset"` // from the system's clock
	Frozen bool      `json:"frozen"`
}

// Fault is the body and the answer of POST /faults. DELETE /faults removes the
// one with ?id=, or all.
type Fault struct {
	ID        int     `json:"id,omitempty"`        // set by the server
	Kind      string  `json:"kind"`                // server-busy, delay, lost-lock, drop-connection, unconfirmed-send, unconfirmed-completion or lost-completion
	Entity    string  `json:"entity,omitempty"`    // a path; empty for all
	Operation string  `json:"operation,omitempty"` // empty for all that the kind can strike
	Count     int     `json:"count,omitempty"`     // how often it strikes; with no rate, zero means once
	Rate      float64 `json:"rate,omitempty"`      // the chance each time, up to 1
	Seed      uint64  `json:"seed,omitempty"`
	Delay     string  `json:"delay,omitempty"`
	Struck    int     `json:"struck"` // set by the server
}

// FaultList answers GET /faults.
type FaultList struct {
	Faults []Fault `json:"faults"`
}
