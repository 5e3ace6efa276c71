package servicebus

import (
	"strings"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/auth"
)

const maxAddressLength = 2048

type nodeKind uint8

const (
	entityNode     nodeKind = iota // messages are sent to it or received from it
	managementNode                 // an entity's $management
	cbsNode                        // the connection's $cbs
	guestNode                      // the namespace's own $management, or that of a guest's entity
)

// node is what a link's address names.
type node struct {
	kind     nodeKind
	path     string // the whole address in lower case, as a token must cover it
	entity   string // a queue's or a topic's name, or a subscription's path
	subQueue string // one of the suffixes below, or ""
}

const (
	subscriptionsInfix = "/subscriptions/"

	deadLetterSuffix = "/$deadletterqueue"
	transferSuffix   = "/$transfer" + deadLetterSuffix
)

// parseAddress takes every SDK's spelling: a bare path, a URI's path or a whole
// URI, in any letter case.
func parseAddress(address string) (node, error) {
	if len(address) > maxAddressLength {
		return node{}, amqp.Errorf(amqp.InvalidField, "The address has %d bytes, over the limit of %d.", len(address), maxAddressLength)
	}
	if !strings.Contains(address, "://") {
		address = "/" + address // an empty host
	}
	n := node{path: strings.ToLower(auth.PathOf(address))}
	switch n.path {
	case "":
		return node{}, errNotImplemented("A link without an entity's address")
	case "$management":
		n.kind = guestNode
		return n, nil
	case "$cbs":
		n.kind = cbsNode
		return n, nil
	}
	var managed bool
	if n.entity, managed = strings.CutSuffix(n.path, "/$management"); managed {
		n.kind = managementNode
	}
	for _, suffix := range [...]string{transferSuffix, deadLetterSuffix} {
		if entity, ok := strings.CutSuffix(n.entity, suffix); ok {
			n.entity, n.subQueue = entity, suffix
			break
		}
	}
	return n, nil
}

// entity is a queue, a topic, a subscription or a dead-letter queue of one.
type entity struct {
	*actors.Queue
	root *actors.Queue // the queue or topic that it is, or is part of

	isTopic, isSubscription, isSubQueue bool
}

// find returns the entity that the node is, or manages.
func (n node) find(namespace *actors.Namespace) (entity, error) {
	e, err := findEntity(namespace, n.entity)
	switch {
	case err != nil || n.subQueue == "":
		return e, err
	case n.subQueue == transferSuffix:
		return entity{Queue: e.TransferDeadLetters(), root: e.root, isSubQueue: true}, nil
	case e.isTopic:
		return entity{}, amqp.Errorf(amqp.NotFound, notFoundWording+" A topic has no dead-letter queue, but each of its subscriptions does.", n.path)
	}
	return entity{Queue: e.DeadLetters(), root: e.root, isSubQueue: true}, nil
}

func findEntity(namespace *actors.Namespace, path string) (entity, error) {
	if i := strings.LastIndex(path, subscriptionsInfix); i >= 0 {
		topic, err := namespace.Topic(path[:i])
		if err != nil {
			return entity{}, err
		}
		subscription, err := topic.Subscription(path[i+len(subscriptionsInfix):])
		if err != nil {
			return entity{}, err
		}
		return entity{Queue: subscription.Queue, root: actors.QueueOf(topic), isSubscription: true}, nil
	}
	if topic, err := namespace.Topic(path); err == nil {
		return entity{Queue: actors.QueueOf(topic), root: actors.QueueOf(topic), isTopic: true}, nil
	}
	queue, err := namespace.Queue(path)
	return entity{Queue: queue, root: queue}, err
}

// The actor has the last word on what an entity allows. But only a refused attach
// gives every SDK its own exception, and the attach does not wait for the actor.

func (e entity) checkSendable() error {
	err := e.checkDestination()
	if err == nil && e.Config().SendDisabled {
		return broker.ErrEntityDisabled
	}
	return err
}

// checkDestination asks whether it is of a kind that takes sends.
func (e entity) checkDestination() error {
	switch {
	case e.isSubQueue:
		return amqp.Errorf(amqp.NotAllowed, "Cannot create a message sender on a dead-letter queue.")
	case e.isSubscription:
		return amqp.Errorf(amqp.NotAllowed, "Cannot create a message sender on a subscription. Send to its topic.")
	}
	return nil
}

func (e entity) checkReceivable() error {
	switch config := e.Config(); {
	case config.ForwardTo != "" && !e.isSubQueue:
		return amqp.Errorf(amqp.NotAllowed, "Cannot create a message receiver on an entity with auto-forwarding enabled. Receive from '%s'.", config.ForwardTo)
	case config.ReceiveDisabled:
		return broker.ErrEntityDisabled
	}
	return nil
}
