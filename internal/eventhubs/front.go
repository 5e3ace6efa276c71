// Package eventhubs speaks Azure Event Hubs' dialect of AMQP 1.0, as a guest on
// Service Bus's connections. The rules of a hub are in package eventlog.
package eventhubs

import (
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/manage"
)

// Front is the dialect.Guest for a namespace's hubs.
type Front struct {
	manager  *manage.Manager
	plumbing actors.Plumbing
	log      *slog.Logger
}

// New returns a front. It starts nothing, and so needs no closing.
func New(manager *manage.Manager, log *slog.Logger) *Front {
	return &Front{manager, actors.Plumbing{Namespace: manager.Namespace()}, log}
}

// Owns implements dialect.Guest.
func (f *Front) Owns(path string) bool { return f.manager.OwnedByHub(path) }

// lead is how far the broker's clock is ahead of the clients', whose times are on the wire.
func (f *Front) lead() time.Duration { return clockx.Offset(f.manager.Namespace().Clock()) }

// address is what a link names.
type address struct {
	hub       manage.Hub
	group     string // empty unless it has one
	partition int    // eventlog.AnyPartition unless it has one
}

// resolve reads HUB, HUB/partitions/ID or HUB/consumergroups/GROUP/partitions/ID.
func (f *Front) resolve(path string) (a address, err error) {
	name, rest, _ := manage.SplitHubPath(path)
	if a.hub, err = f.manager.FindHub(name); err != nil {
		return a, err
	}
	if len(rest) == 4 && rest[0] == "consumergroups" && rest[1] != "" {
		a.group, rest = rest[1], rest[2:]
	}
	switch {
	case len(rest) == 0:
		a.partition = eventlog.AnyPartition
	case len(rest) == 2 && rest[0] == "partitions":
		a.partition, err = a.hub.Partition(rest[1])
	case rest[0] == "publishers":
		err = errUnsupported("A publisher's endpoint", "Send to the hub with a partition key.")
	default:
		err = amqp.Errorf(amqp.NotAllowed, "'%.300s' is no address of an event hub. %s", path, a.usage())
	}
	return a, explain(err)
}

func (a address) usage() string {
	return strings.ReplaceAll("Send to 'HUB' or 'HUB/Partitions/ID', and receive from 'HUB/ConsumerGroups/GROUP/Partitions/ID'.", "HUB", a.hub.Name)
}

// The conditions that only a hub gives.
const (
	outOfRange codec.Symbol = "com.microsoft:argument-out-of-range"
	linkStolen codec.Symbol = "amqp:link:stolen"
)

// explain words the errors that only a hub has. The connection words the others.
func explain(err error) error {
	switch {
	case errors.Is(err, eventlog.ErrNoPartition):
		return amqp.Errorf(outOfRange, "The specified partition is invalid for the event hub (%v).", err)
	case errors.Is(err, eventlog.ErrOutranked):
		return amqp.Errorf(linkStolen, "The receiver is disconnected: %v.", err)
	case errors.Is(err, eventlog.ErrUndecodable):
		return amqp.Errorf(amqp.DecodeError, "%v.", err)
	}
	return err
}

func errUnsupported(what, instead string) error {
	return amqp.Errorf(amqp.NotImplemented, "%s is not supported by Peeklock. %s", what, instead)
}
