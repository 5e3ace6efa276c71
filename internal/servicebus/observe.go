package servicebus

import (
	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/command"
)

// portOf is the port for commands that move messages. With no tracer it is the actor's own.
func (f *Front) portOf(q *actors.Queue) command.Port {
	if f.tracer == nil {
		return actors.PortOf(q)
	}
	return f.tracer.Watch(actors.PortOf(q), q.Name())
}

// loggedRules logs a change of rules as package manage does, unless it failed, and returns its error.
func (o *operation) loggedRules(removed, added []string, err error) error {
	if err == nil {
		o.conn.log.Info("rules were changed", "entity", o.queue.Name(), "removed", removed, "added", added)
	}
	return err
}
