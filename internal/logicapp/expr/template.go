package expr

import (
	"fmt"
	"slices"
	"strings"
)

// Template is a JSON value whose expressions have been read. It is safe for concurrent use.
// A nil *Template stands for an absent value: it is the constant null.
type Template struct {
	root       node
	path       string
	references []Reference
}

// Reference is a call by which a template reads something of its run.
type Reference struct {
	Kind     Kind
	Function string // as Azure spells it
	Name     string // the argument, if there is one and it is a literal
	Dynamic  bool   // the argument is computed, so it may name anything
	Path     string
}

// Compile reads the expressions in a value's strings and keys. Path says where the value is, for errors and references.
func Compile(v Value, path string) (*Template, error) {
	return compile(v, path, (*Template).value)
}

// CompileCondition reads a condition: an expression, or a tree such as {"and":[{"less":["@variables('n')",3]}]}.
func CompileCondition(v Value, path string) (*Template, error) {
	t, err := compile(v, path, (*Template).condition)
	if err != nil {
		return nil, err
	}
	if v, constant := t.Constant(); constant && v != true && v != false {
		return nil, &CompileError{Path: path, Message: `a condition is an expression that starts with @, or an object such as {"equals":[1,1]}`}
	}
	return t, nil
}

func compile(v Value, path string, read func(*Template, Value, string) (node, error)) (_ *Template, err error) {
	if err := Check(v); err != nil {
		return nil, &CompileError{Path: path, Message: err.Error()}
	}
	t := &Template{path: path}
	if t.root, err = read(t, v, path); err != nil {
		return nil, err
	}
	return t, nil
}

// References lists what the template may read, whether or not an evaluation gets that far.
func (t *Template) References() []Reference {
	if t == nil {
		return nil
	}
	return slices.Clone(t.references)
}

// Constant gives the template's value, if it holds no expression.
func (t *Template) Constant() (Value, bool) {
	if t == nil {
		return nil, true
	}
	l, ok := t.root.(literal)
	return l.value, ok
}

// Eval gives the template's value, or an [*EvalError].
func (t *Template) Eval(ctx Context) (Value, error) {
	if v, ok := t.Constant(); ok {
		return v, nil
	}
	v, err := t.root.eval(&evaluation{Context: ctx})
	if err == nil {
		err = Check(v)
	}
	if err != nil {
		return nil, locate(err, t.path, "")
	}
	return v, nil
}

// EvalBool gives a condition's value.
func (t *Template) EvalBool(ctx Context) (bool, error) {
	v, err := t.Eval(ctx)
	b, ok := v.(bool)
	if err == nil && !ok {
		err = &EvalError{Err: fmt.Errorf("the condition is of type '%s', but must be of type 'Boolean'", TypeName(v))}
	}
	return b, err
}

func childPath(path, key string) string {
	if path == "" {
		return clip(key)
	}
	return path + "." + clip(key)
}

func (t *Template) value(v Value, path string) (node, error) {
	switch v := v.(type) {
	case string:
		return (&parser{template: t, path: path, text: v}).whole()
	case []Value:
		items, err := t.each(v, path, (*Template).value)
		return fold(array(items), items), err
	case *Object:
		var pairs []node
		for _, m := range v.list() {
			path := childPath(path, m.key)
			key, err := t.key(m.key, path)
			if err != nil {
				return nil, err
			}
			value, err := t.value(m.value, path)
			if err != nil {
				return nil, err
			}
			pairs = append(pairs, key, value)
		}
		return fold(object(pairs), pairs), nil
	}
	return literal{v}, nil
}

// key keeps a key such as @odata.type, which calls nothing, as it is.
func (t *Template) key(key, path string) (node, error) {
	if !strings.ContainsAny(key, "({") && !strings.HasPrefix(key, "@@") {
		return literal{key}, nil
	}
	return t.value(key, path)
}

func (t *Template) each(values []Value, path string, read func(*Template, Value, string) (node, error)) (_ []node, err error) {
	nodes := make([]node, len(values))
	for i, v := range values {
		if nodes[i], err = read(t, v, fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

// fold makes a literal of an array or object whose parts are all literals.
func fold(whole node, parts []node) node {
	for _, part := range parts {
		if _, ok := part.(literal); !ok {
			return whole
		}
	}
	v, err := whole.eval(&evaluation{})
	if err != nil {
		return whole
	}
	return literal{v}
}

func (t *Template) condition(v Value, path string) (node, error) {
	o, ok := v.(*Object)
	if !ok {
		return t.value(v, path)
	}
	if o.Len() != 1 {
		return nil, &CompileError{Path: path, Message: `a condition has one key, its function: join several with {"and":[...]}`}
	}
	name, operand := o.members[0].key, o.members[0].value
	path = childPath(path, name)
	operands, ok := operand.([]Value)
	if !ok {
		operands = []Value{operand}
	}
	read := (*Template).operand
	if slices.Contains([]string{"and", "or", "not"}, strings.ToLower(name)) {
		read = (*Template).condition
	}
	args, err := t.each(operands, path, read)
	if err != nil {
		return nil, err
	}
	n, err := t.bind(name, args, path)
	if err != nil {
		return nil, &CompileError{Path: path, Message: err.Error()}
	}
	return located{n, path, ""}, nil
}

// operand reads what a condition compares: data, unless it has the shape of a call.
func (t *Template) operand(v Value, path string) (node, error) {
	if o, _ := v.(*Object); o.Len() == 1 {
		if _, list := o.members[0].value.([]Value); list && functions()[strings.ToLower(o.members[0].key)] != nil {
			return t.condition(v, path)
		}
	}
	return t.value(v, path)
}

// bind checks a call, and notes it if it is a reference.
func (t *Template) bind(name string, args []node, path string) (node, error) {
	f, err := findFunction(name, len(args))
	if err != nil {
		return nil, err
	}
	if f.kind != "" {
		r := Reference{Kind: f.kind, Function: f.name, Path: path}
		if len(args) > 0 {
			l, constant := args[0].(literal)
			text, ok := l.value.(string)
			if constant && !ok {
				return nil, fmt.Errorf("the function '%s' takes a name in single quotes", f.name)
			}
			r.Name, r.Dynamic = text, !constant
		}
		t.references = append(t.references, r)
	}
	return application{f, args}, nil
}
