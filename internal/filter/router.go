package filter

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// Subscription is what a router needs to know of one.
type Subscription struct {
	ID               uint32
	Rules            []*Rule
	DeadLetterErrors bool // otherwise a rule that fails to evaluate does not match
}

// Message is a message on its way through a topic.
type Message struct {
	Data           []byte // a whole encoded message that payload.Parse accepted
	Size           int
	SequenceNumber int64
	EnqueuedTime   time.Time
	TimeToLive     time.Duration // 0 for unlimited
	DeliveryCount  int           // 0 in a topic, since rules run before any delivery
}

// Copy is one message for one subscription.
type Copy struct {
	Subscription uint32
	Edit         *Edit // nil for a plain copy
	Err          error // a rule failed to evaluate: dead-letter this copy, which has no Edit
}

// Router holds the rules of a topic. It never changes and is safe for concurrent use.
type Router struct {
	rules []routedRule // in the order of their copies; a rule's number is its place here
	index index        // the correlation filters
	scan  []int32      // the other rules, which every message must try
	reads bool         // whether any rule looks at the message
}

type routedRule struct {
	*Rule
	subscription     uint32
	deadLetterErrors bool
}

// NewRouter takes time in proportion to the number of rules. The ids must be
// distinct. It neither changes nor keeps the slices it is given.
func NewRouter(subscriptions []Subscription) *Router {
	r := &Router{rules: orderRules(subscriptions)}
	r.index = newIndex(r.rules)
	for number, rule := range r.rules {
		switch filter := rule.filter.(type) {
		case *correlation:
			r.reads = true
		case *constant:
			if filter.value.is(true) {
				r.scan, r.reads = append(r.scan, int32(number)), r.reads || rule.action != nil
			}
		default:
			r.scan, r.reads = append(r.scan, int32(number)), true
		}
	}
	return r
}

func orderRules(subscriptions []Subscription) []routedRule {
	subscriptions = slices.Clone(subscriptions)
	slices.SortFunc(subscriptions, func(a, b Subscription) int { return cmp.Compare(a.ID, b.ID) })
	count := 0
	for _, s := range subscriptions {
		count += len(s.Rules)
	}
	rules := make([]routedRule, 0, count)
	for _, s := range subscriptions {
		start := len(rules)
		for _, rule := range s.Rules {
			rules = append(rules, routedRule{rule, s.ID, s.DeadLetterErrors})
		}
		slices.SortStableFunc(rules[start:], func(a, b routedRule) int { return a.compareCopies(b.Rule) })
	}
	return rules
}

// compareCopies puts plain rules first, then rules with an action by name.
func (r *Rule) compareCopies(other *Rule) int {
	if r.action == nil || other.action == nil {
		return cmp.Compare(len(r.action), len(other.action))
	}
	return cmp.Compare(r.name, other.name)
}

// scratch is the memory that one Route needs.
type scratch struct {
	view       view
	hashes     []uint64
	candidates []int32
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// release lets go of the message, which the pool must not keep alive.
func (s *scratch) release() {
	clear(s.view.properties)
	s.view = view{properties: s.view.properties[:0]}
	scratches.Put(s)
}

// Route appends a message's copies to dst, by subscription id. Within a
// subscription the plain copy comes first, then those of actions by rule name.
func (r *Router) Route(m Message, dst []Copy) []Copy {
	s := scratches.Get().(*scratch)
	defer s.release()
	if s.view.Message = m; r.reads {
		s.view.split()
	}
	for candidates := r.candidates(s); len(candidates) > 0; {
		rule := r.rules[candidates[0]]
		together := 1
		for together < len(candidates) && rule.sharesCopy(r.rules[candidates[together]]) {
			together++
		}
		selected, edit, err := r.applyAny(candidates[:together], &s.view)
		if selected || err != nil && rule.deadLetterErrors {
			dst = append(dst, Copy{rule.subscription, edit, err})
		}
		candidates = candidates[together:]
	}
	return dst
}

// candidates gives the numbers of the rules that may select the message, in order.
func (r *Router) candidates(s *scratch) []int32 {
	s.hashes = r.index.hashTerms(s.hashes, &s.view)
	s.candidates = r.index.search(s.candidates[:0], 0, s.hashes)
	if len(s.candidates) == 0 {
		return r.scan
	}
	s.candidates = append(s.candidates, r.scan...)
	slices.Sort(s.candidates)
	return slices.Compact(s.candidates)
}

// sharesCopy is true of a subscription's plain rules: together they give one copy.
func (r routedRule) sharesCopy(other routedRule) bool {
	return r.subscription == other.subscription && r.action == nil && other.action == nil
}

// applyAny applies rules that share a copy. A rule that selects the message
// outweighs one that fails, so the order of the rules does not decide its fate.
func (r *Router) applyAny(numbers []int32, m *view) (selected bool, edit *Edit, firstErr error) {
	for _, number := range numbers {
		selected, edit, err := r.rules[number].apply(m)
		if selected {
			return true, edit, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return false, nil, firstErr
}
