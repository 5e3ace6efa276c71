package rest

import (
	"net/http"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/faults"
)

var faultOperations = map[operation]faults.Operation{
	send: faults.Send, peekLock: faults.Receive, receiveAndDelete: faults.Receive,
	complete: faults.Complete, unlock: faults.Abandon, renew: faults.RenewLock,
}

// runWithFaults carries out the request, as far as a test's fault allows.
func (c *call) runWithFaults() error {
	op := faultOperations[c.operation]
	f := c.Faults.Strike(c.queue.Name(), op)
	if f == nil {
		return c.run()
	}
	c.allow(transferTime + f.Delay)
	switch {
	case f.Kind == faults.ServerBusy:
		return f.Busy()
	case f.Kind == faults.DropConnection:
		panic(http.ErrAbortHandler)
	case f.Kind == faults.LostCompletion:
		return nil
	case f.Kind == faults.LostLock:
		if err := c.settle(broker.Abandon); err != nil {
			return err
		}
		return c.run()
	case op == faults.Receive: // a delay first, so that it uses up none of the lock
		if _, err := f.Wait(c.r.Context()); err != nil {
			return err
		}
		return c.run()
	}
	err := c.run() // its answer leaves only when the handler returns
	if cut, _ := f.Wait(c.r.Context()); cut {
		panic(http.ErrAbortHandler)
	}
	return err
}
