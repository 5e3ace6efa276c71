package turn

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// How values are kept, and how secrets stay out of the history. There are two
// kinds. A key is a secret string of the definition, and hides the fields of the
// inputs that it has gone into. Secured data hides all that is made of it.

// Hidden is shown in place of a secret.
const Hidden = "(hidden)"

const (
	hiddenMessage = "the message is hidden, since it may quote a secure value"
	badRequest    = "BadRequest"
	maxMessage    = 8 << 10
	worthLearning = 4 << 10
)

func failure(code, format string, args ...any) *Error {
	return &Error{code, cut(fmt.Sprintf(format, args...), maxMessage)}
}

func cut(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}

func tooLarge(size int) *Error {
	return failure("ContentTooLarge", "a value of at least %d bytes is over the limit of %d: pass its location, and not its content", size, MaxValue)
}

type value struct {
	real   expr.Value
	secret bool
	shown  expr.Value // of a secret, the part that is none; or nil
}

func (v value) visible() expr.Value {
	if v.secret {
		return v.shown
	}
	return v.real
}

func (x *execution) record(side Side, v value) *Error {
	kept := &x.Inputs
	if side == Out {
		kept = &x.Outputs
	}
	if side == In && x.action.SecureInputs || side == Out && x.action.SecureOutputs {
		v.secret, v.shown = true, nil
	}
	if *kept = x.t.keep(x.place, side, v); kept.Size > MaxValue {
		size := kept.Size
		*kept = Kept{}
		return tooLarge(size)
	}
	return nil
}

// keep stores a value, unless it is too large.
func (t *turn) keep(p Place, side Side, v value) Kept {
	data, key := expr.Marshal(v.real), ShownKey(t.run.ID, p, side)
	if len(data) <= MaxValue {
		if v.secret {
			if v.shown != nil {
				t.put(key, expr.Marshal(v.shown))
			}
			key = SecretKey(t.run.ID, p, side)
		}
		t.put(key, data)
		t.values[key] = v.real
	}
	return Kept{len(data), v.secret}
}

func (t *turn) fetch(p Place, side Side, kept Kept) value {
	switch {
	case kept.Size == 0:
		return value{}
	case kept.Secret:
		return value{real: t.decode(SecretKey(t.run.ID, p, side), true), secret: true}
	}
	return value{real: t.decode(ShownKey(t.run.ID, p, side), true)}
}

// decode reads a record that holds a value. A fixed one is written only once.
func (t *turn) decode(key string, fixed bool) expr.Value {
	if v, ok := t.values[key]; ok {
		return v
	}
	if fixed && t.Known != nil {
		if v, ok := t.Known(t.run.ID, key); ok {
			return v
		}
	}
	var j expr.JSON
	data := t.get(key)
	if err := j.UnmarshalJSON(data); err != nil {
		t.err = fmt.Errorf("the record %.300q cannot be read", key)
	}
	if t.values[key] = j.Value; fixed && len(data) >= worthLearning {
		t.plan.Learned = append(t.plan.Learned, Learned{t.run.ID, key, j.Value, len(data)})
	}
	return j.Value
}

// inputs evaluates a step's inputs. If they read keys, it evaluates them again with
// stand-ins, and shows the fields that came out the same.
func (s *scope) inputs(step *definition.Step) (value, *Error) {
	s.secret = false
	dry := *s
	inputs, err := s.eval(step.Inputs)
	if s.quiet = securesInputs(step); err != nil {
		return value{}, s.discreet(err)
	}
	shown := inputs
	if len(s.keys) > 0 && !s.secret {
		dry.standIns = true
		other, err := dry.eval(step.Inputs)
		if shown = s.common(inputs, other); err != nil {
			shown = nil
		}
	}
	if step.Type == definition.HTTP || step.Type == definition.HTTPWebhook {
		shown = s.hideCredentials(inputs, shown)
	}
	if s.secret || securesInputs(step) || shown == Hidden {
		shown = nil
	}
	return value{inputs, s.touched() || securesInputs(step), shown}, nil
}

// securesInputs is true too of secured outputs that are only the inputs in another shape.
func securesInputs(step *definition.Step) bool {
	callsOut := step.Call != nil || step.Type == definition.HTTP || step.Type == definition.HTTPWebhook
	return step.SecureInputs || step.SecureOutputs && !callsOut
}

