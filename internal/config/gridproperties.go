package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/manage"
)

// An event subscription's properties are Azure's JSON, written as loosely as the
// rest of a file. These shapes say how to tighten a key's value, and not where the
// key may stand or what it may be. All other values pass as they are.
var (
	azureCounts = newShape("", "maxEventsPerBatch", "preferredBatchSizeInKilobytes", "maxDeliveryAttempts", "eventTimeToLiveInMinutes",
		"receiveLockDurationInSeconds", "maxDeliveryCount")
	azureSwitches  = newShape("", "isSubjectCaseSensitive", "enableAdvancedFilteringOnArrays", "isSecret")
	azureDurations = newShape("", "eventTimeToLive", "schedule")
	azureLists     = newShape("", "includedEventTypes", "advancedFilters", "filters", "values", "labels", "deliveryAttributeMappings", "schedule")
	azureWords     = newShape("", "endpointType", "endpointUrl", "resourceId", "eventDeliverySchema", "deliveryMode", "includedEventTypes", "operatorType", "key",
		"name", "type", "sourceField", "blobContainerName", "connectionString", "azureActiveDirectoryTenantId", "azureActiveDirectoryApplicationIdOrUri")

	unspaced = strings.NewReplacer("_", "", "-", "", " ", "") // the service ignores only case
)

// azureValue returns what JSON should make of a key's value, or of an item in its list.
func (r *reader) azureValue(v value, key string) any {
	switch {
	case v.kind == '{':
		return r.azureObject(v)
	case v.kind == '[':
		items := []any{}
		for _, n := range v.children {
			items = append(items, r.azureValue(v.child(n), key))
		}
		return items
	case azureCounts.has(key):
		return convert(r, v, key, parseCount)
	case azureSwitches.has(key):
		return convert(r, v, key, parseBool)
	case v.kind == 'n':
		return nil
	case v.kind != '"':
		return json.RawMessage(v.text)
	case azureDurations.has(key):
		if d, err := parseDuration(strings.TrimSpace(v.text)); err == nil && d > 0 {
			return manage.FormatDuration(d)
		}
	case fold(key) == "expirationtimeutc":
		return inUTC(v.text)
	case fold(key) == "path" && !v.blank():
		return r.besideFile(v)
	case azureWords.has(key):
		return strings.TrimSpace(v.text)
	}
	return v.text
}

func (r *reader) azureObject(v value) (o ordered) {
	found, spellings := members{}, map[string]string{}
	for _, n := range v.children {
		if n.kind == 'n' || jsonfile.IsRemark(n.key) {
			continue
		}
		member := v.child(n)
		if first, again := spellings[fold(n.key)]; again {
			r.put(found, first, member)
			continue
		}
		spellings[fold(n.key)], found[n.key] = n.key, member
		if key := fold(n.key); key == "value" || key == "values" {
			unquote(n, v.member("operatorType"))
		}
		tight := r.azureValue(member, n.key)
		if azureLists.has(n.key) && n.kind != '[' {
			r.refuseCommas(member)
			tight = []any{tight}
		}
		o = append(o, pair{unspaced.Replace(n.key), tight})
	}
	return o
}

// As for a count, three digits after a point may be thousands, so those stay in their quotes.
var quotedOperand = regexp.MustCompile(`^(true|false|-?(0|[1-9]\d*)(\.(\d\d?|\d{4,}))?|-?0\.\d+)$`)

// unquote takes a filter's operands out of their quotes, if the operator says that they are no text.
func unquote(operand *node, operator value) {
	if !operator.present() || !strings.HasPrefix(fold(operator.text), "number") && !strings.HasPrefix(fold(operator.text), "bool") {
		return
	}
	if text := strings.ToLower(strings.TrimSpace(operand.text)); operand.kind == '"' && quotedOperand.MatchString(text) {
		operand.kind, operand.text = '0', text
	}
	for _, n := range operand.children {
		unquote(n, operator)
	}
}

// inUTC reads a time whose key says that it is UTC unless it has a zone. It returns other text as it is.
func inUTC(text string) string {
	for _, zone := range []string{"Z07:00", "Z0700", ""} {
		if t, err := time.Parse("2006-01-02T15:04:05"+zone, strings.Replace(strings.TrimSpace(text), " ", "T", 1)); err == nil {
			return t.UTC().Format(time.RFC3339Nano)
		}
	}
	return text
}

// besideFile reads a path that means the same wherever the server is started.
func (r *reader) besideFile(v value) string {
	path := r.word(v)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(v.at.file), path)
	}
	path, err := filepath.Abs(path)
	r.check(v.at, err)
	return path
}

// member returns an object's value or a list's item, which may be absent.
func (v value) member(step string) value {
	if !v.present() {
		return v
	}
	for i, n := range v.children {
		if v.kind == '[' && step == strconv.Itoa(i) || v.kind == '{' && fold(n.key) == fold(step) {
			return v.child(n)
		}
	}
	return value{}
}

