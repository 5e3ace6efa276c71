package expr

import "time"

// Context is what expressions know of the world.
type Context interface {
	// Lookup gives a part of the run. Name is empty for the kinds that have none.
	Lookup(kind Kind, name string) (Value, error)
	Now() time.Time
	// Random gives 64 random bits.
	Random() uint64
}

// Kind is a part of a run that expressions can read, named after the function that gives the whole of it.
type Kind string

// The records of an action and of the trigger are objects with "outputs", and "body" in that.
const (
	Parameter      Kind = "parameters"
	Variable       Kind = "variables"
	AppSetting     Kind = "appsetting"
	Workflow       Kind = "workflow"
	CallbackURL    Kind = "listCallbackUrl"
	Action         Kind = "actions"
	CurrentAction  Kind = "action"
	Trigger        Kind = "trigger"
	Item           Kind = "item"
	LoopItem       Kind = "items"
	IterationIndex Kind = "iterationIndexes"
	Result         Kind = "result"
)

func contextFunctions() []*function {
	all := []*function{
		lookup("outputs", Action, 1, "outputs"),
		lookup("actionOutputs", Action, 1, "outputs"),
		lookup("body", Action, 1, "outputs", "body"),
		lookup("actionBody", Action, 1, "outputs", "body"),
		lookup("triggerOutputs", Trigger, 0, "outputs"),
		lookup("triggerBody", Trigger, 0, "outputs", "body"),
	}
	for _, kind := range []Kind{Parameter, Variable, AppSetting, Action, LoopItem, IterationIndex, Result} {
		all = append(all, lookup(string(kind), kind, 1))
	}
	for _, kind := range []Kind{Workflow, CallbackURL, CurrentAction, Trigger, Item} {
		all = append(all, lookup(string(kind), kind, 0))
	}
	return all
}

func lookup(name string, kind Kind, args int, path ...string) *function {
	return &function{name: name, least: args, most: args, kind: kind, cheap: true, run: func(c *call) Value {
		name := c.optionalText(0)
		if c.err != nil {
			return nil
		}
		return Field(c.result(c.Lookup(kind, name)), path...)
	}}
}
