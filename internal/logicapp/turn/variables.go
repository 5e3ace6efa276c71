package turn

import (
	"math"
	"strings"

	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

func (t *turn) variableKey(v *definition.Variable, part ...int) string {
	return workKey(t.run.ID, "variable", Place{v.Name, part})
}

func (t *turn) variableHead(v *definition.Variable) (head variable, err *Error) {
	if !t.load(t.variableKey(v), &head) {
		return head, failure(badRequest, "the variable '%s' has not been initialized: run after its InitializeVariable", v.Name)
	}
	return head, nil
}

func (t *turn) variable(v *definition.Variable) (value, *Error) {
	head, err := t.variableHead(v)
	if err != nil {
		return value{}, err
	}
	first := t.decode(t.variableKey(v, 0), false)
	if head.Parts == 1 {
		return value{real: first, secret: head.Secret}, nil
	}
	whole, ok := t.values[t.variableKey(v)]
	if !ok {
		array, _ := first.([]expr.Value)
		parts := append(make([]expr.Value, 0, len(array)+head.Parts), array...)
		for i := 1; i < head.Parts; i++ {
			parts = append(parts, t.decode(t.variableKey(v, i), false))
		}
		if whole = parts; v.Type == "string" {
			var text strings.Builder
			text.WriteString(expr.Text(first))
			for _, part := range parts {
				text.WriteString(expr.Text(part))
			}
			whole = text.String()
		}
		t.values[t.variableKey(v)] = whole
	}
	return value{real: whole, secret: head.Secret}, nil
}

// addPart makes a value the next part of a variable. With a zero head it replaces all.
func (t *turn) addPart(v *definition.Variable, head variable, part value) *Error {
	data := expr.Marshal(part.real)
	if head.Size += len(data); head.Size > MaxValue {
		return tooLarge(head.Size)
	}
	key := t.variableKey(v, head.Parts)
	t.put(key, data)
	t.values[key] = part.real
	delete(t.values, t.variableKey(v))
	t.save(t.variableKey(v), variable{head.Parts + 1, head.Size, head.Secret || part.secret})
	return nil
}

func (x *execution) assign(inputs expr.Value, secret bool) *Error {
	t, a := x.t, x.action
	if a.Type == definition.InitializeVariable {
		return x.initialize(inputs, secret)
	}
	v, given := a.Variables[0], value{real: expr.Field(inputs, "value"), secret: secret}
	head, err := t.variableHead(v)
	if err != nil {
		return err
	}
	switch a.Type {
	case definition.AppendToStringVariable:
		given.real = expr.Text(given.real)
		return t.addPart(v, head, given)
	case definition.AppendToArrayVariable:
		if head.Parts > maxItems {
			return failure(badRequest, "the variable '%s' has had %d items appended, which is the limit", v.Name, maxItems)
		}
		if err := expr.Check([]expr.Value{given.real}); err != nil {
			return failure(badRequest, "%v", err)
		}
		return t.addPart(v, head, given)
	case definition.IncrementVariable, definition.DecrementVariable:
		if given.real == nil {
			given.real = int64(1)
		}
		if err := checkType(v, given.real); err != nil {
			return err
		}
		old, _ := t.variable(v) // it is there
		given.secret = secret || old.secret
		if given.real, err = add(old.real, given.real, a.Type == definition.DecrementVariable); err != nil {
			return err
		}
	}
	if err := checkType(v, given.real); err != nil {
		return err
	}
	if err := x.record(Out, value{real: expr.NewObject("body", expr.NewObject("name", v.Name, "value", given.real)), secret: given.secret}); err != nil {
		return err
	}
	return t.addPart(v, variable{}, given)
}

func (x *execution) initialize(inputs expr.Value, secret bool) *Error {
	blanks := map[string]expr.Value{"boolean": false, "integer": int64(0), "float": 0.0, "string": "", "array": []expr.Value{}, "object": expr.NewObject()}
	declared, _ := expr.Field(inputs, "variables").([]expr.Value)
	for i, v := range x.action.Variables {
		first := expr.Field(declared[i], "value")
		if first == nil {
			first = blanks[v.Type]
		}
		if err := checkType(v, first); err != nil {
			return err
		}
		if err := x.t.addPart(v, variable{}, value{real: first, secret: secret}); err != nil {
			return err
		}
	}
	return nil
}

func checkType(v *definition.Variable, given expr.Value) *Error {
	switch name := strings.ToLower(expr.TypeName(given)); {
	case name == v.Type, name == "integer" && v.Type == "float":
	case given == nil && (v.Type == "string" || v.Type == "array" || v.Type == "object"):
	default:
		return failure(badRequest, "the variable '%s' is of type %s, and the value of type %s: convert the value", v.Name, v.Type, name)
	}
	return nil
}

// add takes two numbers.
func add(a, b expr.Value, subtract bool) (expr.Value, *Error) {
	overflow := &Error{badRequest, "the result is out of range"}
	i, aIsWhole := a.(int64)
	j, bIsWhole := b.(int64)
	if aIsWhole && bIsWhole {
		sum, grows := i+j, j > 0
		if subtract {
			sum, grows = i-j, j < 0
		}
		if j != 0 && (sum > i) != grows {
			return nil, overflow
		}
		return sum, nil
	}
	f, _ := a.(float64)
	g, _ := b.(float64)
	if f, g = f+float64(i), g+float64(j); subtract {
		g = -g
	}
	if math.IsInf(f+g, 0) {
		return nil, overflow
	}
	return f + g, nil
}
