package servicebus

import (
	"strings"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/auth"
)

const maxAddressLength = 2048

type nodeKind uint8

const (
	entityNode     nodeKind = iota // messages are sent to it or received from it
	managementNode                 // an entity's $management
	cbsNode                        // the connection's $cbs
)

// node is what a link's address names.
type node struct {
	kind     nodeKind
	path     string // the whole address in lower case, as a token must cover it
	entity   string
	subQueue string // one of the suffixes below, or ""
}

const (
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
		return node{}, errNotImplemented("The namespace's own $management node")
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

// find returns the queue that the node is, or manages.
func (n node) find(namespace *actors.Namespace) (*actors.Queue, error) {
	queue, err := namespace.Queue(n.entity)
	switch {
	case strings.Contains(n.entity, "/subscriptions/"):
		return nil, amqp.Errorf(amqp.NotFound, notFoundWording+" Topics and subscriptions are not supported.", n.path)
	case err != nil:
		return nil, err
	case n.subQueue == transferSuffix:
		return nil, errNotImplemented("The transfer dead-letter queue")
	case n.subQueue == deadLetterSuffix:
		return queue.DeadLetters(), nil
	}
	return queue, nil
}
