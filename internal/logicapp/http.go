package logicapp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
	"github.com/peeklock/peeklock/internal/outbound"
)

// RequestTime bounds an HTTP call that a run makes, and the wait of one that it answers. It is real time.
const RequestTime = 120 * time.Second

const maxRetryAfter = 24 * time.Hour

// request makes one HTTP call. Its headers name the run, unless that is nil.
func (f *flow) request(ctx context.Context, call *turn.Call, run *turn.Run) turn.Outcome {
	request, err := f.newRequest(ctx, call)
	if err != nil {
		return turn.Outcome{Error: &turn.Error{Code: "BadRequest", Message: err.Error()}}
	}
	if run != nil {
		stamp(request.Header, f.name, run.ID, run.TrackingID)
	}
	reply, err := f.service.client.Do(request, outbound.Limits{Timeout: RequestTime, MaxReply: turn.MaxValue})
	if err != nil {
		code, passing := "ConnectionFailed", true
		switch {
		case errors.Is(err, outbound.ErrRefused):
			code, passing = "BadRequest", false
		case errors.Is(err, outbound.ErrReplyTooLarge):
			code, passing = "ContentTooLarge", false
		case errors.Is(err, outbound.ErrResolution):
			code = "UnresolvableHostName"
		case errors.Is(err, outbound.ErrTimeout):
			code = "RequestTimedOut"
		}
		return turn.Outcome{Error: &turn.Error{Code: code, Message: err.Error()}, Passing: passing}
	}
	body, _ := ReadBody(reply.Header.Get("Content-Type"), reply.Body) // bad JSON is kept as text
	outputs := expr.NewObject("statusCode", reply.Status, "headers", HeaderValue(reply.Header))
	if len(reply.Body) > 0 {
		outputs.Set("body", body)
	}
	o := turn.Outcome{Status: reply.Status, Outputs: expr.JSON{Value: outputs}}
	if location := reply.Header.Get("Location"); location != "" {
		if to, err := request.URL.Parse(location); err == nil {
			o.Location = to.String()
		}
	}
	if d, ok := outbound.RetryAfter(reply.Header); ok {
		o.After = f.now().Add(min(d, maxRetryAfter))
	}
	return o
}

// stamp adds the headers by which Azure says which run is speaking.
func stamp(header http.Header, workflow, run, trackingID string) {
	for name, value := range map[string]string{"x-ms-workflow-name": workflow, "x-ms-workflow-run-id": run, "x-ms-client-tracking-id": trackingID} {
		if header.Get(name) == "" && !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f }) {
			header.Set(name, value)
		}
	}
}

// newRequest keeps the URL out of its errors, since it may hold a key.
func (f *flow) newRequest(ctx context.Context, call *turn.Call) (*http.Request, error) {
	field := func(key string) expr.Value { return expr.Field(call.Inputs.Value, key) }
	to, err := addressOf(expr.Text(field("uri")), field("queries"))
	if err != nil {
		return nil, err
	}
	header, err := turn.Header(field("headers"))
	if err != nil {
		return nil, err
	}
	authorization, err := turn.Authorization(field("authentication"))
	if err != nil {
		return nil, err
	}
	for name, value := range map[string]string{"Authorization": authorization, "Cookie": expr.Text(field("cookie"))} {
		if value != "" {
			header.Set(name, value)
		}
	}
	method, body := strings.ToUpper(expr.Text(field("method"))), field("body")
	if call.Poll != "" {
		first := to
		if to, err = addressOf(call.Poll, nil); err != nil {
			return nil, err
		}
		if method, body = http.MethodGet, nil; to.Scheme != first.Scheme || !strings.EqualFold(to.Host, first.Host) {
			clear(header) // any of them may be a key, and was meant for the first host
		}
		header.Del("Content-Type")
	}
	if err := f.service.client.Check(to.String()); err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, to.String(), bytes.NewReader(WriteBody(header, body)))
	if err != nil || method == "" {
		return nil, errors.New("the method cannot be sent: use one such as GET or POST")
	}
	request.Header = header
	return request, nil
}

func addressOf(uri string, queries expr.Value) (*url.URL, error) {
	to, err := url.Parse(strings.ReplaceAll(strings.TrimSpace(uri), " ", "%20"))
	if err != nil {
		return nil, errors.New("the uri is no address: pass the values within it through encodeUriComponent()")
	}
	pairs, ok := queries.(*expr.Object)
	if !ok && queries != nil {
		return nil, fmt.Errorf("queries is of type %s: give an object", expr.TypeName(queries))
	}
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	for name, v := range pairs.All() {
		to.RawQuery = strings.TrimPrefix(to.RawQuery+"&"+escape(name)+"="+escape(expr.Text(v)), "&")
	}
	return to, nil
}

// HeaderValue is headers, or a query, as a workflow sees them.
func HeaderValue(header map[string][]string) *expr.Object {
	o := expr.NewObject()
	for _, name := range slices.Sorted(maps.Keys(header)) {
		o.Set(strings.ToValidUTF8(name, "\ufffd"), strings.ToValidUTF8(strings.Join(header[name], ","), "\ufffd"))
	}
	return o
}

// ReadBody is a body as a workflow sees it: JSON as its value, text as a string,
// and all else in Azure's envelope. With an error about JSON it returns the text.
func ReadBody(contentType string, data []byte) (v expr.Value, err error) {
	kind, _, _ := mime.ParseMediaType(contentType)
	isJSON := kind == "application/json" || kind == "text/json" || strings.HasSuffix(kind, "+json")
	if len(data) == 0 {
		return nil, nil
	} else if isJSON {
		if v, err = expr.Parse(bytes.TrimPrefix(data, []byte("\ufeff"))); err == nil {
			return v, nil
		}
	}
	if (isJSON || kind == "" || strings.HasPrefix(kind, "text/")) && utf8.Valid(data) {
		return string(data), err
	}
	return expr.Binary(cmp.Or(contentType, "application/octet-stream"), data), err
}

// WriteBody is the reverse. It sets the Content-Type, unless the header has one.
func WriteBody(header http.Header, body expr.Value) []byte {
	contentType, data, isBinary := expr.AsBinary(body)
	if text, isText := body.(string); isText {
		contentType, data = "text/plain; charset=utf-8", []byte(text)
	} else if !isBinary && body != nil {
		contentType, data = "application/json; charset=utf-8", expr.Marshal(body)
	}
	if header.Get("Content-Type") == "" && contentType != "" {
		header.Set("Content-Type", contentType)
	}
	return data
}
