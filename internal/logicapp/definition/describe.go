package definition

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/manage"
)

const hidden = "(hidden)"

// Describe says what was understood, with the defaults filled in. It leaves out
// what is marked secure, app settings, credentials, and the queries of addresses.
func (w *Workflow) Describe() *expr.Object {
	parameters, outputs := expr.NewObject(), []expr.Value{}
	for _, name := range slices.Sorted(maps.Keys(w.parameters)) {
		if p := w.parameters[name]; p.Secure || p.fromSettings {
			parameters.Set(name, hidden)
		} else {
			parameters.Set(name, withoutSecrets(p.Value))
		}
	}
	for _, o := range w.Outputs {
		outputs = append(outputs, o.Name)
	}
	t := w.Trigger
	trigger := t.describe("name", t.Name, "runs", t.Runs, "maximumWaitingRuns", t.MaxWaiting, "method", t.Method, "relativePath", t.RelativePath, "schema", t.Schema, "recurrence", t.Recurrence)
	return sparse("name", w.Name, "stateless", w.Stateless, "disabled", w.Disabled, "parameters", parameters,
		"appSettings", strings.Join(slices.Sorted(maps.Keys(w.settings)), ", "), "trigger", trigger, "actions", w.Actions.describe(), "outputs", outputs)
}

func (s *Step) describe(more ...any) *expr.Object {
	pairs := []any{"type", string(s.Type), "standIn", s.StandIn}
	if c := s.Call; c != nil {
		pairs = append(pairs, "call", sparse("connector", c.Connector, "operation", string(c.Operation), "managed", c.Managed,
			"subscription", c.Topic, "batch", c.Batch, "peekLock", c.PeekLock, "session", c.Session, "topic", c.GridTopic))
	}
	if r := s.Retry; r.Type != RetryNone {
		pairs = append(pairs, "retryPolicy", sparse("type", string(r.Type), "count", r.Count, "interval", r.Interval, "minimumInterval", r.Minimum, "maximumInterval", r.Maximum))
	}
	o := sparse(slices.Concat(pairs, []any{
		"secureInputs", s.SecureInputs, "secureOutputs", s.SecureOutputs, "disableAsyncPattern", s.Options.DisableAsyncPattern,
		"failWhenLimitsReached", s.Options.FailWhenLimitsReached, "enableSchemaValidation", s.Options.EnableSchemaValidation,
		"includeAuthorizationHeadersInOutputs", s.Options.IncludeAuthorizationHeadersInOutputs, "suppressWorkflowHeaders", s.Options.SuppressWorkflowHeaders,
	})...)
	for key, v := range s.written.All() {
		if s.SecureInputs && key == "inputs" {
			v = hidden
		}
		o.Set(key, withoutSecrets(v))
	}
	for key, v := range sparse(more...).All() {
		o.Set(key, v)
	}
	return o
}

func (b Block) describe() *expr.Object {
	all := expr.NewObject()
	for _, a := range b {
		after, cases := expr.NewObject(), expr.NewObject()
		for _, d := range a.RunAfter {
			after.Set(d.Action.Name, strings.Join(texts(d.Statuses), " or "))
		}
		for _, c := range a.Cases {
			cases.Set(c.Name, expr.NewObject("case", c.Value, "actions", c.Actions.describe()))
		}
		var static expr.Value
		if s := a.Static; s != nil {
			static = sparse("status", string(s.Status), "code", s.Code, "outputs", withoutSecrets(s.Outputs))
		}
		all.Set(a.Name, a.describe("runAfter", after, "timeout", a.Timeout, "staticResult", static, "repetitions", a.Concurrency,
			"limit", sparse("count", a.Limit.Count, "timeout", a.Limit.Timeout), "actions", a.Actions.describe(), "cases", cases, "else", a.Else.describe()))
	}
	return all
}

// sparse is an object without the pairs that say nothing.
func sparse(pairs ...any) *expr.Object {
	var kept []any
	for pair := range slices.Chunk(pairs, 2) {
		var says bool
		switch v := pair[1].(type) {
		case time.Duration:
			says, pair[1] = v != 0, manage.FormatDuration(v)
		case *expr.Object:
			says = v.Len() > 0
		case []expr.Value:
			says = len(v) > 0
		default:
			says = v != nil && v != "" && v != 0 && v != false
		}
		if says {
			kept = append(kept, pair...)
		}
	}
	return expr.NewObject(kept...)
}

var (
	secretKey  = regexp.MustCompile(`(?i)^(authentication|authorization|cookie)$|(password|secret|-key|apikey)$`)
	secretText = regexp.MustCompile(`(?i)^(https?://[^?@]*\?).+|^(https?://)[^/@{]+@.*|(SharedAccessKey=|AccountKey=).+`)
)

func withoutSecrets(v expr.Value) expr.Value {
	switch v := v.(type) {
	case string:
		return secretText.ReplaceAllString(v, "$1$2$3"+hidden)
	case []expr.Value:
		items := make([]expr.Value, len(v))
		for i, item := range v {
			items[i] = withoutSecrets(item)
		}
		return items
	case *expr.Object:
		o := expr.NewObject()
		for key, member := range v.All() {
			if secretKey.MatchString(key) {
				member = hidden
			}
			o.Set(key, withoutSecrets(member))
		}
		return o
	}
	return v
}
