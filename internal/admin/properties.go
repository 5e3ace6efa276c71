package admin

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/manage"
)

// layouts gives each kind's properties in Azure's order. The JavaScript client
// throws on most that are missing.
var layouts = map[manage.Kind][]string{
	manage.Queue: strings.Fields(`LockDuration MaxSizeInMegabytes RequiresDuplicateDetection RequiresSession
		DefaultMessageTimeToLive DeadLetteringOnMessageExpiration DuplicateDetectionHistoryTimeWindow MaxDeliveryCount
		EnableBatchedOperations SizeInBytes MessageCount IsAnonymousAccessible AuthorizationRules Status ForwardTo
		CreatedAt UpdatedAt AccessedAt UserMetadata SupportOrdering CountDetails AutoDeleteOnIdle EnablePartitioning
		EntityAvailabilityStatus ForwardDeadLetteredMessagesTo EnableExpress MaxMessageSizeInKilobytes`),
	manage.Topic: strings.Fields(`DefaultMessageTimeToLive MaxSizeInMegabytes RequiresDuplicateDetection
		DuplicateDetectionHistoryTimeWindow EnableBatchedOperations SizeInBytes FilteringMessagesBeforePublishing
		IsAnonymousAccessible AuthorizationRules Status CreatedAt UpdatedAt AccessedAt UserMetadata SupportOrdering
		CountDetails SubscriptionCount AutoDeleteOnIdle EnablePartitioning EntityAvailabilityStatus
		EnableSubscriptionPartitioning EnableExpress MaxMessageSizeInKilobytes SqlFilterCount CorrelationFilterCount`),
	manage.Subscription: strings.Fields(`LockDuration RequiresSession DefaultMessageTimeToLive
		DeadLetteringOnMessageExpiration DeadLetteringOnFilterEvaluationExceptions DefaultRuleDescription MessageCount
		MaxDeliveryCount EnableBatchedOperations Status ForwardTo CreatedAt UpdatedAt AccessedAt UserMetadata CountDetails
		ForwardDeadLetteredMessagesTo AutoDeleteOnIdle EntityAvailabilityStatus IsClientAffine`),
}

// property is one element of a description.
type property struct {
	get func(*view) any           // a value, a *node, or nil to leave it out
	set func(*draft, *node) error // nil for one that clients only echo
}

const defaultDuplicateWindow = 10 * time.Minute

var properties = map[string]property{
	"LockDuration":                        duration(func(s *manage.Spec) *time.Duration { return &s.LockDuration }, 5*time.Second, 0),
	"DefaultMessageTimeToLive":            duration(func(s *manage.Spec) *time.Duration { return &s.DefaultTimeToLive }, time.Second, manage.Forever),
	"AutoDeleteOnIdle":                    duration(func(s *manage.Spec) *time.Duration { return &s.AutoDeleteOnIdle }, 5*time.Minute, manage.Forever),
	"DuplicateDetectionHistoryTimeWindow": duration(func(s *manage.Spec) *time.Duration { return &s.DuplicateDetectionWindow }, 20*time.Second, defaultDuplicateWindow),

	"MaxDeliveryCount":          number(func(s *manage.Spec) *int { return &s.MaxDeliveryCount }, 1),
	"MaxSizeInMegabytes":        number(func(s *manage.Spec) *int { return &s.MaxSizeInMegabytes }, 1024),
	"MaxMessageSizeInKilobytes": number(func(s *manage.Spec) *int { return &s.MaxMessageSizeInKilobytes }, 256),

	"RequiresSession":                           flag(func(s *manage.Spec) *bool { return &s.RequiresSession }, false),
	"RequiresDuplicateDetection":                flag(func(s *manage.Spec) *bool { return &s.RequiresDuplicateDetection }, false),
	"EnablePartitioning":                        flag(func(s *manage.Spec) *bool { return &s.EnablePartitioning }, false),
	"EnableExpress":                             flag(func(s *manage.Spec) *bool { return &s.Express }, false),
	"DeadLetteringOnMessageExpiration":          flag(func(s *manage.Spec) *bool { return &s.DeadLetterOnExpiration }, false),
	"DeadLetteringOnFilterEvaluationExceptions": flag(func(s *manage.Spec) *bool { return &s.IgnoreFilterErrors }, true),
	"EnableBatchedOperations":                   flag(func(s *manage.Spec) *bool { return &s.NoBatchedOperations }, true),
	"SupportOrdering":                           flag(func(s *manage.Spec) *bool { return &s.NoOrdering }, true),

	"IsAnonymousAccessible":             never("Leave it false, and give clients a key."),
	"IsClientAffine":                    never("Leave it false, and give each client a subscription of its own."),
	"FilteringMessagesBeforePublishing": never("Leave it false. A message that matches no rule is dropped."),
	"EnableSubscriptionPartitioning":    never("Leave it false."),

	"ForwardTo":                     forwarding(func(s *manage.Spec) *string { return &s.ForwardTo }, 0),
	"ForwardDeadLetteredMessagesTo": forwarding(func(s *manage.Spec) *string { return &s.ForwardDeadLetteredMessagesTo }, 1),

	"Status":                 {func(v *view) any { return v.Status() }, (*draft).setStatus},
	"UserMetadata":           {func(v *view) any { return optional("UserMetadata", v.UserMetadata) }, (*draft).setUserMetadata},
	"AuthorizationRules":     {func(v *view) any { return describeKeys(v.Keys) }, (*draft).setKeys},
	"DefaultRuleDescription": {func(*view) any { return nil }, (*draft).setDefaultRule},

	"CreatedAt":                {get: func(v *view) any { return v.call.toWire(v.Created) }},
	"UpdatedAt":                {get: func(v *view) any { return v.call.toWire(v.Updated) }},
	"AccessedAt":               {get: func(v *view) any { return v.call.toWire(v.accessedAt()) }},
	"SizeInBytes":              {get: func(v *view) any { return v.SizeInBytes }},
	"MessageCount":             {get: func(v *view) any { return totalOf(v.Stats) }},
	"CountDetails":             {get: func(v *view) any { return describeCounts(v.Stats) }},
	"SubscriptionCount":        {get: func(v *view) any { return v.Subscriptions }},
	"SqlFilterCount":           {get: func(v *view) any { return v.SQLFilters }},
	"CorrelationFilterCount":   {get: func(v *view) any { return v.CorrelationFilters }},
	"EntityAvailabilityStatus": {get: func(*view) any { return "Available" }},
}

