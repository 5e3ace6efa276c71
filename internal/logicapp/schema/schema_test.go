package schema

import (
	"testing"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

func TestOlderSpellingsKeepTheirMeaning(t *testing.T) {
	for _, c := range []struct{ schema, fits, misfit string }{
		{`{"type": "Object", "required": []}`, `{}`, `[]`},
		{`{"type": ["String", "null"]}`, `null`, `1`},
		{`{"properties": {"a": {"type": "any", "required": true}, "b": {"required": false}}}`, `{"a": 1}`, `{"b": 1}`},
		{`{"required": ["a"], "properties": {"a": {"required": true}, "b": {"required": true}}}`, `{"a": 1, "b": 1}`, `{"b": 1}`},
		{`{"properties": {"enum": {"type": "Integer", "required": []}, "type": {"type": ["any"]}}}`, `{"enum": 1, "type": 1}`, `{"enum": ""}`},
		{`{"enum": [{"type": "Any", "required": []}]}`, `{"type": "Any", "required": []}`, `{}`},
		{`{"$schema": "http://json-schema.org/draft-07/schema#", "exclusiveMinimum": 1}`, `2`, `1`},
	} {
		for text, want := range map[string]bool{c.fits: true, c.misfit: false} {
			v, _ := expr.Parse([]byte(text))
			if err := Validate(c.schema, v); (err == nil) != want {
				t.Errorf("%s against %s: %v", text, c.schema, err)
			}
		}
	}
}
