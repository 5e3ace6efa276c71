package expr

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestTemplates(t *testing.T) {
	for source, want := range map[string]string{
		`["a@b.c", "@", " @x", "@@x", "@@{x}", "a @@{x} b", "a@@b", ""]`:                  `["a@b.c","@"," @x","@x","@{x}","a @{x} b","a@@b",""]`,
		`["@variables('n')", "@{variables('n')}", "@{null}", "@{'}'}@{ true }!"]`:         `[2,"2","","}True!"]`,
		`"@@{a} is @{variables('who')}"`:                                                  `"@{a} is {\"Name\":\"Ada\",\"tags\":[\"x\"]}"`,
		`"@concat(\n'@{1}',\t'@x'\n) "`:                                                   `"@{1}@x"`,
		`{"z": {"@{parameters('p')}-k": 1.0}, "@item()": 1, "@@id": 2, "@odata.type": 3}`: `{"z":{"text-k":1.0},"inner":1,"@id":2,"@odata.type":3}`,
	} {
		if v, err := evaluate(newWorld(t), parsed(t, source)); err != nil || string(Marshal(v)) != want {
			t.Errorf("%s\n got %s, %v\nwant %s", source, Marshal(v), err, want)
		}
	}
}

func TestCompileErrors(t *testing.T) {
	for _, c := range []struct {
		source   string
		position int
		message  string
	}{
		{"é @{concat(nope(1))}", 12, "'nope' is not defined"},
		{"@xpath(1, 2)", 2, "'xpath' is not supported"},
		{"@ADD(1)", 2, "'add' expects 2 parameter(s), but is given 1"},
		{"@concat()", 2, "at least 1"},
		{"@utcNow(1, 2)", 2, "0 to 1"},
		{"@body(1)", 2, "name in single quotes"},
		{"@1 + 2", 4, "no operators"},
		{"@add(1 2)", 8, "',' or ')'"},
		{"@add(1,)", 8, "expected a function"},
		{`@trim("a")`, 7, "single quotes"},
		{"@trim('a)", 7, "no closing quote"},
		{"@{1", 4, "'}', but the text ends"},
		{"@item()?", 9, "after '?'"},
		{"@item().", 9, "property name"},
		{"@item()[1", 10, "']'"},
		{"@name", 6, "'(' after"},
		{"@1e999", 2, "out of range"},
		{"@" + strings.Repeat("not(", 1000), 2 + 4*MaxDepth, "nested more than"},
		{"@'" + strings.Repeat("a", maxExpression) + "'", 2, "longer than 8192"},
		{"@item()" + strings.Repeat(".a", 1<<20), 2, "longer than 8192"},
	} {
		_, err := Compile(NewObject("body", []Value{c.source}), "inputs")
		e, ok := errors.AsType[*CompileError](err)
		if !ok || e.Path != "inputs.body[0]" || e.Position != c.position || !strings.Contains(e.Error(), c.message) {
			t.Errorf("%.40s: got %v, want %q at %d", c.source, err, c.message, c.position)
		}
	}
}

func TestEvalErrorsSayWhere(t *testing.T) {
	_, err := evaluate(newWorld(t), parsed(t, `{"a": [1, "x @{trim(variables('gone'))}"]}`))
	e, ok := errors.AsType[*EvalError](err)
	if !ok || e.Path != "inputs.a[1]" || e.Expression != "trim(variables('gone'))" || !errors.Is(err, errMissing) {
		t.Errorf("got %v", err)
	}
	if _, err := evaluate(newWorld(t), parsed(t, `{"inner": 1, "@item()": 2}`)); err == nil || !strings.Contains(err.Error(), "'inner' twice") {
		t.Errorf("a repeated key gave %v", err)
	}
}