// everywhere returns the values that have a key, at any depth.
func (v value) everywhere(key string) (all []value) {
	for _, n := range v.children {
		if v.kind == '{' && fold(n.key) == fold(key) {
			all = append(all, v.child(n))
		}
		all = append(all, v.child(n).everywhere(key)...)
	}
	return all
}

// placeOf finds the property that an error is about, or the nearest one around it.
func (s *GridSubscription) placeOf(err error) place {
	fault, ok := errors.AsType[*broker.FieldError](err)
	if !ok || !s.given.present() || fault.Field == "name" {
		return s.at
	}
	if quoted, err := strconv.QuotedPrefix(fault.Problem); err == nil && fault.Field == "properties" { // an unknown key
		if found := s.given.everywhere(strings.Trim(quoted, `"`)); len(found) == 1 {
			return found[0].at
		}
	}
	// A filter's problem starts with the rest of the path.
	rest, _, _ := strings.Cut(fault.Problem, ":")
	if strings.Contains(rest, " ") {
		rest = ""
	}
	v := s.given
	for _, step := range strings.FieldsFunc(fault.Field+"."+rest, func(c rune) bool { return strings.ContainsRune(".[]", c) }) {
		if next := v.member(step); next.present() {
			v = next
		} else if found := v.everywhere(step); len(found) == 1 && step != "properties" { // in a list's one item, or beside an identity
			v = found[0]
		}
	}
	return v.at
}

// checkDestination only warns, since a client may create the entity.
func (r *reader) checkDestination(s *GridSubscription) {
	var p struct {
		Destination struct {
			EndpointType string
			Properties   struct {
				ResourceID                string
				DeliveryAttributeMappings []struct{ Name string }
			}
		}
	}
	_ = json.Unmarshal(s.Properties, &p) // the service wrote it
	id := p.Destination.Properties.ResourceID
	if id == "" || r.incomplete {
		return
	}
	var names []string
	noun := "event hub"
	for _, h := range r.EventHubs {
		names = append(names, h.Name)
	}
	if kind, ok := strings.CutPrefix(p.Destination.EndpointType, "ServiceBus"); ok {
		names, noun = nil, strings.ToLower(kind)
		for _, e := range map[string][]*Entity{"queue": r.Queues, "topic": r.Topics}[noun] {
			names = append(names, e.Name)
		}
	}
	path := strings.ToLower("/" + strings.ReplaceAll(strings.TrimSuffix(id, "/"), "~", "/"))
	at := s.placeOf(&broker.FieldError{Field: "destination.properties.resourceId"})
	i := slices.IndexFunc(names, func(name string) bool { return path == "/"+strings.ToLower(name) })
	if i < 0 {
		i = slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(path, "/"+strings.ToLower(name)) })
	}
	mapped := slices.ContainsFunc(p.Destination.Properties.DeliveryAttributeMappings, func(m struct{ Name string }) bool { return strings.EqualFold(m.Name, "SessionId") })
	if i < 0 {
		advice := "declare it"
		if nearest := jsonfile.Nearest(path[strings.LastIndex(path, "/")+1:], names); nearest != "" {
			advice = "did you mean " + strconv.Quote(nearest) + "?"
		}
		r.warn(at, "resourceId: %.300q is no declared %s, so deliveries fail until it exists: %s", id, noun, advice)
	} else if noun == "queue" && r.Queues[i].Spec.RequiresSession && !mapped {
		r.warn(at, `resourceId: %.300q has sessions, so every event is dead-lettered: add "deliveryAttributeMappings": [%s] beside it`, id,
			`{"name": "SessionId", "type": "Dynamic", "properties": {"sourceField": "subject"}}`)
	}
}

// checkFilterKeys warns of a key that no event of the Event Grid schema has. In a
// CloudEvent it could be an extension.
func (r *reader) checkFilterKeys(s *GridSubscription) {
	var p struct {
		Filter struct{ AdvancedFilters []struct{ Key string } }
	}
	_ = json.Unmarshal(s.Properties, &p) // the service wrote it
	for i, f := range p.Filter.AdvancedFilters {
		if first, _, _ := strings.Cut(strings.ToLower(f.Key), "."); !slices.Contains(gridEventKeys, first) {
			r.warn(s.placeOf(&broker.FieldError{Field: fmt.Sprintf("filter.advancedFilters[%d].key", i)}),
				"key: no event of EventGridSchema has the field %.60q: for one in its data, write %.65q", f.Key, "data."+f.Key)
		}
	}
}

// gridEventKeys has the schema's fields by each name that a filter may use.
var gridEventKeys = strings.Fields("id eventid topic source subject eventtype type eventtime time data dataversion metadataversion")
