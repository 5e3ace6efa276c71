package definition

import (
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// settingPrefix is how Azure passes app settings in the environment. No other
// variable is read, so a workflow cannot see the server's keys.
const settingPrefix = "APPSETTING_"

// surroundings is what a project's other files give to its workflows, by names in lower case.
type surroundings struct {
	parameters  map[string]supplied
	settings    map[string]string
	connections map[string]connection
	mappings    map[string]mapping

	incomplete bool      // a file could not be read, so a missing name proves nothing
	restored   *Snapshot // if it stands for all of the files
}

// surroundings takes each file from the first folder that has it.
func (l *loader) surroundings(homes []folder) *surroundings {
	s := &surroundings{settings: map[string]string{}, connections: map[string]connection{}, mappings: map[string]mapping{}}
	open := func(name string) value {
		for _, home := range homes {
			if file := home.find(name); file != "" {
				return l.read(file)
			}
		}
		return value{}
	}
	before := l.Errors
	l.appSettings(open("local.settings.json"), s)
	s.parameters = l.supplied(open("parameters.json"), true)
	l.mappings(open("peeklock.json"), s)
	s.incomplete = l.Errors > before

	// These two are Azure's own, and a workflow can do without them.
	strict := l.reader
	l.reader = reader{new(jsonfile.Report)}
	connections, host := open("connections.json"), open("host.json")
	for _, p := range l.Sorted(nil) {
		p.Warning = true
		strict.Add(p, "ignored, since %s", p.Text)
	}
	l.reader = strict
	s.readConnections(connections)
	for _, v := range append(host.peek("extensions", "workflow", "settings").children(), host.peek("extensions", "serviceBus")) {
		if v.present() {
			l.warn(v, "%.90q has no effect: the limits and defaults are fixed", v.Key)
		}
	}
	return s
}

func (r reader) appSettings(root value, s *surroundings) {
	if encrypted := root.peek("IsEncrypted"); strings.EqualFold(encrypted.word(), "true") {
		r.fail(encrypted, "the values are encrypted: run func settings decrypt")
	} else if root.given() && len(root.Children) > 0 && !root.peek("Values").given() {
		r.warn(root, `it has no "Values": put the app settings in an object of that name`)
	}
	for _, v := range r.named(root.peek("Values")) {
		if v.present() {
			s.settings[strings.ToLower(v.Key)] = expr.Text(r.data(v))
		}
	}
	for _, variable := range os.Environ() {
		name, text, _ := strings.Cut(variable, "=")
		if name, ok := strings.CutPrefix(name, settingPrefix); ok {
			s.settings[strings.ToLower(name)] = text
		}
	}
}

func (s *surroundings) readConnections(root value) {
	for _, v := range root.peek("managedApiConnections").children() {
		if id := v.peek("api", "id").word(); id != "" {
			s.connections[strings.ToLower(v.Key)] = connection{Connector: connectorOf(id)}
		}
	}
	for _, v := range root.peek("serviceProviderConnections").children() {
		if topic := topicOf(s.fill(v.peek("parameterValues", "topicEndpoint").word())); topic != "" {
			s.connections[strings.ToLower(v.Key)] = connection{Connector: connectorOf(v.peek("serviceProvider", "id").word()), Topic: topic}
		}
	}
}

// connectorOf takes a connector's name from the end of its resource id.
func connectorOf(id string) string { return strings.ToLower(path.Base(id)) }

// topicOf takes a topic's name from its endpoint, which is ours or Azure's.
func topicOf(endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil {
		return ""
	} else if rest, ok := strings.CutSuffix(strings.TrimSuffix(u.Path, "/"), "/api/events"); ok && rest != "" {
		return path.Base(rest)
	} else if strings.Contains(u.Hostname(), ".eventgrid.") {
		name, _, _ := strings.Cut(u.Hostname(), ".")
		return name
	}
	return ""
}

// fill evaluates text that may read app settings. It gives "" if that fails.
func (s *surroundings) fill(text string) string {
	t, err := expr.Compile(text, "")
	if err != nil {
		return ""
	}
	v, _ := t.Eval(constants{settings: s.settings})
	return expr.Text(v)
}

func (r reader) mappings(root value, s *surroundings) {
	for _, v := range r.named(r.object(root, "peeklock.json", "connectors")["connectors"]) {
		v, before := v.about("connector", v.Key), r.Errors
		given := r.object(v, "a mapping", "url result trigger topic")
		m := mapping{URL: s.fill(given["url"].word()), Topic: s.fill(given["topic"].word())}
		m.Request = choose(r, given["trigger"], "a stand-in for a trigger", Request) != ""
		if given["result"].present() {
			m.Result = r.result(given["result"])
		}
		switch u, err := url.Parse(m.URL); {
		case r.Errors > before:
		case given["url"].present() && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https"):
			r.fail(given["url"], "the url is not a whole address: start it with http:// or https://, and set any app setting that it reads")
		case m.URL != "" && m.Result != nil:
			r.fail(v, `it has both "url" and "result": keep one`)
		case m == mapping{}:
			r.fail(v, `it maps nothing: add "url", "result", "trigger" or "topic"`)
		}
		s.mappings[strings.ToLower(v.Key)] = m
	}
}

// result reads an entry of staticResults, or the same in a mapping.
func (r reader) result(v value) *storedResult {
	m := r.object(v, "a static result", "status code outputs error hasDelegate")
	failure := r.object(m["error"], "an error", "code message")
	result := &storedResult{
		Status: Succeeded, Code: m["code"].word(), Outputs: expr.JSON{Value: r.data(m["outputs"])},
		ErrorCode: failure["code"].word(), ErrorMessage: failure["message"].word(),
	}
	if m["status"].present() {
		result.Status = choose(r, m["status"], "a status", Succeeded, Failed, Skipped, TimedOut)
	}
	return result
}
