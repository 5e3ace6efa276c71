package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/faults"
	"github.com/peeklock/peeklock/internal/wire"
)

var rewrite = flag.Bool("rewrite", false, "write openapi.json from the routes and package wire")

type object = map[string]any

// operations give each route its id and its description, whose first sentence is the summary.
var operations = map[string][2]string{
	"GET /info":         {"getInfo", "Describe the server."},
	"GET /config":       {"getConfig", "Export the topology as a Config.json. An entity's keys are named, without their secrets."},
	"GET /cluster":      {"getCluster", "List a cluster's nodes, and the owner of each entity."},
	"GET /backup":       {"getBackup", "Stream a backup of the whole store."},
	"GET /openapi.json": {"getOpenAPI", "Get this file. It needs no key."},

	"GET /entities":  {"listEntities", "List entities with their figures. Above 500 entities the figures may be a second old, but always include the changes made through this API."},
	"POST /entities": {"createEntity", "Create a queue, topic or subscription."},
	"GET /entity":    {"getEntity", "Get an entity's settings and figures."},
	"PATCH /entity":  {"updateEntity", "Change some of an entity's settings."},
	"DELETE /entity": {"deleteEntity", "Delete an entity with its messages."},
	"POST /purge":    {"purge", "Delete all of a queue's messages. Its dead letters stay, unless the path names them."},
	"GET /sessions":  {"listSessions", "List sessions. Those that are held come first."},

	"GET /rules":      {"listRules", "List a subscription's rules."},
	"POST /rules":     {"addRule", "Add a rule."},
	"PUT /rules":      {"replaceRule", "Replace the rule of that name."},
	"DELETE /rules":   {"removeRule", "Remove a rule."},
	"POST /rules/try": {"tryRules", "Say whether rules match a message, and why. Nothing is sent."},

	"GET /messages":          {"browse", "Browse messages without locking them. A page may be short or empty before the end: go on while the answer has next."},
	"POST /messages":         {"send", "Send messages, all or none."},
	"GET /message":           {"inspect", "Get one message whole, with its timeline and a diagnosis."},
	"POST /messages/receive": {"receive", "Receive and lock messages. If none comes in time, the list is empty."},
	"POST /messages/settle":  {"settle", "Settle locked messages. Each succeeds or fails alone, and a refusal says how many failed."},

	"GET /dead-letters":          {"listReasons", "Group dead letters by reason. Go on while the answer has next, and add the parts up."},
	"PUT /dead-letters/note":     {"setNote", "Keep a note for a reason."},
	"DELETE /dead-letters/note":  {"removeNote", "Remove the note for a reason."},
	"POST /dead-letters/replay":  {"replay", "Put dead letters back where they died. Each call is one commit."},
	"POST /dead-letters/discard": {"discard", "Delete dead letters. Each call is one commit."},

	"GET /clock":          {"getClock", "Read the broker's clock."},
	"POST /clock/advance": {"advanceClock", "Move the clock on. It answers once everything that came due has happened. It needs --dev."},
	"POST /clock/freeze":  {"freezeClock", "Stop the clock. It needs --dev."},
	"POST /clock/resume":  {"resumeClock", "Let the clock run again. It needs --dev."},
	"POST /reset":         {"reset", "Remove all messages, locks, session state and duplicate history. The topology stays. It needs --dev."},
	"GET /faults":         {"listFaults", "List the faults. It needs --dev."},
	"POST /faults":        {"addFault", "Add a fault. It needs --dev."},
	"DELETE /faults":      {"removeFaults", "Remove one fault, or all. It needs --dev."},
}

// parameters give a type, with ! if it is required, and a description. A key may name a route.
var parameters = map[string][2]string{
	"path":   {"!string", "Such as orders, events/Subscriptions/audit or, for messages, orders/$DeadLetterQueue."},
	"search": {"string", "A part of the path, in any letter case."},
	"kind":   {"string", "queue, topic or subscription."},
	"topic":  {"string", "Only this topic's subscriptions."},
	"sort":   {"string", "name, the default, or active, dead or oldest, the most first."},
	"skip":   {"integer", "How many to pass over."},
	"name":   {"!string", "The rule's name."},
	"id":     {"integer", "The fault's id. Without it, all are removed."},

	"limit":               {"integer", "100 unless given, and at most 1,000."},
	"GET /entities limit": {"integer", "100 unless given, and at most 10,000."},
	"GET /rules limit":    {"integer", "100 unless given, and at most 2,000."},
	"GET /messages limit": {"integer", "50 unless given, and at most 1,000."},

	"state":           {"string", "active, locked, delayed, deferred or scheduled, or several with commas."},
	"from":            {"integer", "The least sequence number: the last answer's next."},
	"bodyLimit":       {"integer", "Cut each body to this many bytes."},
	"reason":          {"string", "The dead-letter reason. An empty one picks those that have none."},
	"messageId":       {"string", "Only messages with this id."},
	"correlationId":   {"string", "Only messages with this correlation id."},
	"contractVersion": {"string", "Only messages with this contract version."},
	"since":           {"string", "Only messages enqueued at or after this RFC 3339 time."},
	"before":          {"string", "Only messages enqueued before this RFC 3339 time."},
	"where":           {"string", "Only messages that match this SQL filter."},
	"sequence":        {"!integer", "The sequence number."},
	"max":             {"integer", "The most messages to take: 1 unless given, and at most 1,000."},
	"wait":            {"string", "How long to wait for the first, such as 30s: not at all unless given, and at most 1h."},
	"session":         {"string", "Receive from this session, and hold it until these messages are settled."},

	"DELETE /dead-letters/note reason": {"!string", "The note's reason."},
}

