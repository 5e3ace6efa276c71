package eventgrid

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/peeklock/peeklock/internal/eventgrid/event"
)

const (
	maxAttributes    = 10
	maxAttributeSize = 4096
)

// The headers that say how a request travels, and our own property.
var reservedNames = []string{"host", "content-length", "content-type", "transfer-encoding", "connection", "upgrade", "te", "trailer", "expect", trailProperty}

func (d *destination) checkAttributes() error {
	const at = "destination.properties.deliveryAttributeMappings"
	if len(d.Attributes) > maxAttributes {
		return invalid(at, "%d are too many: give at most %d", len(d.Attributes), maxAttributes)
	}
	seen := map[string]bool{}
	for i, a := range d.Attributes {
		field, name, p := fmt.Sprintf("%s[%d]", at, i), strings.ToLower(a.Name), a.Properties
		switch {
		case len(name) > 256 || !httpguts.ValidHeaderFieldName(name):
			return invalid(field, "%.100q cannot name a header: use up to 256 letters, digits and hyphens", a.Name)
		case strings.HasPrefix(name, "aeg-") || slices.Contains(reservedNames, name) || name == "authorization" && d.Audience != "":
			return invalid(field, "the server sets %q itself: choose another name", a.Name)
		case name == "viapartitionkey" && d.Type != toWebhook:
			return invalid(field, "ViaPartitionKey is not supported: remove it")
		case seen[name]:
			return invalid(field, "%q is given twice: remove one", a.Name)
		case a.isDynamic():
			if err := event.CheckPath(p.SourceField); err != nil {
				return invalid(field+".properties.sourceField", "%v", err)
			} else if p.Value != "" {
				return invalid(field, "a Dynamic attribute has no value: remove it, or use the type Static")
			}
		case !strings.EqualFold(a.Type, "Static"):
			return invalid(field+".type", "%.60q is unknown: use Static or Dynamic", a.Type)
		case p.SourceField != "":
			return invalid(field, "a Static attribute has no sourceField: remove it, or use the type Dynamic")
		case p.Value == "" || !d.carries(p.Value):
			return invalid(field+".properties.value", "give 1 to %d bytes with no line break; answers never show a secret one", maxAttributeSize)
		case name == "messageid" && (d.Type == toQueue || d.Type == toTopic):
			return invalid(field, "every message would have the same id: use the type Dynamic")
		}
		seen[name] = true
	}
	return nil
}

func (a attribute) isDynamic() bool { return strings.EqualFold(a.Type, "Dynamic") }

func (d *destination) carries(value string) bool {
	return len(value) <= maxAttributeSize && (d.Type != toWebhook || httpguts.ValidHeaderFieldValue(value))
}

// headers yields the names and values that go with an event, as headers or as a
// message's properties. One that the event has no fit value for is left out.
func (d *destination) headers(subscription, kind string, e event.Event, earlierAttempts int) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		all := [][2]string{
			{"aeg-event-type", kind}, {subscriptionHeader, strings.ToUpper(subscription)}, {"aeg-delivery-count", strconv.Itoa(earlierAttempts)},
			{"aeg-data-version", e.DataVersion}, {"aeg-metadata-version", "1"},
		}
		for _, a := range d.Attributes {
			value, ok := a.Properties.Value, true
			if a.isDynamic() {
				value, ok = e.Field(a.Properties.SourceField)
			}
			if ok {
				all = append(all, [2]string{a.Name, value})
			}
		}
		for _, h := range all {
			if d.carries(h[1]) && !yield(h[0], h[1]) {
				return
			}
		}
	}
}

const subscriptionHeader = "aeg-subscription-name"
