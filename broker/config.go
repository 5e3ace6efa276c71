package broker

import (
	"cmp"
	"math"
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

	// SendDisabled and ReceiveDisabled refuse that side with [ErrEntityDisabled].
	// Together they are Azure's status Disabled. The messages stay.
	SendDisabled, ReceiveDisabled bool

	// ForwardTo names a queue or topic to which every message moves on, in order
	// and exactly once. Nobody can then receive here. A message that the target
	// refuses, or that has moved four times already, is dead-lettered here.
	ForwardTo string

	// ForwardDeadLetteredMessagesTo does the same for messages as they are dead-lettered.
	ForwardDeadLetteredMessagesTo string

	// AutoDeleteOnIdle deletes the queue, with its messages, once it has gone that
	// long without a send, receive, peek or update. It is not idle while it has a
	// receiver, a lock or a scheduled message, or forwards. A restart begins the
	// wait anew. Zero means never.
	AutoDeleteOnIdle time.Duration

	// EnablePartitioning applies Azure's rules for partition keys. There is still
	// one partition, so order and sequence numbers are as without it.
	EnablePartitioning bool
}

const (
	maxLockDuration     = 5 * time.Minute
	maxDuplicateWindow  = 7 * 24 * time.Hour
	maxQueueMegabytes   = 80 << 10
	maxMessageKilobytes = 100 << 10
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
	case c.AutoDeleteOnIdle < 0:
		return invalid("AutoDeleteOnIdle", "%v is negative: use zero for never", c.AutoDeleteOnIdle)
	case c.ForwardTo != "" && c.RequiresSession:
		return invalid("ForwardTo", "a queue or subscription with sessions cannot forward: require sessions on the target instead")
	}
	return nil
}

// checkUpdate refuses a change to a setting that is fixed at creation.
func (c QueueConfig) checkUpdate(old QueueConfig) error {
	const fixed = "it cannot be changed once the entity exists: create another"
	switch {
	case c.RequiresSession != old.RequiresSession:
		return invalid("RequiresSession", fixed)
	case c.RequiresDuplicateDetection != old.RequiresDuplicateDetection:
		return invalid("RequiresDuplicateDetection", fixed)
	case c.EnablePartitioning != old.EnablePartitioning:
		return invalid("EnablePartitioning", fixed)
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

// TopicConfig is a topic's settings. Each field means what it does in [QueueConfig].
type TopicConfig struct {
	RequiresDuplicateDetection bool
	DuplicateDetectionWindow   time.Duration
	DefaultTimeToLive          time.Duration

	// MaxSizeInMegabytes covers all subscriptions. A message counts once, until
	// its last copy has gone.
	MaxSizeInMegabytes        int
	MaxMessageSizeInKilobytes int

	SendDisabled       bool
	AutoDeleteOnIdle   time.Duration // using a subscription counts as using its topic
	EnablePartitioning bool
}

// SubscriptionConfig is a subscription's settings. Each field means what it does in [QueueConfig].
type SubscriptionConfig struct {
	LockDuration     time.Duration
	MaxDeliveryCount int

	// RequiresSession dead-letters a message that arrives without a session id.
	RequiresSession bool

	DefaultTimeToLive      time.Duration // the shorter of this and the topic's counts
	DeadLetterOnExpiration bool

	// IgnoreFilterErrors takes a rule that fails on a message as not matching it.
	// Otherwise the message is dead-lettered here, with the error.
	IgnoreFilterErrors bool

	ReceiveDisabled               bool // messages still arrive
	ForwardTo                     string
	ForwardDeadLetteredMessagesTo string
	AutoDeleteOnIdle              time.Duration // arrivals do not count as use
}
