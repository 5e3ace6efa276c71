package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

type filterFlags struct {
	wire.Filter
	reason, since, before string
}

func (f *filterFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.reason, "reason", "", "only dead letters with this `REASON`; '' for those with none")
	flags.StringVar(&f.MessageID, "message-id", "", "only those with this message `ID`")
	flags.StringVar(&f.CorrelationID, "correlation-id", "", "only those with this correlation `ID`")
	flags.StringVar(&f.ContractVersion, "contract-version", "", "only those with this contract `VERSION`")
	flags.StringVar(&f.since, "since", "", "only those enqueued since a `TIME` (RFC 3339), or a duration ago")
	flags.StringVar(&f.before, "before", "", "only those enqueued before a `TIME`, or a duration ago")
	flags.StringVar(&f.Where, "where", "", "only those for which this `SQL` filter is true")
}

func (f *filterFlags) filter(a *app) (filter wire.Filter, err error) {
	if err := a.refuseEmpty("message-id", "correlation-id", "contract-version", "since", "before", "where"); err != nil {
		return filter, err
	}
	if filter = f.Filter; a.given("reason") {
		filter.Reason = &f.reason
	}
	if filter.Since, err = a.parseTime("since", f.since, -1); err == nil {
		filter.Before, err = a.parseTime("before", f.before, -1)
	}
	return filter, err
}

// browsing is a walk through a queue that locks nothing.
type browsing struct {
	filterFlags
	state string
	from  int64
	limit int
}

func (b *browsing) add(flags *pflag.FlagSet, limit int) {
	b.filterFlags.add(flags)
	flags.Int64Var(&b.from, "from", 0, "start at this sequence `NUMBER`")
	flags.IntVar(&b.limit, "limit", limit, "stop after `N` messages; 0 for all")
}

func (b *browsing) query(a *app, path string) (url.Values, error) {
	f, err := b.filter(a)
	query := params("path", path, "state", b.state, "messageId", f.MessageID, "correlationId", f.CorrelationID,
		"contractVersion", f.ContractVersion, "where", f.Where, "bodyLimit", 200)
	if f.Reason != nil {
		query.Set("reason", *f.Reason)
	}
	for name, t := range map[string]time.Time{"since": f.Since, "before": f.Before} {
		if !t.IsZero() {
			query.Set(name, t.Format(time.RFC3339Nano))
		}
	}
	if a.json {
		query.Set("bodyLimit", strconv.Itoa(64<<10))
	}
	if b.limit < 0 {
		err = errNegativeLimit
	}
	return query, err
}

// browse prints messages as JSON with their whole bodies, or else as a table.
func (a *app) browse(path string, b *browsing, none, titles string, cells func(wire.Stored) []any) error {
	query, err := b.query(a, path)
	if err != nil {
		return err
	}
	var rows []wire.Stored
	page, seen := wire.Page{Next: b.from}, 0
	for more := true; more; more = page.Next != 0 && (b.limit == 0 || seen < b.limit) {
		query.Set("from", fmt.Sprint(page.Next))
		query.Set("limit", fmt.Sprint(min(200, nextPage(b.limit, seen))))
		if page, err = get[wire.Page](a, "/messages", query); err != nil {
			return err
		}
		if seen += len(page.Messages); !a.json {
			rows = append(rows, page.Messages...)
		} else if err := a.printWhole(path, page.Messages); err != nil {
			return err
		}
		a.progress("Read %d, up to sequence number %d", seen, page.Next)
	}
	if err := table(a, rows, none, titles, cells); err != nil {
		return err
	}
	if page.Next != 0 {
		a.remark("Stopped at %d. There may be more: use --from %d, or --limit 0 for all.", seen, page.Next)
	}
	return nil
}

func (a *app) printWhole(path string, messages []wire.Stored) (err error) {
	for _, m := range messages {
		if m.Truncated {
			if m, err = get[wire.Stored](a, "/message", params("path", path, "sequence", m.SequenceNumber)); err != nil {
				return err
			}
			m.Timeline, m.Diagnosis = nil, ""
		}
		if err := a.printJSON(m); err != nil {
			return err
		}
	}
	return nil
}

func sequenceNumber(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%.60q is no sequence number: take one from the SEQ column of peek or dlq list", text)
	}
	return n, nil
}

func (a *app) message(path, sequence string) (wire.Stored, error) {
	n, err := sequenceNumber(sequence)
	if err != nil {
		return wire.Stored{}, err
	}
	return get[wire.Stored](a, "/message", params("path", path, "sequence", n))
}

