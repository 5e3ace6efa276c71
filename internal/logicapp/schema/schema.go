// Package schema checks values against the JSON schemas of workflows. A schema is
// a value, or a string of JSON. One that names no draft is of draft 4, as in Azure.
// No other schema is ever loaded.
package schema

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// Check returns an error for a schema that nothing can be checked against. It may be nil.
func Check(schema expr.Value) error {
	if schema == nil {
		return nil
	}
	_, err := compile(schema)
	return err
}

// Validate checks a value against a schema, which may be nil.
func Validate(schema, v expr.Value) error {
	if schema == nil {
		return nil
	}
	compiled, err := compile(schema)
	if err != nil {
		return err
	}
	plain, err := jsonschema.UnmarshalJSON(bytes.NewReader(expr.Marshal(v)))
	if err == nil {
		err = compiled.Validate(plain)
	}
	if err == nil {
		return nil
	}
	_, faults, _ := strings.Cut(err.Error(), "\n") // the first line names the schema
	return fmt.Errorf("the JSON does not fit the schema:\n%.2048s", faults)
}

const url = "schema:///workflow"

func compile(schema expr.Value) (*jsonschema.Schema, error) {
	doc, err := jsonschema.UnmarshalJSON(strings.NewReader(expr.Text(schema)))
	if err != nil {
		return nil, fmt.Errorf("the schema is not JSON (%w): write it as an object", err)
	}
	relax(doc)
	c := jsonschema.NewCompiler()
	c.DefaultDraft(jsonschema.Draft4)
	c.UseLoader(jsonschema.SchemeURLLoader{}) // the default one reads files
	if err := c.AddResource(url, doc); err != nil {
		return nil, explain(err)
	}
	compiled, err := c.Compile(url)
	return compiled, explain(err)
}

// explain gives one line. Of a tree of faults, the first leaf names the place.
func explain(err error) error {
	if err == nil {
		return nil
	} else if other, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return fmt.Errorf(`the schema refers to %.200q, which is not read: copy that under "definitions"`, other.URL)
	} else if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = invalid.Err
	}
	fault, _ := errors.AsType[*jsonschema.ValidationError](err)
	for ; fault != nil && len(fault.Causes) > 0; err = fault {
		fault = fault.Causes[0]
	}
	text := strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), url, "")), " ")
	return fmt.Errorf("the schema cannot be used (%.300s): correct it", text)
}

// relax rewrites what Azure takes and draft 4 forbids: the designer's "required": [],
// and draft 3's "type": "any" and "required": true. It reports the last.
func relax(doc any) (required bool) {
	if list, ok := doc.([]any); ok {
		for _, inner := range list {
			relax(inner)
		}
	}
	schema, ok := doc.(map[string]any)
	if !ok {
		return false
	}
	relaxType(schema)
	names, isList := schema["required"].([]any)
	required, isFlag := schema["required"].(bool)
	for key, inner := range schema {
		switch members, _ := inner.(map[string]any); key {
		case "enum", "const", "default", "examples": // data
		case "properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas":
			for _, name := range slices.Sorted(maps.Keys(members)) {
				if relax(members[name]) && key == "properties" && !slices.Contains(names, any(name)) {
					names = append(names, name)
				}
			}
		default:
			relax(inner)
		}
	}
	if len(names) > 0 {
		schema["required"] = names
	} else if isList || isFlag {
		delete(schema, "required")
	}
	return required
}

// relaxType also puts the names in lower case.
func relaxType(schema map[string]any) {
	types, _ := schema["type"].([]any)
	if name, ok := schema["type"].(string); ok {
		schema["type"] = strings.ToLower(name)
	}
	for i, kind := range types {
		if name, ok := kind.(string); ok {
			types[i] = strings.ToLower(name)
		}
	}
	if schema["type"] == "any" || slices.Contains(types, "any") {
		delete(schema, "type")
	}
}
