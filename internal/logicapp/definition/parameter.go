package definition

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// supplied is a parameter as a file gives it. It is worked out only if a workflow reads it.
type supplied struct {
	entry, value value
	kind         string // its type, or ""
	evaluated    bool   // its value may hold expressions
}

// parameterTypes gives the [expr.TypeName] of each type's values.
var parameterTypes = map[string]string{
	"String": "String", "SecureString": "String", "Int": "Integer", "Integer": "Integer", "Float": "Float",
	"Bool": "Boolean", "Boolean": "Boolean", "Array": "Array", "Object": "Object", "SecureObject": "Object",
}

func (r reader) parameterType(v value) string {
	if !v.present() {
		return ""
	}
	return choose(r, v, "a parameter's type", slices.Sorted(maps.Keys(parameterTypes))...)
}

// supplied reads parameters.json, or the values that stand beside a definition.
func (r reader) supplied(root value, evaluated bool) map[string]supplied {
	if inner := root.peek("parameters"); inner.isObject() && (!inner.peek("value").given() || inner.peek("value", "value").given()) {
		root = inner // as in a deployment's parameter file
	}
	all := map[string]supplied{}
	for _, v := range r.named(root) {
		p := supplied{entry: v.about("parameter", v.Key), evaluated: evaluated}
		if p.value = p.entry; v.isObject() {
			m := r.object(p.entry, "a parameter", "type value! description metadata")
			p.value, p.kind = m["value"], r.parameterType(m["type"])
		}
		all[strings.ToLower(v.Key)] = p
	}
	return all
}

// declareParameters puts a definition's own under the values from outside it.
func (c *compiler) declareParameters(declared, beside value) {
	c.supply = c.supplied(beside, false)
	maps.Copy(c.supply, c.around.parameters)
	for _, v := range c.named(declared) {
		v, name := v.about("parameter", v.Key), strings.ToLower(v.Key)
		m := c.object(v, "a parameter", "type defaultValue value allowedValues description metadata")
		p, outside := c.supply[name]
		if !outside {
			p = supplied{entry: v, value: m["value"].or(m["defaultValue"])}
		}
		if kind := c.parameterType(m["type"]); kind != "" && (p.kind == "" || isSecure(kind)) {
			p.kind = kind
		}
		c.supply[name], c.allowed[name] = p, m["allowedValues"]
	}
}

func isSecure(kind string) bool { return strings.HasPrefix(kind, "Secure") }

// useParameter works out a parameter, and adds it to the snapshot.
func (c *compiler) useParameter(name string, at func() value) {
	key := strings.ToLower(name)
	if _, done := c.parameters[key]; done || c.around.restored != nil {
		return
	}
	p, known := c.supply[key]
	if !p.value.given() {
		switch {
		case c.around.incomplete || !c.once("parameter "+key):
		case known:
			c.fail(at(), `the parameter %.90q has no value: give it a defaultValue, or add %.90q: {"value": ...} to parameters.json`, name, name)
		default:
			c.fail(at(), `the parameter %.90q is unknown: %sadd %.90q: {"value": ...} to parameters.json`, name, c.perhaps(name, c.parameterNames()), name)
		}
		return
	}
	result := c.workOut(p)
	if allowed := c.allowed[key]; len(allowed.list()) > 0 && !slices.ContainsFunc(allowed.list(), func(v value) bool { return expr.Equal(c.data(v), result.Value) }) {
		c.fail(p.value, "the value is not among the allowedValues of %s:%d: use one of them", allowed.file, allowed.Line)
	}
	c.parameters[key] = result
	c.Snapshot.Parameters[key] = storedParameter{expr.JSON{Value: result.Value}, result.Secure}
}

func (c *compiler) parameterNames() (names []string) {
	for _, p := range c.supply {
		names = append(names, p.entry.Key)
	}
	slices.Sort(names)
	return names
}

var readsSetting = regexp.MustCompile(`(?i)@.*appsetting\s*\(`)

func (c *compiler) workOut(p supplied) Parameter {
	result := Parameter{Value: c.data(p.value), Secure: isSecure(p.kind)}
	result.fromSettings = readsSetting.Match(expr.Marshal(result.Value))
	if p.evaluated || result.fromSettings {
		t := c.compile(p.value, result.Value, expr.Compile)
		for _, ref := range t.References() {
			if ref.Kind == expr.AppSetting {
				c.useSetting(ref, func() value { return p.value })
			}
		}
		result.Value = c.evaluate(p.value, t, constants{settings: c.around.settings})
	}
	if !p.value.present() {
		c.warn(p.value, "the value is null: write one, unless that is meant")
	}
	var fits bool
	if result.Value, fits = convert(result.Value, parameterTypes[p.kind]); !fits {
		c.fail(p.value, "the value is of type %s, but the parameter of type %s: change one of them", expr.TypeName(result.Value), p.kind)
	}
	return result
}

// convert gives a value the type that it can only have meant. App settings are always text.
func convert(v expr.Value, typeName string) (_ expr.Value, fits bool) {
	if v == nil || typeName == "" || expr.TypeName(v) == typeName {
		return v, true
	}
	switch have := v.(type) {
	case string:
		if typeName == "Boolean" {
			have = strings.ToLower(have)
		}
		// Three digits after a point may be thousands.
		if parsed, err := expr.Parse([]byte(have)); err == nil && parsed != nil && expr.TypeName(parsed) != "String" && (typeName != "Integer" || !strings.HasSuffix(have, ".000")) {
			if converted, fits := convert(parsed, typeName); fits {
				return converted, true
			}
		}
	case int64:
		switch typeName {
		case "Float":
			return float64(have), true
		case "String":
			return expr.Text(v), true
		}
	case float64:
		if typeName == "Integer" && float64(int64(have)) == have {
			return int64(have), true
		}
	}
	return v, false
}

// useSetting adds an app setting to the snapshot, or all of them if its name is computed.
func (c *compiler) useSetting(ref expr.Reference, at func() value) {
	key := strings.ToLower(ref.Name)
	if ref.Dynamic {
		maps.Copy(c.settings, c.around.settings)
	} else if text, ok := c.around.settings[key]; ok {
		c.settings[key] = text
	} else if !c.around.incomplete && c.once("setting "+key) {
		c.warn(at(), `the app setting %.90q is not set, and so is null: add it to "Values" in local.settings.json, or set %s%.90s`, ref.Name, settingPrefix, ref.Name)
	}
}

// constants is what expressions can read before there is a run.
type constants struct {
	parameters map[string]Parameter
	settings   map[string]string
	varied     *bool // set if the time or a random number was asked for
}

var errNotConstant = errors.New("it is read once, when the files are loaded, and so can use only app settings and, in a workflow, parameters")

func (c constants) Lookup(kind expr.Kind, name string) (expr.Value, error) {
	if p, ok := c.parameters[strings.ToLower(name)]; ok && kind == expr.Parameter {
		return p.Value, nil
	} else if kind != expr.AppSetting {
		return nil, errNotConstant
	} else if text, ok := c.settings[strings.ToLower(name)]; ok {
		return text, nil
	}
	return nil, nil //nolint:nilnil // null, as in Azure
}

func (c constants) Now() time.Time {
	c.Random()
	return time.Time{}
}

func (c constants) Random() uint64 {
	if c.varied != nil {
		*c.varied = true
	}
	return 0
}
