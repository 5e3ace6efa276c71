package definition

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/manage"
)

type compileFunc func(v expr.Value, path string) (*expr.Template, error)

// compile gives nil after a problem. Each faulty expression is reported on its own line.
func (c *compiler) compile(v value, data expr.Value, how compileFunc) *expr.Template {
	t, err := how(data, v.Key)
	if err == nil {
		return t
	}
	before := c.Errors
	for _, text := range v.texts() {
		if _, err := expr.Compile(text.Text, ""); err != nil {
			c.failCompile(text, err)
		}
	}
	if c.Errors == before {
		c.failCompile(v, err)
	}
	return nil
}

func (c *compiler) failCompile(at value, err error) {
	problem, ok := errors.AsType[*expr.CompileError](err)
	switch {
	case !ok:
		c.fail(at, "%v", err)
	case at.Kind == '"' && strings.HasPrefix(at.Text, "@") && !strings.Contains(at.Text, "("):
		c.fail(at, "%s: if it is plain text, start it with @@", problem.Message)
	case problem.Position > 0:
		c.fail(at, "at character %d of the expression, %s", problem.Position, problem.Message)
	default:
		c.fail(at, "%s", problem.Message)
	}
}

// texts returns the strings in a value, at any depth.
func (v value) texts() (all []value) {
	if v.Kind == '"' {
		return []value{v}
	}
	for _, child := range v.children() {
		all = append(all, child.texts()...)
	}
	return all
}

// locate finds the string that makes a reference, for the line of a problem.
func (c *compiler) locate(v value, ref expr.Reference) value {
	if c.searched > 100_000 { // or a huge file with many problems would take minutes
		return v
	}
	texts := v.texts()
	c.searched += len(texts)
	for _, text := range texts {
		if lower := strings.ToLower(text.Text); strings.Contains(lower, strings.ToLower(ref.Function)) &&
			(ref.Name == "" || strings.Contains(lower, "'"+strings.ToLower(ref.Name)+"'")) {
			return text
		}
	}
	return v
}

// template compiles a value, if it is there, and notes what it reads.
func (c *compiler) template(v value, from site) *expr.Template {
	return c.templateOf(v, from, expr.Compile)
}

func (c *compiler) condition(v value, from site) *expr.Template {
	return c.templateOf(v, from, expr.CompileCondition)
}

func (c *compiler) templateOf(v value, from site, how compileFunc) *expr.Template {
	if !v.given() {
		return nil
	}
	data := c.data(v)
	t := c.compile(v, data, how)
	if from.step != nil {
		from.step.written.Set(v.Key, data)
	}
	c.useConstants(v, t)
	c.uses = append(c.uses, use{from, v, t.References()})
	return t
}

func (c *compiler) useConstants(v value, t *expr.Template) {
	for _, ref := range t.References() {
		at := func() value { return c.locate(v, ref) }
		switch {
		case ref.Kind == expr.AppSetting:
			c.useSetting(ref, at)
		case ref.Kind != expr.Parameter:
		case !ref.Dynamic:
			c.useParameter(ref.Name, at)
		case c.once("all parameters"):
			for _, name := range c.parameterNames() {
				if c.supply[strings.ToLower(name)].value.given() {
					c.useParameter(name, at)
				}
			}
		}
	}
}

// constant evaluates a value that must be known before any run. It reports whether it is good, and not null.
func (c *compiler) constant(v value) (expr.Value, bool) {
	if !v.present() {
		return nil, false
	}
	before := c.Errors
	t := c.compile(v, c.data(v), expr.Compile)
	c.useConstants(v, t)
	for _, ref := range t.References() {
		if _, ok := c.Parameter(ref.Name); ref.Kind == expr.Parameter && !ref.Dynamic && !ok {
			return nil, false // which has been reported
		}
	}
	result := c.evaluate(v, t, constants{parameters: c.parameters, settings: c.settings})
	return result, result != nil && c.Errors == before
}

// foresee gives the value of a template that has been compiled, or nil if only a run can tell.
func (c *compiler) foresee(v value) expr.Value {
	t, err := expr.Compile(reader{new(jsonfile.Report)}.data(v), "")
	if err != nil {
		return nil
	}
	known := constants{parameters: c.parameters, settings: c.settings, varied: new(bool)}
	if result, err := t.Eval(known); err == nil && !*known.varied {
		return result
	}
	return nil
}

func (c *compiler) evaluate(v value, t *expr.Template, known constants) expr.Value {
	known.varied = new(bool)
	result, err := t.Eval(known)
	if *known.varied || errors.Is(err, errNotConstant) {
		c.fail(v, "%s cannot be worked out, since %v: write a fixed value", v.Key, errNotConstant)
	} else if err != nil {
		c.fail(v, "%s cannot be worked out (%v): correct the expression", v.Key, err)
	}
	return result
}

// count reads a whole number from 1 to most, or gives fallback.
func (c *compiler) count(v value, fallback, most int) int {
	given, ok := c.constant(v)
	if !ok {
		return fallback
	}
	given, _ = convert(given, "Integer")
	n, _ := given.(int64)
	if n < 1 || n > int64(most) {
		c.fail(v, "%s is no whole number from 1 to %d: write one in plain digits", v.Key, most)
		return fallback
	}
	return int(n)
}

// duration reads a time of up to most, or gives fallback.
func (c *compiler) duration(v value, fallback, most time.Duration) time.Duration {
	given, ok := c.constant(v)
	if !ok {
		return fallback
	}
	d, err := manage.ParseDuration(strings.TrimSpace(expr.Text(given)))
	if err != nil || d <= 0 || d > most {
		c.fail(v, "%s is no ISO 8601 duration above zero and up to %s: write it as PT30S, PT5M, PT1H or P1D", v.Key, manage.FormatDuration(most))
		return fallback
	}
	return d
}

// isExpression reports whether only a run can tell what a value is.
func (v value) isExpression() bool {
	return v.given() && v.Kind == '"' && (strings.HasPrefix(v.Text, "@") || strings.Contains(v.Text, "@{"))
}

// perhaps starts a fix with the name that was probably meant, if there is one.
func (r reader) perhaps(name string, known []string) string {
	if r.Errors <= jsonfile.MaxProblems {
		if nearest := jsonfile.Nearest(name, known); nearest != "" {
			return fmt.Sprintf("write %q if you meant that, or ", nearest)
		}
	}
	return ""
}
