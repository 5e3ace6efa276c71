package turn

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/schema"
)

// The actions that only compute, and so end in the turn in which they begin.

func (x *execution) compute(inputs expr.Value, s *scope) *Error {
	var body expr.Value
	var err *Error
	switch x.action.Type {
	case definition.Compose:
		return x.record(Out, value{real: inputs, secret: s.touched() || x.action.SecureInputs})
	case definition.Response:
		return x.respond(inputs)
	case definition.ParseJSON:
		body, err = parseJSON(inputs)
	case definition.Query, definition.Select, definition.Join:
		body, err = x.transform(inputs, s)
	default:
		return x.assign(inputs, s.touched() || x.action.SecureInputs || x.action.SecureOutputs)
	}
	if err != nil {
		return err
	}
	return x.record(Out, value{real: expr.NewObject("body", body), secret: s.touched() || x.action.SecureInputs})
}

func parseJSON(inputs expr.Value) (expr.Value, *Error) {
	content := expr.Field(inputs, "content")
	if _, data, ok := expr.AsBinary(content); ok {
		content = string(data)
	}
	switch text := content.(type) {
	case nil:
		return nil, failure(badRequest, "content is null: give JSON, or a string that holds it")
	case string:
		var err error
		if content, err = expr.Parse([]byte(text)); err != nil {
			return nil, failure("InvalidJSON", "content is not JSON: %v", err)
		}
	}
	if err := schema.Validate(expr.Field(inputs, "schema"), content); err != nil {
		return nil, failure("ValidationFailed", "%v", err)
	}
	return content, nil
}

func (x *execution) transform(inputs expr.Value, s *scope) (expr.Value, *Error) {
	from, ok := expr.Field(inputs, "from").([]expr.Value)
	if !ok {
		return nil, failure(badRequest, "from is of type %s: give an array", expr.TypeName(expr.Field(inputs, "from")))
	}
	results, size := []expr.Value{}, 0
	var joined strings.Builder
	separator := expr.Text(expr.Field(inputs, "joinWith"))
	for i := range from {
		s.item = &from[i]
		switch x.action.Type {
		case definition.Query:
			if holds, err := s.holds(x.action.Condition); err != nil {
				return nil, err
			} else if holds {
				results = append(results, from[i])
			}
		case definition.Select:
			v, err := s.eval(x.action.Expression)
			if err != nil {
				return nil, err
			}
			results, size = append(results, v), size+len(expr.Marshal(v))
		default:
			if i > 0 {
				joined.WriteString(separator)
			}
			joined.WriteString(expr.Text(from[i]))
			size = joined.Len()
		}
		if size > MaxValue {
			return nil, tooLarge(size)
		}
	}
	if x.action.Type == definition.Join {
		return joined.String(), nil
	}
	return results, nil
}

func (x *execution) respond(inputs expr.Value) *Error {
	run, status := x.t.run, http.StatusOK
	if code := expr.Field(inputs, "statusCode"); code != nil {
		status, _ = strconv.Atoi(expr.Text(code))
		if status < 200 || status > 599 || status/100 == 3 {
			return failure("InvalidResponseStatusCode", "statusCode is %.40q: use one of 2xx, 4xx and 5xx", expr.Text(code))
		}
	}
	headers := expr.Field(inputs, "headers")
	if _, err := Header(headers); err != nil {
		return failure(badRequest, "%v", err)
	}
	if run.Replied {
		return failure("ActionResponseAlreadyDefined", "the run has responded already: let only one Response action run")
	}
	if run.Replied = true; run.Awaited {
		x.t.save(ReplyKey(run.ID), Reply{status, expr.JSON{Value: headers}, expr.JSON{Value: expr.Field(inputs, "body")}})
	}
	return nil
}