// needed are the fields that a request must have. An answer has all that are not marked omitempty.
var needed = map[string][]string{
	"NewEntity": {"kind", "path"}, "SQL": {"expression"}, "Sending": {"messages"}, "Settling": {"lockTokens", "outcome"},
	"Advance": {"by"}, "Fault": {"kind"},
}

// author writes the file.
type author struct {
	*testing.T
	comments map[string]string // by "Type" and "Type.Field"
	schemas  object
	embedded map[string]bool
}

func (a *author) readComments() {
	files, _ := filepath.Glob("../wire/*.go")
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			a.Fatal(err)
		}
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.GenDecl); ok && decl.Tok == token.TYPE {
				spec := decl.Specs[0].(*ast.TypeSpec)
				a.comments[spec.Name.Name] = prose(decl.Doc)
				if s, ok := spec.Type.(*ast.StructType); ok {
					for _, field := range s.Fields.List {
						for _, name := range field.Names {
							a.comments[spec.Name.Name+"."+name.Name] = prose(cmp.Or(field.Doc, field.Comment))
						}
					}
				}
			}
		}
	}
}

func prose(c *ast.CommentGroup) string {
	return strings.NewReplacer("[", "", "]", "").Replace(strings.Join(strings.Fields(c.Text()), " "))
}

func ref(name string) object { return object{"$ref": "#/components/schemas/" + name} }

func (a *author) schema(t reflect.Type, isRequest bool) object {
	switch t {
	case reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case reflect.TypeFor[[]byte]():
		return object{"type": "string", "contentEncoding": "base64"}
	case reflect.TypeFor[json.RawMessage]():
		return ref("Value")
	}
	switch t.Kind() {
	case reflect.Pointer:
		return a.schema(t.Elem(), isRequest)
	case reflect.String:
		return object{"type": "string"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Int, reflect.Int64, reflect.Uint64:
		return object{"type": "integer", "format": "int64"}
	case reflect.Float64:
		return object{"type": "number"}
	case reflect.Slice:
		return object{"type": "array", "items": a.schema(t.Elem(), isRequest)}
	case reflect.Map:
		if t.Name() == "" {
			return object{"type": "object", "additionalProperties": a.schema(t.Elem(), isRequest)}
		}
		a.schemas[t.Name()] = object{"type": "object", "description": a.comments[t.Name()], "additionalProperties": a.schema(t.Elem(), isRequest)}
	case reflect.Struct:
		if a.schemas[t.Name()] == nil || isRequest {
			a.schemas[t.Name()] = a.structure(t, isRequest)
		}
	default:
		a.Fatalf("%v has no schema", t)
	}
	return ref(t.Name())
}

func (a *author) structure(t reflect.Type, isRequest bool) object {
	properties, required := object{}, needed[t.Name()]
	var add func(t reflect.Type)
	add = func(t reflect.Type) {
		for field := range t.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.Anonymous {
				a.embedded[field.Type.Name()] = true
				add(field.Type)
				continue
			}
			s := a.schema(field.Type, isRequest)
			if strings.HasPrefix(t.Name(), "Grid") { // its raw JSON is Azure's, not an AMQP value
				switch field.Type {
				case reflect.TypeFor[json.RawMessage]():
					s = object{"type": "object"}
				case reflect.TypeFor[[]json.RawMessage]():
					s["items"] = object{"type": "object"}
				}
			}
			if comment := a.comments[t.Name()+"."+field.Name]; comment != "" {
				s["description"] = comment
			}
			if properties[name] = s; options == "" && !isRequest {
				required = append(required, name)
			}
		}
	}
	add(t)
	s := object{"type": "object", "description": a.comments[t.Name()], "properties": properties}
	if isRequest {
		s["additionalProperties"] = false
	}
	if required != nil {
		s["required"] = required
	}
	return s
}

func asJSON(schema object) object { return object{"application/json": object{"schema": schema}} }

