package turn

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// scope is what an action's expressions can see. It notes the secrets that they read.
type scope struct {
	t        *turn
	workflow *definition.Workflow
	action   *definition.Action   // or nil
	loops    []*definition.Action // around the expression
	path     []int                // the round of each
	item     *expr.Value          // of a Query or a Select
	firing   *value               // the trigger's outputs, before there is a run
	dice     rand.PCG

	whole    bool // the expression may read more of a step than its outputs
	standIns bool // keys read as something else
	quiet    bool // the action's inputs are secured

	secret bool     // secured data was read
	keys   []string // that were read
}

// scope takes a path that is one longer than the action's for an Until's own condition.
func (t *turn) scope(a *definition.Action, path []int) *scope {
	s := &scope{t: t, workflow: t.workflow, action: a, path: path}
	if s.dice.Seed(t.random.Uint64(), t.random.Uint64()); a != nil {
		s.loops, s.quiet = append(a.Loops(), a)[:len(path)], securesInputs(&a.Step)
	}
	return s
}

func (s *scope) touched() bool { return s.secret || len(s.keys) > 0 }

// discreet hides a message that may quote a secret.
func (s *scope) discreet(err *Error) *Error {
	if err != nil && (s.touched() || s.quiet) {
		return &Error{err.Code, hiddenMessage}
	}
	return err
}

func (s *scope) prepare(template *expr.Template) {
	s.whole = slices.ContainsFunc(template.References(), func(r expr.Reference) bool { return r.Function == string(r.Kind) && isRecord(r.Kind) })
}

func isRecord(kind expr.Kind) bool {
	return kind == expr.Action || kind == expr.CurrentAction || kind == expr.Trigger || kind == expr.Result
}

func (s *scope) fault(err error) *Error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*expr.EvalError](err); ok && (s.touched() || s.quiet) {
		return failure("InvalidTemplate", "%s cannot be evaluated: %s", e.Path, hiddenMessage)
	}
	return s.discreet(failure("InvalidTemplate", "%v", err))
}

func (s *scope) eval(template *expr.Template) (expr.Value, *Error) {
	s.prepare(template)
	v, err := template.Eval(s)
	return v, s.fault(err)
}

func (s *scope) holds(condition *expr.Template) (bool, *Error) {
	s.prepare(condition)
	holds, err := condition.EvalBool(s)
	return holds, s.fault(err)
}

func (s *scope) array(template *expr.Template, name string) ([]expr.Value, *Error) {
	v, err := s.eval(template)
	items, ok := v.([]expr.Value)
	switch {
	case err != nil:
		return nil, err
	case !ok:
		return nil, failure("InvalidTemplate", "%s gives a value of type %s: it must give an array", name, expr.TypeName(v))
	case len(items) > maxItems:
		return nil, failure("InvalidTemplate", "%s gives %d items, and the limit is %d: use chunk()", name, len(items), maxItems)
	}
	return items, nil
}

// Now implements expr.Context.
func (s *scope) Now() time.Time { return s.t.Now }

// Random implements expr.Context.
func (s *scope) Random() uint64 { return s.dice.Uint64() }

// Lookup implements expr.Context.
func (s *scope) Lookup(kind expr.Kind, name string) (expr.Value, error) {
	switch kind {
	case expr.Parameter:
		if p, ok := s.workflow.Parameter(name); ok {
			return s.setting(p.Value, p.Secure || s.holdsSecretSetting(p.Value)), nil
		}
	case expr.AppSetting:
		text, ok := s.workflow.Setting(name)
		if !ok {
			return nil, nil // as in Azure
		}
		return s.setting(text, isSecretSetting(name, text)), nil
	case expr.Variable:
		if v := s.workflow.Variable(name); v != nil {
			value, err := s.t.variable(v)
			if err != nil {
				return nil, err
			}
			return s.read(value), nil
		}
	case expr.Workflow:
		id, run := "/workflows/"+s.workflow.Name, s.t.run.ID
		return expr.NewObject("id", id, "name", s.workflow.Name, "type", "workflows", "version", s.workflow.Version,
			"run", expr.NewObject("id", id+"/runs/"+run, "name", run, "type", "workflows/runs")), nil
	case expr.CallbackURL:
		var p Place
		if s.action != nil && s.action.Type == definition.HTTPWebhook {
			p = Place{s.action.Name, s.path}
		}
		return s.setting(s.t.CallbackURL(s.t.run.ID, p), true), nil
	case expr.Trigger:
		return s.trigger()
	case expr.Item, expr.LoopItem, expr.IterationIndex:
		return s.round(kind, name)
	case expr.CurrentAction:
		if s.action != nil {
			return s.recordOf(s.action, s.path, false)
		}
	case expr.Action, expr.Result:
		if a := s.workflow.Action(name); a != nil && kind == expr.Action {
			return s.recordOf(a, s.shared(a), false)
		} else if a != nil {
			return s.results(a)
		}
	}
	return nil, fmt.Errorf("%s(%.100q) names nothing in this workflow", kind, name)
}