func (a *app) peek() *cobra.Command {
	var b browsing
	cmd := a.command("peek ENTITY [SEQUENCE]", "List messages without locking them, or see why one is where it is",
		"peeklock peek orders --state locked,deferred\npeeklock peek orders 17",
		func(args []string) error {
			e, path, err := a.findMessages(args[0])
			switch {
			case err != nil:
				return err
			case len(args) == 1:
				return a.browse(path, &b, noMessages(e, path), "SEQ,STATE,DELIVERIES,ENQUEUED,UNTIL,HOLDER,SESSION,MESSAGE ID,BODY", peekRow)
			case b != (browsing{limit: shownMessages}) || a.given("reason"):
				return errors.New("a sequence number picks one message: leave out it or the filters")
			}
			m, err := a.message(path, args[1])
			if client.Status(err) == http.StatusNotFound && path == e.Path && e.Counts.Dead > 0 {
				if _, notDead := a.message(path+deadLetterPart, args[1]); notDead == nil {
					return fmt.Errorf("message %s was dead-lettered: see peeklock dlq show %s %[1]s", args[1], path)
				}
			}
			if err != nil {
				return err
			}
			return a.show(m, func(s *sheet) { s.message(m); s.timelineAndBody(m) })
		})
	b.add(cmd.Flags(), shownMessages)
	cmd.Flags().StringVar(&b.state, "state", "", "only these `STATES`, with commas: active, locked, delayed, deferred or scheduled")
	return cmd
}

const shownMessages = 20

// noMessages says where else to look for a message that peek did not find.
func noMessages(e wire.Entity, path string) string {
	switch {
	case path != e.Path:
	case e.Kind == string(manage.Topic):
		return "No messages. A topic holds only its scheduled ones: see peeklock subscription list " + path
	case e.Counts.Dead > 0:
		return fmt.Sprintf("No messages, apart from %s that peek does not search: see peeklock dlq list %s", Quantity(e.Counts.Dead, "dead letter"), path)
	}
	return "No messages."
}

func peekRow(m wire.Stored) []any {
	until := cmp.Or(m.LockedUntil, m.DelayedUntil)
	if m.State == "scheduled" {
		until = m.ScheduledAt
	}
	return []any{m.SequenceNumber, m.State, m.DeliveryCount, m.EnqueuedAt, until, cut(m.LockedBy), cut(m.SessionID), cut(m.MessageID), cut(bodyText(m))}
}

func (a *app) sessions() *cobra.Command {
	return a.command("sessions ENTITY", "List sessions, and who holds them", "", func(args []string) error {
		e, err := a.find(args[0], anyKind)
		var all []wire.Session
		for more := true; more && err == nil; {
			var page wire.SessionList
			page, err = get[wire.SessionList](a, "/sessions", params("path", e.Path, "skip", len(all), "limit", pageSize))
			all = append(all, page.Sessions...)
			more = len(page.Sessions) > 0 && len(all) < page.Total
			a.progress("Read %d of %d", len(all), page.Total)
		}
		if err != nil {
			return err
		}
		return table(a, all, "No sessions.", "SESSION,MESSAGES,STATE BYTES,HOLDER,UNTIL", func(s wire.Session) []any {
			return []any{s.ID, s.Messages, s.StateSize, cut(s.LockedBy), s.LockedUntil}
		})
	})
}

func (a *app) purge() *cobra.Command {
	return a.destructive(a.command("purge ENTITY", "Delete an entity's messages, and keep its dead letters", "", func(args []string) error {
		e, path, err := a.findMessages(args[0])
		if err != nil {
			return err
		}
		about := ""
		if path == e.Path && e.Kind == string(manage.Topic) {
			a.remark("%s is a topic, which holds only its scheduled messages. Its subscriptions keep theirs: purge each by its name.", path)
		}
		if path == e.Path {
			about = fmt.Sprintf(", %d now,", held(e.Counts))
		}
		if err := a.confirm("delete the messages%s of %s", about, path); err != nil {
			return err
		}
		a.progress("Purging…")
		deleted, err := call[wire.Deleted](a, http.MethodPost, "/purge", params("path", path), nil)
		if err != nil {
			return err
		}
		return a.say(deleted, "Deleted %s from %s.", Quantity(deleted.Messages, "message"), path)
	}))
}
