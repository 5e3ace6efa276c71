package stress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/stress/internal/model"
)

var (
	scriptQueues        = []string{"left", "right"}
	scriptSubscriptions = []string{topicName + "/one", topicName + "/two", topicName + "/three"}
	scriptEntities      = append([]string{topicName}, scriptQueues...)
	scriptReceivers     = slices.Concat(scriptQueues, scriptSubscriptions)
	scriptPaths         = slices.Concat(scriptEntities, scriptSubscriptions)
)

func entityOf(path string) string {
	entity, _, _ := strings.Cut(path, "/")
	return entity
}

// namespaceScript makes up operations for a namespace: those on one queue or
// subscription come from a script of its own. It keeps within what
// model.Namespace can judge, by giving each entity one source.
type namespaceScript struct {
	scripts map[string]*script  // by path, of all that exist
	targets map[string][]string // by path: where it may forward, and its entity send in a transaction
	sources map[string]string   // by entity: the one path that has it as a target
	crowded string              // the entity that is nearly full, if any
	divided string              // the entity that is partitioned, if any
	echo    string              // the subscription from which messages can come back to the topic, if any
	sent    int
}

func newNamespaceScript(d dice) *namespaceScript {
	s := &namespaceScript{scripts: map[string]*script{}, targets: map[string][]string{}, sources: map[string]string{}}
	if d.oneIn(4) {
		s.crowded = pick(d, scriptEntities...)
	}
	if d.oneIn(3) {
		s.divided = pick(d, scriptEntities...)
	}
	for _, target := range pick(d, scriptEntities, scriptQueues) {
		source := target
		for source == target || entityOf(source) == s.crowded {
			source = pick(d, scriptReceivers...)
		}
		s.sources[target], s.targets[source] = source, append(s.targets[source], target)
	}
	s.echo = s.sources[topicName]
	for range scriptQueues {
		s.echo = cmp.Or(s.sources[s.echo], s.echo)
	}
	return s
}

func (s *namespaceScript) config(d dice, path string) model.Config {
	c := randomConfig(d)
	c.Sessions, c.IgnoreFilterErrors, c.SendDisabled, c.ReceiveDisabled = d.oneIn(3), d.oneIn(3), d.oneIn(12), d.oneIn(12)
	c.Window, c.Partitioned = d.maybeSeconds(4, 10), entityOf(path) == s.divided
	if c.Partitioned && !d.oneIn(3) {
		c.Window = d.seconds(10) // most of its rules need duplicate detection
	}
	if old := s.scripts[path]; old != nil {
		c.Sessions, c.Window = old.config.Sessions != d.oneIn(20), old.config.Window
	}
	if entityOf(path) == s.crowded {
		c.MaxSize, c.KeepExpired = tight, true
	}
	if targets := s.targets[path]; targets != nil && !d.oneIn(6) {
		if c.Sessions != d.oneIn(4) {
			c.ForwardDeadTo = pick(d, targets...)
		} else {
			c.ForwardTo, c.ForwardDeadTo = targets[0], pick(d, append([]string{""}, targets[1:]...)...)
		}
	}
	switch {
	case path == topicName:
		c.Sessions, c.ReceiveDisabled = false, false
	case slices.Contains(scriptQueues, path) && d.oneIn(2):
		c.MaxMessageSize = 220 << 10
	}
	return c
}

// rules makes one, with no action where its copies would multiply on every round of a loop.
func (s *namespaceScript) rules(d dice, path string) []model.Rule {
	filter := pick(d, model.Always, model.Always, model.Never, model.XIsOne, model.XIsNotTwo, model.InB, model.FailsOnY)
	rule := model.Rule{Name: pick(d, "$Default", "p", "q"), Filter: filter}
	if path != s.echo {
		rule.SetX = pick(d, "", "", "1", "2")
	}
	return []model.Rule{rule}
}

func (s *namespaceScript) create(d dice, path string) model.Op {
	op := model.Op{Kind: model.CreateQueue, Path: path, Config: s.config(d, path)}
	if path == topicName {
		op.Kind = model.CreateTopic
	} else if entityOf(path) == topicName {
		op.Kind, op.Rules = model.Subscribe, pick(d, nil, s.rules(d, path))
	}
	return op
}