// describe returns the entity's properties.
func (v *view) describe() (described []*node) {
	for _, name := range layouts[v.Kind] {
		switch value := properties[name].get(v).(type) {
		case nil:
		case *node:
			if value != nil {
				described = append(described, value)
			}
		default:
			described = append(described, leaf(name, value))
		}
	}
	return described
}

// duration has Azure's lower bound, which does not apply to the value that the
// entity has already. A spec's zero stands for the duration zeroMeans, if there is one.
func duration(field func(*manage.Spec) *time.Duration, least, zeroMeans time.Duration) property {
	return property{
		get: func(v *view) any { return manage.FormatDuration(cmp.Or(*field(&v.Spec), zeroMeans)) },
		set: func(d *draft, n *node) error {
			value, err := manage.ParseDuration(n.word())
			switch old := *field(d.before()); {
			case err != nil:
				return badRequest("%s: %v", n.name, err)
			case old > 0 && (value-old).Abs() < time.Millisecond: // SDKs round what they echo
				value = old
			case value < least:
				return n.invalid("It must be at least %s.", manage.FormatDuration(least))
			case value == zeroMeans:
				value = 0
			}
			*field(&d.Spec) = value
			return nil
		},
	}
}

func number(field func(*manage.Spec) *int, least int) property {
	return property{
		get: func(v *view) any { return *field(&v.Spec) },
		set: func(d *draft, n *node) error {
			value, err := strconv.ParseInt(n.word(), 10, 32)
			if old := *field(d.before()); err != nil || int(value) < least && (old == 0 || int(value) != old) {
				return n.invalid("It must be a whole number of 32 bits, and %d or more.", least)
			}
			*field(&d.Spec) = int(value)
			return nil
		},
	}
}

// flag is a boolean. A spec holds the opposite of one that is true by default.
func flag(field func(*manage.Spec) *bool, byDefault bool) property {
	return property{
		get: func(v *view) any { return *field(&v.Spec) != byDefault },
		set: func(d *draft, n *node) error {
			value, err := n.boolean()
			*field(&d.Spec) = value != byDefault
			return err
		},
	}
}

// never is a feature that Peeklock lacks.
func never(advice string) property {
	return property{
		get: func(*view) any { return false },
		set: func(_ *draft, n *node) error {
			wanted, err := n.boolean()
			if wanted {
				return unsupported(n.name, advice)
			}
			return err
		},
	}
}

func forwarding(field func(*manage.Spec) *string, index int) property {
	return property{
		get: func(v *view) any { return v.forwardURL(*field(&v.Spec), v.forwards[index]) },
		set: func(d *draft, n *node) error {
			target, err := manage.ParseTarget(n.word())
			if err != nil || len(n.word()) > maxForwardURL {
				return n.invalid("Name a queue or a topic.")
			}
			if *field(&d.Spec) = target; strings.Contains(n.word(), "://") {
				d.forwards[index] = n.word()
			}
			return nil
		},
	}
}

const maxForwardURL = 1024

func totalOf(s broker.Stats) int {
	return s.Total() + s.DeadLetters.Total() + s.Transfers + s.TransferDeadLetters.Total()
}

const countsPrefix = "d2p1"

// describeCounts counts locked and deferred messages as active.
func describeCounts(s broker.Stats) *node {
	count := func(name string, n int) *node { return leaf(countsPrefix+":"+name+"MessageCount", n) }
	return branch("CountDetails",
		count("Active", s.Total()-s.Scheduled), count("DeadLetter", s.DeadLetters.Total()), count("Scheduled", s.Scheduled),
		count("Transfer", s.Transfers), count("TransferDeadLetter", s.TransferDeadLetters.Total()),
	).with("xmlns:"+countsPrefix, "http://schemas.microsoft.com/netservices/2011/06/servicebus")
}
