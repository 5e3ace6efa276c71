package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/wire"
)

const (
	receiveBatch = 32 // few, since their locks run while a slow reader takes them
	longestPoll  = 30 * time.Second
)

func (a *app) receive() *cobra.Command {
	var (
		count         int
		wait, session string
		follow        bool
	)
	cmd := a.command("receive ENTITY", "Take messages: lock, print, then complete",
		"peeklock receive orders --count 10 --json\npeeklock receive carts --session cart-7 --follow",
		func(args []string) error {
			patience, err := wire.ParseDuration(wait)
			switch err = cmp.Or(a.refuseEmpty("session"), err); {
			case err != nil:
				return err
			case count < 1:
				return fmt.Errorf("--count is %d: use at least 1, or --follow", count)
			case follow && a.given("wait"):
				return errors.New("--follow waits for ever: leave out it or --wait")
			case follow && !a.given("count"):
				count = 0
			}
			_, path, err := a.findMessages(args[0])
			if err != nil {
				return err
			}
			// A closed pipe must be an error, not the end of the process, to give the locks back.
			signal.Ignore(syscall.SIGPIPE)
			taken, err := a.take(path, session, count, patience, follow)
			if follow && errors.Is(err, errStopped) {
				return nil
			} else if err == nil && taken == 0 {
				return fmt.Errorf("no message came in %s: try a longer --wait, or see what is there with peeklock stats", wait)
			}
			return err
		})
	flags := cmd.Flags()
	flags.IntVar(&count, "count", 1, "stop after `N` messages")
	flags.StringVar(&wait, "wait", "5s", "stop when no message has come for this `DURATION`")
	flags.BoolVar(&follow, "follow", false, "go on until interrupted, or until --count")
	flags.StringVar(&session, "session", "", "take the messages of the session `ID` (default: of any that is free)")
	return cmd
}

var errStopped = errors.New("stopped")

// take receives up to count messages, or without end if that is zero.
func (a *app) take(path, session string, count int, patience time.Duration, follow bool) (taken int, err error) {
	for left := patience; count == 0 || taken < count; {
		poll := min(left, longestPoll)
		if follow {
			poll = longestPoll
		}
		query := params("path", path, "max", min(receiveBatch, nextPage(count, taken)), "wait", poll, "session", session)
		page, err := call[wire.Page](a, http.MethodPost, "/messages/receive", query, nil)
		switch {
		case err != nil && a.ctx.Err() != nil:
			return taken, errStopped
		case err != nil:
			return taken, err
		case len(page.Messages) > 0:
			if err := a.deliver(path, page.Messages); err != nil {
				return taken, err
			}
			taken, left = taken+len(page.Messages), patience
			a.bulkProgress("Received %d", taken)
		case !follow:
			if left -= poll; left <= 0 {
				return taken, nil
			}
		}
	}
	return taken, nil
}

// deliver completes the messages that it could print, and releases the others.
func (a *app) deliver(path string, messages []wire.Stored) (err error) {
	printed := 0
	for ; printed < len(messages); printed++ {
		if err = a.printReceived(messages[printed]); err != nil {
			err = fmt.Errorf("%w: the messages that were not printed stay in %s", err, path)
			break
		}
	}
	if failed := a.settle(path, "complete", messages[:printed]); failed != nil {
		err = errors.Join(err, fmt.Errorf("%w: the last %s printed may be delivered again", failed, Quantity(printed, "message")))
	}
	return errors.Join(err, a.settle(path, "release", messages[printed:]))
}

func (a *app) settle(path, outcome string, messages []wire.Stored) error {
	if len(messages) == 0 {
		return nil
	}
	settling := wire.Settling{Outcome: outcome}
	for _, m := range messages {
		settling.LockTokens = append(settling.LockTokens, m.LockToken)
	}
	return a.api.Call(context.WithoutCancel(a.ctx), http.MethodPost, "/messages/settle", params("path", path), settling, nil)
}

// printReceived never cuts a body, since this is its last copy.
func (a *app) printReceived(m wire.Stored) error {
	m.LockToken = ""
	switch {
	case m.Truncated:
		return fmt.Errorf("the server gave only a part of message %d", m.SequenceNumber)
	case a.json:
		return a.printJSON(m)
	case a.isTerminal(a.cmd.OutOrStdout()):
		return a.write(PlainLines(bodyText(m)) + "\n")
	case m.BodyBase64 != nil:
		return a.write(string(m.BodyBase64) + "\n")
	}
	return a.write(bodyText(m) + "\n")
}

// bulkProgress is progress that would only flicker between results on a terminal.
func (a *app) bulkProgress(format string, args ...any) {
	if !a.isTerminal(a.cmd.OutOrStdout()) {
		a.progress(format, args...)
	}
}