func (s *scope) read(v value) expr.Value {
	s.secret = s.secret || v.secret
	return v.real
}

func (s *scope) setting(v expr.Value, secret bool) expr.Value {
	text, isKey := v.(string)
	switch {
	case !secret || !isKey:
		return s.read(value{real: v, secret: secret})
	case s.standIns:
		return Hidden
	case !slices.Contains(s.keys, text):
		s.keys = append(s.keys, text)
	}
	return v
}

// An app setting is not marked as secure, so its name or its value must give it away.
func isSecretSetting(name, text string) bool {
	return text != "" && (secretName.MatchString(name) || secretValue.MatchString(text))
}

func (s *scope) holdsSecretSetting(v expr.Value) bool {
	for name, setting := range s.workflow.Snapshot.Settings {
		if isSecretSetting(name, setting) && (&Call{Secrets: []string{setting}}).repeats(v) {
			return true
		}
	}
	return false
}

func (s *scope) trigger() (expr.Value, error) {
	name := s.workflow.Trigger.Name
	if s.firing != nil {
		return expr.NewObject("name", name, "status", string(Succeeded), "outputs", s.read(*s.firing)), nil
	}
	step := s.t.step(Place{})
	if step == nil {
		return nil, errors.New("the trigger has not fired yet")
	}
	return s.describe(name, Place{}, step), nil
}

func (s *scope) round(kind expr.Kind, name string) (expr.Value, error) {
	if kind == expr.Item && s.item != nil {
		return *s.item, nil
	}
	for i, loop := range slices.Backward(s.loops) {
		switch {
		case kind != expr.Item && !strings.EqualFold(loop.Name, name):
		case kind == expr.IterationIndex:
			return int64(s.path[i]), nil
		case loop.Type == definition.Foreach:
			item := s.t.decode(itemKey(s.t.run.ID, loop, s.path[:i+1]), false)
			return s.read(value{real: item, secret: s.t.step(Place{loop.Name, s.path[:i]}).SecretItems}), nil
		}
	}
	return nil, fmt.Errorf("%s(%.100q) is not inside such a loop", kind, name)
}

// shared returns the rounds of the loops that are around both this expression and an action.
func (s *scope) shared(a *definition.Action) []int {
	n := 0
	for loops := a.Loops(); n < len(loops) && n < len(s.loops) && loops[n] == s.loops[n]; {
		n++
	}
	return s.path[:n:n]
}

// recordOf is actions(name). Seen from outside an Until, that is of the last round. From
// outside a Foreach, its outputs are an array of each round's outputs, or of its whole record.
func (s *scope) recordOf(a *definition.Action, path []int, whole bool) (expr.Value, error) {
	loops := a.Loops()
	owner := a
	if len(path) < len(loops) {
		owner = loops[len(path)]
	}
	p := Place{owner.Name, path}
	step := s.t.step(p)
	switch {
	case step == nil || !step.Status.Over():
		return nil, fmt.Errorf("the action '%s' has not ended: run after it", owner.Name)
	case owner == a:
		return s.describe(a.Name, p, step), nil
	case step.Rounds == 0 && owner.Type == definition.Until:
		return expr.NewObject("name", a.Name, "status", string(Skipped)), nil
	case owner.Type == definition.Until:
		return s.recordOf(a, append(slices.Clip(path), step.Rounds-1), whole)
	}
	rounds := make([]expr.Value, step.Rounds)
	for i := range rounds {
		record, err := s.recordOf(a, append(slices.Clip(path), i), whole)
		if err != nil {
			return nil, err
		}
		if rounds[i] = record; !whole {
			rounds[i] = expr.Field(record, "outputs")
		}
	}
	return expr.NewObject("name", a.Name, "status", string(step.Status), "outputs", rounds), nil
}

func (s *scope) results(a *definition.Action) (expr.Value, error) {
	results := []expr.Value{}
	for _, child := range slices.Concat(a.Blocks()...) {
		record, err := s.recordOf(child, s.shared(child), true)
		if err != nil {
			return nil, err
		}
		results = append(results, record)
	}
	return results, nil
}

func (s *scope) describe(name string, p Place, step *Step) *expr.Object {
	o := expr.NewObject("name", name)
	if s.whole && step.Inputs.Size > 0 {
		o.Set("inputs", s.read(s.t.fetch(p, In, step.Inputs)))
	}
	o.Set("outputs", s.read(s.t.fetch(p, Out, step.Outputs)))
	if !s.whole {
		return o
	}
	o.Set("startTime", expr.FormatTime(step.Started))
	o.Set("endTime", expr.FormatTime(step.Ended))
	o.Set("clientTrackingId", s.t.run.TrackingID)
	o.Set("code", step.Code)
	o.Set("status", string(step.Status))
	if step.Error != nil {
		o.Set("error", expr.NewObject("code", step.Error.Code, "message", step.Error.Message))
	}
	return o
}
