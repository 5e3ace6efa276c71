package eventgrid

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/wire"
)

// Azure's rules for when an event is tried again. The waiting itself is the queue's.

// The outcomes of an attempt. Those of a failure are Azure's names.
const (
	delivered       = "Delivered"
	forwarded       = "Forwarded" // to an entity, whose refusal would be a further outcome
	badRequest      = "BadRequest"
	unauthorized    = "Unauthorized"
	forbidden       = "Forbidden"
	notFound        = "NotFound"
	timedOut        = "TimedOut"
	payloadTooLarge = "PayloadTooLarge"
	busy            = "Busy"
	genericError    = "GenericError"
	socketError     = "SocketError"
	resolutionError = "ResolutionError"
	disabled        = "Disabled"
	full            = "Full"
	noSession       = "SessionQueueNotSupported"
)

// The reasons of a dead letter, by Azure's names.
const (
	reasonAttempts    = "MaxDeliveryAttemptsExceeded"
	reasonTimeToLive  = "TimeToLiveExceeded"
	reasonBadRequest  = "UndeliverableDueToHttpBadRequest"
	reasonClientError = "UndeliverableDueToClientError"
)

var azureSchedule = []time.Duration{
	10 * time.Second, 30 * time.Second, time.Minute, 5 * time.Minute, 10 * time.Minute, 30 * time.Minute,
	time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour,
}

var (
	statusOutcomes = map[int]string{
		http.StatusBadRequest: badRequest, http.StatusUnauthorized: unauthorized, http.StatusForbidden: forbidden, http.StatusNotFound: notFound,
		http.StatusRequestTimeout: timedOut, http.StatusRequestEntityTooLarge: payloadTooLarge,
		http.StatusTooManyRequests: busy, http.StatusServiceUnavailable: busy,
	}
	neverRetried = map[string]string{
		badRequest: reasonBadRequest, unauthorized: reasonClientError, forbidden: reasonClientError, payloadTooLarge: reasonClientError, noSession: reasonClientError,
	}
)

func outcomeOf(status int) string {
	if status >= http.StatusOK && status <= http.StatusNoContent {
		return delivered
	}
	return cmp.Or(statusOutcomes[status], genericError)
}

func failure(outcome, detail string) wire.GridAttempt {
	// A whole trail must fit in one property, so nothing is kept that JSON would make longer.
	const maxDetail = 160
	detail = strings.Map(func(r rune) rune {
		if r == '"' {
			return '\''
		} else if r == '\\' || !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, detail)
	return wire.GridAttempt{Outcome: outcome, Detail: strings.ToValidUTF8(detail[:min(len(detail), maxDetail)], "")}
}

func leastWait(a wire.GridAttempt) time.Duration {
	switch {
	case a.Status == http.StatusRequestTimeout:
		return 2 * time.Minute
	case a.Status == http.StatusServiceUnavailable:
		return 30 * time.Second
	case a.Status == 0 && (a.Outcome == notFound || a.Outcome == disabled || a.Outcome == full):
		return 5 * time.Minute
	}
	return 0
}

type retryRule struct {
	attempts int
	life     time.Duration
	schedule []time.Duration // nil for Azure's
}

func (r *retryRule) set(p retryPolicy) error {
	const at, day = "retryPolicy.", 24 * time.Hour
	r.attempts, r.life = or(p.MaxAttempts, 30), time.Duration(or(p.Minutes, 1440))*time.Minute
	if len(p.Schedule) > 30 {
		return invalid(at+"schedule", "%d waits are too many: give at most 30; the last repeats", len(p.Schedule))
	}
	for _, text := range p.Schedule {
		wait, err := wire.ParseDuration(text)
		if err != nil || wait > day {
			return invalid(at+"schedule", `%.60q will not do: use waits of up to a day, such as "500ms", "10s" or "PT5M"`, text)
		}
		r.schedule = append(r.schedule, wait.Round(time.Millisecond))
	}
	return cmp.Or(within(at+"maxDeliveryAttempts", p.MaxAttempts, 1, 30), within(at+"eventTimeToLiveInMinutes", p.Minutes, 1, 1440))
}

// next returns the reason why an event is dead, or else when it must be looked at.
func (r retryRule) next(t trail, now time.Time) (due time.Time, reason string) {
	end := t.Published.Add(r.life)
	if n := t.count(); n > 0 {
		last := t.Attempts[len(t.Attempts)-1]
		if reason := neverRetried[last.Outcome]; reason != "" {
			return due, reason
		} else if n >= r.attempts {
			return due, reasonAttempts
		}
		if r.schedule != nil {
			due = last.At.Add(r.schedule[min(n, len(r.schedule))-1])
		} else {
			due = last.At.Add(max(azureSchedule[min(n, len(azureSchedule))-1], leastWait(last)))
		}
	}
	switch {
	case !now.Before(end):
		return time.Time{}, reasonTimeToLive
	case due.After(end):
		return end, ""
	}
	return due, ""
}

// trail is what has been tried with an event. It is stored with its message, in the
// same commit as the settlement that follows each attempt.
type trail struct {
	Published time.Time          `json:"published,omitzero"`
	Attempts  []wire.GridAttempt `json:"attempts,omitempty"`
	Earlier   int                `json:"earlier,omitempty"` // how many of them came before a replay
}

const (
	trailProperty = "peeklock-attempts"
	maxEarlier    = 70
)

func trailOf(m *broker.ReceivedMessage) (t trail) {
	text, _ := m.ApplicationProperties[trailProperty].(string)
	_ = json.Unmarshal([]byte(text), &t) // an event that has not failed has none
	if t.Published.IsZero() {
		t.Published = whole(m.EnqueuedTime)
	}
	return t
}

func (t trail) count() int { return len(t.Attempts) - t.Earlier }

func (t trail) properties() map[string]any {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(t) // it is plain data
	return map[string]any{trailProperty: strings.TrimSpace(text.String())}
}

// afresh is the trail of a replay, which has all its attempts and its time again.
func (t trail) afresh() trail {
	kept := t.Attempts[max(len(t.Attempts)-maxEarlier, 0):]
	return trail{Attempts: kept, Earlier: len(kept)}
}
