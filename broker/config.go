package broker

import (
	"cmp"
	"math"
	"strings"
	"time"
)

// QueueConfig is a queue's settings. The zero value gives Azure's defaults.
// The upper limits are Azure's too, but any positive duration is accepted,
// where Azure wants a few seconds at least.
type QueueConfig struct {
	// LockDuration is how long a receiver has a message or session to itself.
	// Zero means one minute. At most five minutes.
	LockDuration time.Duration

	// MaxDeliveryCount is how many deliveries may fail before the message is
	// dead-lettered. Zero means 10.
	MaxDeliveryCount int

	// RequiresSession makes every message belong to a session, whose messages go
	// to one receiver at a time, in order.
	RequiresSession bool

	// RequiresDuplicateDetection drops a message whose MessageID was accepted
	// less than DuplicateDetectionWindow ago.
	RequiresDuplicateDetection bool

	// DuplicateDetectionWindow needs RequiresDuplicateDetection. Zero means ten
	// minutes. At most seven days.
	DuplicateDetectionWindow time.Duration

	// DefaultTimeToLive is the life of a message that asks for none, and the
	// longest that one can ask for. Zero means unlimited.
	DefaultTimeToLive time.Duration

	// DeadLetterOnExpiration dead-letters an expired message instead of dropping it.
	DeadLetterOnExpiration bool

	// MaxSizeInMegabytes bounds the bytes as sent of all messages, dead letters
	// included, plus session state. Zero means 1,024. At most 81,920 (80 GB).
	MaxSizeInMegabytes int

	// MaxMessageSizeInKilobytes bounds one message with its properties, and one
	// session's state. Zero means 256. At most 102,400 (100 MB).
	MaxMessageSizeInKilobytes int
}

const (
	maxLockDuration     = 5 * time.Minute
	maxDuplicateWindow  = 7 * 24 * time.Hour
	maxQueueMegabytes   = 80 << 10
	maxMessageKilobytes = 100 << 10
	maxNameLength       = 260
)

// Validate returns a [FieldError] for the first setting that is out of range.
func (c QueueConfig) Validate() error {
	switch {
	case c.LockDuration < 0 || c.LockDuration > maxLockDuration:
		return invalid("LockDuration", "%v is out of range: use at most 5 minutes, and renew the lock for longer work", c.LockDuration)
	case c.MaxDeliveryCount < 0 || c.MaxDeliveryCount > math.MaxInt32:
		return invalid("MaxDeliveryCount", "%d is out of range: use 1 to %d", c.MaxDeliveryCount, math.MaxInt32)
	case c.DuplicateDetectionWindow < 0 || c.DuplicateDetectionWindow > maxDuplicateWindow:
		return invalid("DuplicateDetectionWindow", "%v is out of range: use at most 7 days", c.DuplicateDetectionWindow)
	case c.DuplicateDetectionWindow != 0 && !c.RequiresDuplicateDetection:
		return invalid("DuplicateDetectionWindow", "it has no effect alone: set RequiresDuplicateDetection too")
	case c.DefaultTimeToLive < 0:
		return invalid("DefaultTimeToLive", "%v is negative: use zero for unlimited", c.DefaultTimeToLive)
	case c.MaxSizeInMegabytes < 0 || c.MaxSizeInMegabytes > maxQueueMegabytes:
		return invalid("MaxSizeInMegabytes", "%d is out of range: use 1 to %d", c.MaxSizeInMegabytes, maxQueueMegabytes)
	case c.MaxMessageSizeInKilobytes < 0 || c.MaxMessageSizeInKilobytes > maxMessageKilobytes:
		return invalid("MaxMessageSizeInKilobytes", "%d is out of range: use 1 to %d", c.MaxMessageSizeInKilobytes, maxMessageKilobytes)
	}
	return nil
}

func (c QueueConfig) withDefaults() QueueConfig {
	c.LockDuration = cmp.Or(c.LockDuration, time.Minute)
	c.MaxDeliveryCount = cmp.Or(c.MaxDeliveryCount, 10)
	c.MaxSizeInMegabytes = cmp.Or(c.MaxSizeInMegabytes, 1024)
	c.MaxMessageSizeInKilobytes = cmp.Or(c.MaxMessageSizeInKilobytes, 256)
	if c.RequiresDuplicateDetection {
		c.DuplicateDetectionWindow = cmp.Or(c.DuplicateDetectionWindow, 10*time.Minute)
	}
	return c
}

// ValidateName returns a [FieldError] unless name can be a queue's.
func ValidateName(name string) error {
	if name == "" || len(name) > maxNameLength {
		return invalid("Name", "it has %d characters: use 1 to %d", len(name), maxNameLength)
	}
	for i, r := range name {
		switch {
		case r >= 'a' && r <= 'z', r >= 'A' && r <= 'Z', r >= '0' && r <= '9':
		case !strings.ContainsRune(".-_/~", r):
			return invalid("Name", "%q contains %q: use letters, digits and . - _ / ~", name, r)
		case i == 0 || i == len(name)-1:
			return invalid("Name", "%q must start and end with a letter or digit", name)
		}
	}
	segments := strings.Split(name, "/")
	for i, segment := range segments {
		if strings.Trim(segment, ".") == "" {
			return invalid("Name", "%q would not survive in a URL: put a name between the slashes", name)
		}
		if i > 0 && i < len(segments)-1 && strings.EqualFold(segment, "subscriptions") {
			return invalid("Name", "%q is the address of a subscription: choose another word than %q", name, segment)
		}
	}
	return nil
}
