// Package config reads the official emulators' Config.json as people write it,
// applies it to a namespace, and writes it in one canonical form.
//
// What can mean only one thing is accepted, what has no effect gets a warning,
// and what is ambiguous is an error. docs/config.md has the format.
package config

import (
	"slices"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/manage"
)

// Model is a namespace as plain data, whether from files or from a running broker.
type Model struct {
	Namespace      string // its name, which may be empty
	Queues, Topics []*Entity
	Keys           []auth.Key
	Issuer         auth.IssuerConfig
	EventHubs      []*EventHub
	GridTopics     []*GridTopic
	TaskHubs       []*TaskHub
}

// Entity is a queue, a topic or a subscription.
type Entity struct {
	Name          string
	Spec          manage.Spec
	Subscriptions []*Entity     // of a topic
	Rules         []broker.Rule // of a subscription, "$Default" included
}

// Config is what a set of files says.
type Config struct {
	Model

	// Problems has the warnings and errors, by file and line. With an error
	// among them the model is incomplete.
	Problems         Problems
	Errors, Warnings int // in all: a long list of problems is cut short

	declared []*declaration          // a topic comes before its subscriptions
	byPath   map[string]*declaration // in lower case
}

// declaration is an entity with where and how a file gave it.
type declaration struct {
	*Entity
	kind      manage.Kind
	path      string
	namespace string
	at        place
	given     map[*setting]place // the settings that the file speaks of
}

// placeOf is where a setting is given, or else the entity.
func (d *declaration) placeOf(s *setting) place {
	if at, ok := d.given[s]; ok {
		return at
	}
	return d.at
}

// reader builds one Config from any number of files.
type reader struct {
	Config
	report

	keys         map[string]declaredKey // by name in lower case
	issuerAt     place
	hubNamespace string
	siblings     map[sibling]firstSibling

	incomplete bool // a file could not be read, so a missing name proves nothing
}

// Load reads and checks files as one whole. It goes on after an error, to find the others.
func Load(paths ...string) *Config {
	r := newReader()
	for i, path := range paths {
		if slices.Contains(paths[:i], path) {
			continue
		} else if data, err := jsonfile.Read(path); err != nil {
			r.fail(place{file: path}, "%v", err)
			r.incomplete = true
		} else {
			r.readDocument(path, data)
		}
	}
	return r.finish(paths)
}

func newReader() *reader {
	return &reader{Config: Config{byPath: map[string]*declaration{}}, keys: map[string]declaredKey{}, siblings: map[sibling]firstSibling{}}
}

func (r *reader) finish(paths []string) *Config {
	r.checkForwarding()
	r.checkEventHubs()
	r.checkEventGrid()
	r.checkBindings()
	r.Problems, r.Errors, r.Warnings = r.sorted(paths), r.errors, r.warnings
	return &r.Config
}