func (s *namespaceScript) next(d dice, now time.Duration) model.Op {
	path := pick(d, scriptPaths...)
	switch n := d.IntN(100); {
	case s.scripts[path] == nil && n < 40:
		return s.create(d, path)
	case n < 1:
		return model.Op{Kind: model.Restart}
	case n < 4 && (path != topicName || d.oneIn(4)):
		return model.Op{Kind: model.Remove, Path: path}
	case n < 9:
		return model.Op{Kind: model.Update, Path: path, Config: s.config(d, path)}
	case n < 16:
		path = pick(d, scriptSubscriptions...)
		return model.Op{Kind: pick(d, model.AddRule, model.AddRule, model.RemoveRule), Path: path, Rules: s.rules(d, path)}
	case n < 18:
		return model.Op{Kind: pick(d, model.Peek, model.Receive), Path: path, DeadLetters: true, Stranded: true, Max: 3, Delete: true}
	case n < 25 && s.sources[s.crowded] != "":
		return s.transaction(d, s.sources[s.crowded], now) // which sends to it
	case n < 30:
		return s.transaction(d, pick(d, scriptReceivers...), now)
	case path == topicName && s.scripts[path] != nil && n < 50:
		if op, ok := s.scripts[path].address(d, model.Cancel); ok && d.oneIn(2) {
			return model.Op{Kind: model.Cancel, Path: path, Numbers: op.Numbers}
		}
		return model.Op{Kind: model.Peek, Path: path, Max: 5}
	case path == topicName || s.scripts[path] == nil:
		return s.send(d, entityOf(path), now)
	case n < 35:
		return model.Op{Kind: pick(d, model.DeleteBatch, model.ListSessions), Path: path, Max: 3, Before: max(now-d.maybeSeconds(2, 4), 0)}
	}
	op := s.scripts[path].next(d, now)
	if op.Kind == model.AcceptNext {
		op.DeadLetters = false // on a disabled queue, either of two refusals would be right
	}
	if op.Path, op.Max = path, min(op.Max, largestPeek); op.Kind == model.Send {
		return s.send(d, entityOf(path), now)
	}
	return op
}

// send gives every message an id, or the random one that it gets could make two
// of its copies duplicates further on.
func (s *namespaceScript) send(d dice, path string, now time.Duration) model.Op {
	maker := script{batch: 3, sent: s.sent}
	if path == s.crowded || path == entityOf(s.sources[s.crowded]) {
		maker.config.MaxSize = tight
	}
	messages := maker.messages(d, now)
	for i, m := range messages {
		if s.sent++; m.ID == "" {
			m.ID = fmt.Sprint("unique", s.sent)
		}
		if s.divided != "" && d.oneIn(5) {
			m.Key = pick(d, "a", "b")
		}
		messages[i] = measured(m)
	}
	return model.Op{Kind: model.Send, Path: path, Messages: messages}
}

func (s *namespaceScript) transaction(d dice, path string, now time.Duration) model.Op {
	var parts []model.Op
	add := func(path string, kind model.Kind) {
		if script := s.scripts[path]; script != nil {
			if op, ok := script.address(d, kind); ok {
				op.Kind, op.Path = kind, path
				script.addArguments(d, &op, now)
				parts = append(parts, op)
			}
		}
	}
	add(path, pick(d, model.Complete, model.Complete, model.Abandon, model.Defer, model.DeadLetter))
	if parts != nil && d.oneIn(3) {
		add(pick(d, scriptReceivers...), model.Complete)
	}
	if d.oneIn(5) {
		add(entityOf(path), model.Cancel)
	}
	if parts == nil || d.oneIn(2) {
		parts = append(parts, s.send(d, entityOf(path), now))
	}
	for _, target := range s.targets[path] {
		if !d.oneIn(3) {
			parts = append(parts, s.send(d, target, now))
		}
	}
	return model.Op{Kind: model.Commit, Parts: parts}
}

func (s *namespaceScript) learn(op model.Op, r model.Result) {
	switch op.Kind {
	case model.Restart:
		for _, script := range s.scripts {
			script.learn(op, r)
		}
	case model.Commit:
		for _, part := range op.Parts {
			s.learn(part, r)
		}
	case model.CreateQueue, model.CreateTopic, model.Subscribe:
		if r.Err == "" {
			s.scripts[op.Path] = newScript(op.Config, 3)
		}
	case model.Remove:
		for path := range s.scripts {
			if path == op.Path || entityOf(path) == op.Path {
				delete(s.scripts, path)
			}
		}
	default:
		if script := s.scripts[op.Path]; script != nil {
			script.learn(op, r)
		}
	}
}