func (a *author) operation(r route) object {
	key := r.method + " " + r.path
	about, ok := operations[key]
	if !ok {
		a.Errorf("%s has no description", key)
	}
	summary, rest, _ := strings.Cut(about[1], ". ")
	answer := object{"description": http.StatusText(r.status)}
	op := object{
		"operationId": about[0], "summary": strings.TrimSuffix(summary, "."),
		"responses": object{strconv.Itoa(r.status): answer, "default": object{"$ref": "#/components/responses/Refusal"}},
	}
	if rest != "" {
		op["description"] = rest
	}
	switch r.out {
	case reflect.TypeFor[none]():
	case reflect.TypeFor[[]byte]():
		answer["content"] = object{"application/octet-stream": object{}}
	case reflect.TypeFor[json.RawMessage]():
		answer["content"] = asJSON(object{"type": "object"})
	default:
		answer["content"] = asJSON(a.schema(r.out, false))
	}
	if r.in != reflect.TypeFor[none]() {
		op["requestBody"] = object{"required": true, "content": asJSON(a.schema(r.in, true))}
	}
	if prefix+r.path == openAPIPath {
		op["security"] = []object{}
	}
	var list []object
	for part := range strings.SplitSeq(r.path, "/") {
		if name := strings.Trim(part, "{}"); name != part {
			list = append(list, object{"name": name, "in": "path", "required": true, "description": parameters[part][1], "schema": object{"type": "string"}})
			op["parameters"] = list
		}
	}
	for _, name := range r.parameters {
		p := cmp.Or(parameters[key+" "+name], parameters[name])
		kind, required := strings.CutPrefix(p[0], "!")
		if list = append(list, object{"name": name, "in": "query", "required": required, "description": p[1], "schema": object{"type": kind}}); kind == "" {
			a.Errorf("%s: the parameter %s has no description", key, name)
		}
		op["parameters"] = list
	}
	return op
}

var valueSchema = object{
	"description": "A property's value, or an AMQP value as a body.",
	"oneOf": []object{
		{"type": []string{"string", "number", "boolean", "null"}},
		{"type": "array", "items": ref("Value"), "description": "A list. Only a request has this form."},
		{"type": "object", "required": []string{"type", "value"}, "additionalProperties": false, "properties": object{
			"type":  object{"enum": strings.Split(wire.ValueTypes, ", ")},
			"value": object{"description": "A string; but an array of values for a list, and an object of values for a map. Binary is base64, and so is amqp: the encoding of a value that has no other type here."},
		}},
	},
}

func (a *author) document(all []route) object {
	paths := map[string]object{}
	for _, r := range all {
		if paths[prefix+r.path] == nil {
			paths[prefix+r.path] = object{}
		}
		paths[prefix+r.path][strings.ToLower(r.method)] = a.operation(r)
	}
	return object{
		"openapi": "3.1.0",
		"info": object{"title": "Peeklock", "version": "1", "description": "Every route needs the Manage right on the namespace, unless the server runs with --dev. " +
			"Times are by the broker's clock. Durations are written as 1m0s; 73h, 3d and ISO 8601 are read too. Unknown fields and parameters are refused."},
		"servers":  []object{{"url": "/"}},
		"security": []object{{"signature": []string{}}, {"bearer": []string{}}},
		"paths":    paths,
		"components": object{
			"schemas": a.schemas,
			"responses": object{"Refusal": object{"content": asJSON(a.schema(reflect.TypeFor[wire.Problem](), false)), "description": "400 a bad request, 401 no Manage right, " +
				"403 a test control without --dev, 404 not found, 405 a wrong method, 409 a conflict, 410 a lost lock, 413 too large, 500 an unknown outcome, 503 try again."}},
			"securitySchemes": object{
				"signature": object{"type": "apiKey", "in": "header", "name": "Authorization", "description": "SharedAccessSignature sr=...&sig=...&se=...&skn=..."},
				"bearer":    object{"type": "http", "scheme": "bearer"},
			},
		},
	}
}

func TestTheOpenAPIFileAgreesWithTheCode(t *testing.T) {
	a := &author{t, map[string]string{}, object{"Value": valueSchema}, map[string]bool{}}
	a.readComments()
	all := slices.Concat(routes, []route{
		declare[none, []byte]("GET /backup", "", http.StatusOK), declare[none, json.RawMessage]("GET /openapi.json", "", http.StatusOK),
	})
	want := append(must(json.MarshalIndent(a.document(all), "", "  ")), '\n')

	f := serve(t, Options{})
	served := 0
	for path, methods := range f.api.paths {
		if strings.HasPrefix(path, prefix) {
			served += len(methods)
		}
	}
	if served != len(all) || len(operations) != len(all) {
		t.Errorf("%d routes are served, %d declared and %d described", served, len(all), len(operations))
	}
	for name := range a.comments {
		if ast.IsExported(name) && !strings.Contains(name, ".") && name != "Refusal" && a.schemas[name] == nil && !a.embedded[name] {
			t.Errorf("no route has wire.%s", name)
		}
	}
	if *rewrite {
		check(os.WriteFile("openapi.json", want, 0o644))
	} else if got := get(f.api, openAPIPath, "127.0.0.1", "").Body.Bytes(); !bytes.Equal(bytes.ReplaceAll(got, []byte("\r"), nil), want) {
		t.Error("openapi.json is out of date: run go test ./internal/api -run OpenAPI -rewrite, and read the difference")
	}
}

func TestTheOpenAPIFileNamesEveryKindOfFault(t *testing.T) {
	for _, kind := range faults.Kinds() {
		if !bytes.Contains(openAPI, []byte(kind)) {
			t.Errorf("%s is missing: add it to the comment of wire.Fault.Kind", kind)
		}
	}
}
