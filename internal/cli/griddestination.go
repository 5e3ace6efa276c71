package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

// destination is the part of a subscription's properties that says where its events go.
type destination struct {
	EndpointType string
	Properties   struct {
		EndpointBaseURL, ResourceID string
		DeliveryAttributeMappings   []mapping
	}
}

type mapping struct{ Name string }

func storedDestination(s wire.GridSubscription) destination {
	var p struct{ Destination destination }
	_ = json.Unmarshal(s.Properties, &p) // the server has checked it
	return p.Destination
}

func destinationOf(s wire.GridSubscription) string {
	if d := storedDestination(s); d.EndpointType != "" {
		return d.EndpointType + " " + d.Properties.EndpointBaseURL + d.Properties.ResourceID
	}
	return "pull"
}

// checkDestination says why an entity cannot take events now. The server accepts
// such a subscription, since the entity may yet be created.
func (a *app) checkDestination(d destination) error {
	name := d.Properties.ResourceID
	if name == "" || strings.Contains(strings.ToLower(name), "/providers/") { // a webhook, or Azure's id, which the server resolves
		return nil
	}
	_, noHub := a.findEventHub(name)
	kind, onBus := map[string]manage.Kind{"ServiceBusQueue": manage.Queue, "ServiceBusTopic": manage.Topic}[d.EndpointType]
	e, noEntity := get[wire.Entity](a, "/entity", params("path", name))
	switch {
	case noHub == nil && onBus:
		return fmt.Errorf("%s is an event hub: run this again with --replace and --eventhub", name)
	case noEntity == nil && e.Kind != string(kind) && e.Kind != string(manage.Subscription):
		return fmt.Errorf("%s is a %s: run this again with --replace and --%[2]s", e.Path, e.Kind)
	case !onBus:
		return noHub
	case noEntity != nil || e.Kind != string(kind):
		return a.notInServiceBus(name, kind)
	}
	mapped := slices.ContainsFunc(d.Properties.DeliveryAttributeMappings, func(m mapping) bool { return strings.EqualFold(m.Name, "SessionId") })
	if sessions := e.Settings.RequiresSession; sessions != nil && *sessions && !mapped {
		return fmt.Errorf(`%s has sessions: run this again with --replace and a --file whose deliveryAttributeMappings have one named "SessionId"`, e.Path)
	}
	return nil
}
