package definition

import (
	"fmt"
	"slices"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// site is when a template is evaluated, which decides what it can read.
type site struct {
	step   *Step
	action *Action
	ended  bool // the action's own work is done: an Until's condition, or tracked properties
	item   bool // a Query or a Select binds item()
	fired  bool // the trigger has its outputs
	atEnd  bool // the run is over
}

// use is a template's references, which are checked once every action is known.
type use struct {
	site
	source     value
	references []expr.Reference
}

func (c *compiler) checkReferences() {
	if c.said["too many actions"] {
		return
	}
	h := history{}
	for _, u := range c.uses {
		said := map[string]bool{}
		for _, ref := range u.references {
			if problem := c.judge(h, u.site, ref); problem != "" && !said[problem] {
				said[problem] = true
				c.fail(c.locate(u.source, ref), "%s", problem)
			}
		}
	}
	for _, a := range c.All {
		if name := c.changes[a]; name.given() && len(a.Variables) > 0 {
			if problem := c.judgeVariable(h, site{action: a}, name.word()); problem != "" {
				c.fail(name, "%s", problem)
			}
		}
	}
}

// judge gives the cause and the fix, or "" for a good reference.
func (c *compiler) judge(h history, from site, ref expr.Reference) string {
	switch ref.Kind {
	case expr.Parameter, expr.AppSetting, expr.Workflow, expr.CallbackURL:
		return ""
	}
	if from.action == nil && !from.atEnd && (ref.Kind != expr.Trigger || !from.fired) {
		return fmt.Sprintf("%s() has no value before there is a run: use a parameter or an app setting", ref.Function)
	} else if ref.Dynamic {
		return ""
	}
	var loops Block
	if a := from.action; a != nil {
		if loops = a.Loops(); from.ended && a.Type == Until {
			loops = append(loops, a)
		}
	}
	switch ref.Kind {
	case expr.Variable:
		return c.judgeVariable(h, from, ref.Name)
	case expr.Action, expr.Result:
		return c.judgeAction(h, from, ref)
	case expr.Item:
		if !from.item && !slices.ContainsFunc(loops, func(a *Action) bool { return a.Type == Foreach }) {
			return "item() has no value here: use it in a Foreach, in a Query's where or in a Select's select"
		}
	case expr.LoopItem, expr.IterationIndex:
		if loop := c.Action(ref.Name); !slices.Contains(loops, loop) {
			return fmt.Sprintf("%s() names %.90q, which is no loop around this action: %smove the action into that loop", ref.Function, ref.Name, c.perhaps(ref.Name, loops.names()))
		} else if ref.Kind == expr.LoopItem && loop.Type != Foreach {
			return fmt.Sprintf("items() names %.90q, an Until, which has no items: use iterationIndexes()", ref.Name)
		}
	}
	return ""
}

func (c *compiler) hasEnded(h history, b *Action, from site) bool {
	return from.atEnd || c.said[orderUnknown] || from.ended && b.within(from.action) || h.ended(b, from.action)
}

func (c *compiler) judgeAction(h history, from site, ref expr.Reference) string {
	switch b := c.Action(ref.Name); {
	case b == nil:
		return fmt.Sprintf("%s() names %.90q, which is no action: %sadd that action", ref.Function, ref.Name, c.perhaps(ref.Name, Block(c.All).names()))
	case !c.hasEnded(h, b, from):
		return fmt.Sprintf("%s() names %.90q, which cannot be known to have run by then: put it, or the scope that holds it, on this action's runAfter path", ref.Function, ref.Name)
	case ref.Kind == expr.Result && !slices.Contains([]Type{Scope, Foreach, Until, If, Switch}, b.Type):
		return fmt.Sprintf("result() names %.90q, which holds no actions: use actions() for its own result", ref.Name)
	}
	return ""
}

func (c *compiler) judgeVariable(h history, from site, name string) string {
	variable := c.Variable(name)
	if variable == nil {
		return c.unknownVariable(name)
	} else if !c.hasEnded(h, variable.declaredBy, from) {
		return fmt.Sprintf("the variable %.90q may not be initialized by then: put %.90q on this action's runAfter path", name, variable.declaredBy.Name)
	}
	return ""
}

func (c *compiler) unknownVariable(name string) string {
	var known []string
	for _, variable := range c.variables {
		known = append(known, variable.Name)
	}
	slices.Sort(known)
	return fmt.Sprintf("the variable %.90q is unknown: %sdeclare it with InitializeVariable", name, c.perhaps(name, known))
}

// changeable gives the types of variable that an action can change, if not all.
var changeable = map[Type][]string{
	IncrementVariable: {"integer", "float"}, DecrementVariable: {"integer", "float"}, AppendToArrayVariable: {"array"}, AppendToStringVariable: {"string"},
}

func (c *compiler) bindVariables() {
	for _, a := range c.All {
		name := c.changes[a]
		switch variable := c.Variable(name.word()); {
		case !name.given():
		case variable == nil:
			c.fail(name, "%s", c.unknownVariable(name.word()))
		case variable.Type != "" && changeable[a.Type] != nil && !slices.Contains(changeable[a.Type], variable.Type):
			c.fail(name, "%s cannot change %.90q, a variable of type %s: use SetVariable", a.Type, variable.Name, variable.Type)
		default:
			a.Variables = []*Variable{variable}
		}
	}
}

// checkPlaces refuses actions where Azure does.
func (c *compiler) checkPlaces() {
	for _, a := range c.All {
		switch at, t := c.places[a], c.Trigger; {
		case (a.Type == Response || a.Type == Terminate) && len(a.Loops()) > 0:
			c.fail(at, "a %s cannot be in the loop %.90q: set a variable there, and act on it after the loop", a.Type, a.Loops()[0].Name)
		case a.Type == InitializeVariable && a.Parent != nil:
			c.fail(at, "a variable cannot be declared within %.90q: move this action to the outermost level", a.Parent.Name)
		case a.Type != Response || t == nil || t.Type == "":
		case t.Type != Request:
			c.fail(at, "a Response has nobody to answer without a Request trigger: remove it")
		case t.SplitOn != nil:
			c.fail(at, "a Response cannot answer for the several runs of splitOn: remove one of the two")
		}
	}
}