// common returns a with whatever differs from b hidden.
func (s *scope) common(a, b expr.Value) expr.Value {
	switch a := a.(type) {
	case *expr.Object:
		if b, ok := b.(*expr.Object); ok && slices.Equal(a.Keys(), b.Keys()) {
			both := expr.NewObject()
			for key, v := range a.All() {
				both.Set(key, s.common(v, expr.Field(b, key)))
			}
			return both
		}
	case []expr.Value:
		if b, ok := b.([]expr.Value); ok && len(a) == len(b) {
			both := make([]expr.Value, len(a))
			for i := range a {
				both[i] = s.common(a[i], b[i])
			}
			return both
		}
	default:
		if a == b {
			return a
		}
	}
	s.keys = append(s.keys, expr.Text(a))
	return Hidden
}

var (
	secretName  = regexp.MustCompile(`(?i)key|secret|passw|pwd|token|credential|connection.?string|signature|authorization|cookie`)
	secretValue = regexp.MustCompile(`(?i)(key|secret|password|pwd|token|signature|sig|code)=|://[^/]*@`)
)

// hideCredentials hides a request's authentication block, and the headers that do the same job.
func (s *scope) hideCredentials(request, shown expr.Value) expr.Value {
	o, _ := shown.(*expr.Object)
	replace := func(o *expr.Object, key string, v expr.Value) *expr.Object {
		if _, ok := o.Get(key); ok {
			o = o.Clone()
			o.Delete(key)
			o.Set(key, v)
		}
		return o
	}
	for _, key := range []string{"subscribe", "unsubscribe"} {
		if inner := expr.Field(request, key); inner != nil {
			o = replace(o, key, s.hideCredentials(inner, expr.Field(o, key)))
		}
	}
	if block := expr.Field(request, "authentication"); block != nil {
		header, _ := Authorization(block)
		s.keys = append(s.keys, header, expr.Text(expr.Field(block, "password")))
		o = replace(o, "authentication", Hidden)
	}
	if cookie := expr.Field(request, "cookie"); cookie != nil {
		s.keys = append(s.keys, expr.Text(cookie))
		o = replace(o, "cookie", Hidden)
	}
	headers, _ := expr.Field(request, "headers").(*expr.Object)
	for name, v := range headers.All() {
		if IsCredential(name) {
			s.keys = append(s.keys, expr.Text(v))
			if visible, ok := expr.Field(o, "headers").(*expr.Object); ok {
				o = replace(o, "headers", replace(visible, name, Hidden))
			}
		}
	}
	if o == nil {
		return nil
	}
	return o
}

// IsCredential reports whether a header is one of those that say who calls.
func IsCredential(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains([]string{"cookie", "x-functions-key", "aeg-sas-key", "aeg-sas-token", "ocp-apim-subscription-key"}, name) ||
		strings.HasSuffix(name, "authorization") || strings.HasSuffix(name, "api-key")
}

// Authorization returns the header that an authentication block stands for, or "".
func Authorization(block expr.Value) (string, error) {
	text := func(key string) string { return expr.Text(expr.Field(block, key)) }
	switch kind := text("type"); {
	case block == nil || strings.EqualFold(kind, "None"):
		return "", nil
	case strings.EqualFold(kind, "Basic"):
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(text("username")+":"+text("password"))), nil
	case !strings.EqualFold(kind, "Raw"):
		return "", fmt.Errorf("the authentication type %.60q is not supported: use Basic or Raw", kind)
	}
	return text("value"), nil
}

// Header reads the headers of a request or a response.
func Header(v expr.Value) (http.Header, error) {
	o, ok := v.(*expr.Object)
	if !ok && v != nil {
		return nil, fmt.Errorf("headers is of type %s: give an object", expr.TypeName(v))
	}
	header := http.Header{}
	for name, v := range o.All() {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(expr.Text(v)) {
			return nil, fmt.Errorf("the header %.60q cannot be sent: keep spaces out of its name, and line breaks out of its value", name)
		}
		header.Add(name, expr.Text(v))
	}
	return header, nil
}
