// Package sink writes dead letters where Azure would: to a blob container, or
// to a folder that stands in for one.
package sink

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"
)

// Sink holds nothing open, and is safe for concurrent use.
type Sink interface {
	// Write returns once body is stored. It replaces a blob of the same name, so
	// that a write which is repeated after a crash leaves one copy. Its errors
	// hold no key.
	Write(ctx context.Context, name string, body []byte) error
}

// Name is Azure's name for a dead letter of a custom topic. id should be a GUID.
func Name(topic, subscription string, at time.Time, id string) string {
	return path.Join(topic, strings.ToUpper(subscription), leaf(at, id))
}

// NamespaceName is [Name] for a namespace topic.
func NamespaceName(namespace, topic, subscription string, at time.Time, id string) string {
	return path.Join(namespace, topic, subscription, leaf(at, id))
}

func leaf(at time.Time, id string) string {
	at = at.UTC()
	return fmt.Sprintf("%d/%d/%d/%d/%s.json", at.Year(), at.Month(), at.Day(), at.Hour(), id)
}
