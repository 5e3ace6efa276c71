package controls

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/faults"
	"github.com/peeklock/peeklock/internal/wire"
)

// workTime is how long an advance or a reset may take and still be answered.
const workTime = 10 * time.Minute

// action answers a request with a body, or with nil for none.
type action func(*handler, http.ResponseWriter, *http.Request) (any, error)

// Package api declares these routes, and refuses other paths and methods.
var routes = map[string]action{
	"GET /-/api/clock":          (*handler).readClock,
	"POST /-/api/clock/advance": (*handler).advance,
	"POST /-/api/clock/freeze":  (*handler).freeze,
	"POST /-/api/clock/resume":  (*handler).resume,
	"POST /-/api/reset":         (*handler).reset,
	"GET /-/api/faults":         (*handler).listFaults,
	"POST /-/api/faults":        (*handler).addFault,
	"DELETE /-/api/faults":      (*handler).removeFaults,
}

type handler struct {
	controls *Controls
	clock    clockx.Clock
	log      *slog.Logger
}

// Handler serves the controls to callers that are already authorized. With nil
// controls it only tells the time of the namespace's clock.
func Handler(controls *Controls, clock clockx.Clock, log *slog.Logger) http.Handler {
	return &handler{controls, clock, log}
}

// InCluster refuses every control, and lets next tell the time. A clock, a fault
// or a reset would hold on one node only.
func InCluster(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/-/api/clock" {
			next.ServeHTTP(w, r)
			return
		}
		name := strings.ReplaceAll(strings.TrimPrefix(r.URL.Path, "/-/api/"), "/", " ")
		wire.Refuse(w, http.StatusForbidden, fmt.Sprintf("the test control %q cannot work across the nodes of a cluster: use a server without --cluster", name))
	})
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := h.serve(w, r)
	switch {
	case err != nil:
		if !wire.Fail(w, err) {
			h.log.Error("a test control failed", "path", r.URL.Path, "cause", err)
		}
	case body == nil:
		_ = wire.Reply(w, http.StatusNoContent, nil)
	default:
		_ = wire.Reply(w, http.StatusOK, body) // the client may have gone
	}
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) (any, error) {
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	act := routes[method+" "+r.URL.Path]
	switch {
	case act == nil:
		return nil, &wire.Refusal{Status: http.StatusNotFound, Why: "there is no such test control"}
	case h.controls == nil && r.URL.Path != "/-/api/clock":
		return nil, &wire.Refusal{Status: http.StatusForbidden, Why: "the test controls are off: start the server with --dev"}
	}
	if r.Method != http.MethodDelete {
		if _, err := wire.Query(r); err != nil {
			return nil, err
		}
	}
	_ = http.NewResponseController(w).SetWriteDeadline(clockx.Real().Now().Add(workTime)) // fails only where there is none
	return act(h, w, r)
}

// takeNothing refuses a body with anything in it. A reset that names an entity must not empty them all.
func takeNothing(w http.ResponseWriter, r *http.Request) error {
	if r.ContentLength == 0 {
		return nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, wire.MaxBody))
	if err != nil {
		return wire.Invalid("this route takes no body: send none")
	} else if len(body) == 0 {
		return nil
	}
	return wire.Decode(body, &struct{}{})
}

func (h *handler) readClock(http.ResponseWriter, *http.Request) (any, error) {
	return wire.Clock{
		Now:    h.clock.Now().UTC(),
		Offset: clockx.Offset(h.clock).Round(time.Millisecond).String(),
		Frozen: h.controls != nil && h.controls.Clock.Frozen(),
	}, nil
}

func (h *handler) advance(w http.ResponseWriter, r *http.Request) (any, error) {
	var body wire.Advance
	if err := wire.Read(w, r, wire.MaxBody, &body); err != nil {
		return nil, err
	}
	by, err := wire.ParseDuration(body.By)
	if err != nil {
		return nil, wire.Invalid("by: %v. The clock only goes forward", err)
	}
	if err := h.controls.Advance(r.Context(), by); err != nil {
		return nil, err
	}
	return h.readClock(w, r)
}

func (h *handler) freeze(w http.ResponseWriter, r *http.Request) (any, error) {
	if err := takeNothing(w, r); err != nil {
		return nil, err
	}
	h.controls.Clock.Freeze()
	return h.readClock(w, r)
}

func (h *handler) resume(w http.ResponseWriter, r *http.Request) (any, error) {
	if err := takeNothing(w, r); err != nil {
		return nil, err
	}
	h.controls.Clock.Resume()
	return h.readClock(w, r)
}

func (h *handler) reset(w http.ResponseWriter, r *http.Request) (any, error) {
	if err := takeNothing(w, r); err != nil {
		return nil, err
	}
	messages, err := h.controls.Reset(r.Context())
	return wire.Deleted{Messages: messages}, err
}

func (h *handler) listFaults(http.ResponseWriter, *http.Request) (any, error) {
	list := wire.FaultList{Faults: []wire.Fault{}}
	for _, f := range h.controls.Faults.List() {
		list.Faults = append(list.Faults, describe(f))
	}
	return list, nil
}

func (h *handler) addFault(w http.ResponseWriter, r *http.Request) (any, error) {
	var body struct {
		wire.Fault
		Rate *float64 `json:"rate"` // a zero must not pass for none, which strikes at once
	}
	err := wire.Read(w, r, wire.MaxBody, &body)
	f := faults.Fault{Kind: faults.Kind(body.Kind), Entity: body.Entity, Operation: faults.Operation(body.Operation), Count: body.Count, Seed: body.Seed}
	switch {
	case err != nil:
		return nil, err
	case body.ID != 0 || body.Struck != 0:
		return nil, wire.Invalid("id and struck are set by the server: leave them out")
	case body.Rate != nil:
		if f.Rate = *body.Rate; f.Rate == 0 {
			return nil, faults.BadRate(0)
		}
	}
	if body.Delay != "" {
		if f.Delay, err = wire.ParseDuration(body.Delay); err != nil {
			return nil, wire.Invalid("delay: %v", err)
		}
	}
	f, err = h.controls.AddFault(f)
	return describe(f), err
}

func (h *handler) removeFaults(w http.ResponseWriter, r *http.Request) (any, error) {
	query, err := wire.Query(r, "id")
	if err = cmp.Or(err, takeNothing(w, r)); err != nil {
		return nil, err
	}
	if !query.Has("id") {
		h.controls.Faults.Clear()
	} else if id, _ := strconv.Atoi(query.Get("id")); !h.controls.Faults.Remove(id) {
		return nil, &wire.Refusal{Status: http.StatusNotFound, Why: fmt.Sprintf("there is no fault %.40q: GET /-/api/faults lists them", query.Get("id"))}
	}
	return nil, nil
}

func describe(f faults.Fault) wire.Fault {
	told := wire.Fault{
		ID: f.ID, Kind: string(f.Kind), Entity: f.Entity, Operation: string(f.Operation),
		Count: f.Count, Rate: f.Rate, Seed: f.Seed, Struck: f.Struck,
	}
	if f.Delay > 0 {
		told.Delay = f.Delay.String()
	}
	return told
}
