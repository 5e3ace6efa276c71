package turn

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// Validate checks a value against a JSON schema, which may be nil, or a string of
// JSON. A schema that names no draft is of draft 4, as in Azure. It loads no other schema.
func Validate(schema, v expr.Value) error {
	if schema == nil {
		return nil
	}
	compiled, err := compileSchema(schema)
	if err != nil {
		return fmt.Errorf("the schema cannot be used: %w", err)
	}
	plain, err := jsonschema.UnmarshalJSON(bytes.NewReader(expr.Marshal(v)))
	if err == nil {
		err = compiled.Validate(plain)
	}
	if err == nil {
		return nil
	}
	_, faults, _ := strings.Cut(err.Error(), "\n") // the first line names the schema
	return errors.New("the JSON does not fit the schema:\n" + cut(faults, 2<<10))
}

func compileSchema(schema expr.Value) (*jsonschema.Schema, error) {
	const url = "schema:///workflow"
	doc, err := jsonschema.UnmarshalJSON(strings.NewReader(expr.Text(schema)))
	if err != nil {
		return nil, err
	}
	c := jsonschema.NewCompiler()
	c.DefaultDraft(jsonschema.Draft4)
	c.UseLoader(jsonschema.SchemeURLLoader{}) // the default one reads files
	if err := c.AddResource(url, relax(doc)); err != nil {
		return nil, err
	}
	return c.Compile(url)
}

// relax drops the "required": [] that Azure's designer writes, and draft 4 forbids.
func relax(doc any) any {
	switch doc := doc.(type) {
	case map[string]any:
		if names, ok := doc["required"].([]any); ok && len(names) == 0 {
			delete(doc, "required")
		}
		for key, inner := range doc {
			if key != "enum" {
				relax(inner)
			}
		}
	case []any:
		for _, inner := range doc {
			relax(inner)
		}
	}
	return doc
}