func TestConditions(t *testing.T) {
	for source, want := range map[string]any{
		`true`:                       true,
		`"@less(variables('n'), 2)"`: false,
		`{"and": [{"less": ["@variables('n')", 3]}, {"not": {"equals": ["@item()", "@null"]}}]}`: true,
		`{"Or": [{"contains": [["a"], "b"]}, {"not": [{"empty": "@item()"}]}, "@false"]}`:        true,
		`{"equals": [{"first": "x"}, "@json('{\"first\":\"x\"}')"]}`:                             true,
		`{"equals": [{"empty": [""]}, true]}`:                                                    true,

		`"equals(1, 1)"`:           "starts with @",
		`null`:                     "starts with @",
		`{}`:                       "one key",
		`{"and": [{"like": [1]}]}`: "if.and[0].like: the template function 'like' is not defined",
		`{"and": [{"less": [1]}]}`: "expects 2",
		`{"less": ["@item()", 1]}`: "at if.less",
		`"@{true}"`:                "of type 'String'",
	} {
		var got bool
		condition, err := CompileCondition(parsed(t, source), "if")
		if err == nil {
			got, err = condition.EvalBool(newWorld(t))
		}
		if part, fails := want.(string); fails && (err == nil || !strings.Contains(err.Error(), part)) || !fails && (err != nil || got != want) {
			t.Errorf("%s: got %v, %v; want %v", source, got, err, want)
		}
	}
}

func TestReferencesAndConstants(t *testing.T) {
	template, err := Compile(parsed(t, `{"@{item()}": "@if(true, BODY('A'), variables(parameters('p')))", "b": ["@triggerBody()?[items('L')]"]}`), "")
	want := []Reference{
		{Kind: Item, Function: "item", Path: "@{item()}"},
		{Kind: Action, Function: "body", Name: "A", Path: "@{item()}"},
		{Kind: Parameter, Function: "parameters", Name: "p", Path: "@{item()}"},
		{Kind: Variable, Function: "variables", Dynamic: true, Path: "@{item()}"},
		{Kind: Trigger, Function: "triggerBody", Path: "b[0]"},
		{Kind: LoopItem, Function: "items", Name: "L", Path: "b[0]"},
	}
	if _, constant := template.Constant(); err != nil || constant || !slices.Equal(template.References(), want) {
		t.Errorf("got %+v, constant %v, %v", template.References(), constant, err)
	}
	template, _ = Compile(parsed(t, `{"a": ["@@b"]}`), "")
	if v, constant := template.Constant(); !constant || Text(v) != `{"a":["@b"]}` {
		t.Errorf("got %s, constant %v", Text(v), constant)
	}
}

func TestLimitsOfEvaluation(t *testing.T) {
	var vast, deep Value = strings.Repeat("a", 1<<20), nil
	big := vast
	for range 60 {
		vast = []Value{vast, vast}
	}
	for range MaxDepth {
		deep = []Value{deep}
	}
	w := &world{known: NewObject("variables/big", big, "variables/vast", vast, "variables/deep", deep, "variables/commas", strings.Repeat(",", 7<<20))}
	for source, want := range map[string]error{
		"@replace(variables('big'), 'a', variables('big'))":   errSize,
		"@join(range(0, 1000), variables('big'))":             errSize,
		"@split(variables('commas'), ',')":                    errSize,
		"@variables('vast')":                                  errSize,
		"@string(variables('vast'))":                          errSize,
		"@json('[]')[variables('vast')]":                      errSize,
		strings.Repeat("@{variables('big')}", 101):            errSize,
		"@createArray(variables('deep'))":                     errDepth,
		strings.Repeat("@{equals(variables('big'), 1)}", 513): errWork,
	} {
		if _, err := evaluate(w, source); !errors.Is(err, want) {
			t.Errorf("%.60s: got %v, want %v", source, err, want)
		}
	}
}

func FuzzEval(f *testing.F) {
	for line := range strings.Lines(results) {
		source, _, _ := strings.Cut(line, " => ")
		f.Add("@" + source)
	}
	f.Add("a @{item()} @@{b}")
	known := newWorld(f).known
	f.Fuzz(func(t *testing.T, source string) {
		v, err := evaluate(&world{known: known}, strings.ToValidUTF8(source, ""))
		if err != nil {
			return
		}
		var stored JSON
		if err := stored.UnmarshalJSON(Marshal(v)); err != nil || !same(v, stored.Value) {
			t.Fatalf("%q does not survive being stored: %v", v, err)
		}
	})
}
