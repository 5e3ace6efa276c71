package model

import (
	"slices"
	"strings"
	"time"
)

// Namespace is queues and topics that pass messages to each other. Apply
// returns only when every forward has arrived.
//
// Forwards from two sources may reach a target in either order, and a size that
// includes transfers depends on how soon they leave. So it has the one right
// answer only if each target has one source, and no source is nearly full.
type Namespace struct {
	now       time.Duration
	nodes     []*node    // in the order of their creation
	transfers []transfer // oldest first
}

// node is a queue, a topic or a subscription. A topic is a queue from which
// each message is copied to the subscriptions as soon as it is active.
type node struct {
	*Queue
	path     string
	isTopic  bool
	root     *node // a subscription's topic; otherwise itself
	rules    []Rule
	stranded *Queue // whose dead letters are this one's transfer dead letters
}

func (n *Namespace) find(path string) *node {
	for _, q := range n.nodes {
		if q.path == path {
			return q
		}
	}
	return nil
}

// entity returns a queue, or a topic and then its subscriptions.
func (n *Namespace) entity(root *node) []*node {
	return slices.DeleteFunc(slices.Clone(n.nodes), func(q *node) bool { return q.root != root })
}

// Apply is [Queue.Apply] for the queue, topic or subscription at op.Path.
func (n *Namespace) Apply(op Op, offered []Token) Result {
	result := n.apply(op, offered)
	n.actOnDeadlines()
	for len(n.transfers) > 0 {
		t := n.transfers[0]
		n.transfers = n.transfers[1:]
		n.arrive(t)
		n.actOnDeadlines()
	}
	return result
}

func (n *Namespace) apply(op Op, offered []Token) Result {
	switch op.Kind {
	case Advance, Restart:
		n.now += op.Duration
		for _, q := range n.nodes {
			q.apply(op)
			q.stranded.apply(op)
		}
		return Result{}
	case CreateQueue, CreateTopic, Subscribe:
		return Result{Err: n.create(op)}
	case Commit:
		return Result{Err: n.commit(op.Parts)}
	}
	q := n.find(op.Path)
	switch {
	case q == nil:
		return Result{Err: NoEntity}
	case op.Kind == Update:
		return Result{Err: n.update(q, op.Config)}
	case op.Kind == Remove:
		n.nodes = slices.DeleteFunc(n.nodes, func(o *node) bool { return o == q || o.root == q })
		return Result{}
	case op.Kind == AddRule:
		return Result{Err: q.addRule(op.Rules[0])}
	case op.Kind == RemoveRule:
		return Result{Err: q.removeRule(op.Rules[0].Name)}
	case op.Kind == Count:
		stats := q.stats()
		stats.Stranded, stats.Size = q.stranded.stats().DeadLetters, q.entitySize()
		return Result{Stats: stats}
	case op.Stranded:
		q.stranded.config, q.stranded.offered = q.config, offered
		return q.stranded.apply(op)
	}
	q.offered = offered
	return q.apply(op)
}

func (n *Namespace) create(op Op) Failure {
	q := &node{Queue: New(op.Config), stranded: New(op.Config), path: op.Path, isTopic: op.Kind == CreateTopic, rules: slices.Clone(op.Rules)}
	q.root, q.now, q.stranded.now = q, n.now, n.now
	q.entitySize = func() int { return n.size(q.root) }
	if topic, _, ok := strings.Cut(op.Path, "/"); ok {
		q.root = n.find(topic)
	}
	if op.Kind == Subscribe && q.rules == nil {
		q.rules = []Rule{{Name: "$Default", Filter: Always}}
	}
	switch {
	case q.root == nil:
		return NoEntity
	case !n.canForward(op.Config):
		return Invalid
	case n.find(op.Path) != nil:
		return Exists
	}
	n.nodes = append(n.nodes, q)
	return ""
}

func (n *Namespace) update(q *node, config Config) Failure {
	if !n.canForward(config) || config.Sessions != q.config.Sessions {
		return Invalid
	}
	q.config = config
	return ""
}

func (n *Namespace) canForward(c Config) bool {
	return (c.ForwardTo == "" || n.find(c.ForwardTo) != nil && !c.Sessions) && (c.ForwardDeadTo == "" || n.find(c.ForwardDeadTo) != nil)
}

// size counts a body once, however many copies it has.
func (n *Namespace) size(root *node) (size int) {
	bodies := map[int64]int{}
	for _, q := range n.entity(root) {
		for _, messages := range [][]message{q.messages, q.stranded.messages} {
			for i := range messages {
				bodies[messages[i].body] = messages[i].Size
			}
		}
		for _, state := range q.states {
			size += state.Len()
		}
	}
	for _, body := range bodies {
		size += body
	}
	return size
}

// actOnDeadlines goes from moment to moment, so that a jump of the clock ends as
// small steps would. Queues forward once all that is due at a moment is done.
func (n *Namespace) actOnDeadlines() {
	for moment := min(n.earliest().at, n.now); ; moment = n.earliest().at {
		for n.passOn(); n.earliest().dueBy(moment); n.passOn() {
			n.earliest().act()
		}
		for _, q := range n.nodes {
			n.forward(q)
		}
		if !n.earliest().dueBy(n.now) {
			return
		}
	}
}

func (n *Namespace) earliest() (first deadline) {
	for _, q := range n.nodes {
		if d := q.earliest(); d.at != 0 && (first.at == 0 || d.at < first.at) {
			first = d
		}
	}
	return first
}

func (n *Namespace) passOn() {
	for _, q := range n.nodes {
		n.publish(q)
		n.forwardDead(q)
	}
}
