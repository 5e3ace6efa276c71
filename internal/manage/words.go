package manage

import (
	"errors"
	"fmt"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/auth"
)

// Status gives Azure's name for the sides of an entity that are switched off.
func (s Spec) Status() string {
	switch {
	case s.SendDisabled && s.ReceiveDisabled:
		return "Disabled"
	case s.SendDisabled:
		return "SendDisabled"
	case s.ReceiveDisabled:
		return "ReceiveDisabled"
	}
	return "Active"
}

// SetStatus takes a name that [Spec.Status] gives, in any letter case, if the kind can have it.
func (s *Spec) SetStatus(kind Kind, name string) error {
	var valid []string
	for _, sides := range []broker.QueueConfig{{}, {SendDisabled: true, ReceiveDisabled: true}, {SendDisabled: true}, {ReceiveDisabled: true}} {
		switch candidate := (Spec{QueueConfig: sides}); {
		case candidate.Only(kind).QueueConfig != sides:
		case strings.EqualFold(candidate.Status(), name):
			s.SendDisabled, s.ReceiveDisabled = sides.SendDisabled, sides.ReceiveDisabled
			return nil
		default:
			valid = append(valid, candidate.Status())
		}
	}
	return fmt.Errorf("%.60q is unknown or does not apply: use one of %s", name, strings.Join(valid, ", "))
}

// ParseTarget reads a forwarding target: an entity's name, its URL as Azure
// reports it, or "" for none. As in a token, the host is not checked.
func ParseTarget(text string) (string, error) {
	name := strings.Trim(text, "/")
	if strings.Contains(text, "://") {
		name = auth.PathOf(text)
	}
	if name == "" && text != "" {
		return "", errors.New("it names no entity: write the name of a queue or topic")
	}
	return name, nil
}
