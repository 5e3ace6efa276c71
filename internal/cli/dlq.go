package cli

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"net/url"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) deadLetters() *cobra.Command {
	var listing, exporting browsing
	list := a.command("list [ENTITY]", "List an entity's dead letters, or the entities that have some", "peeklock dlq list orders --reason MaxDeliveryCountExceeded --since 2h",
		func(args []string) error {
			if len(args) > 0 {
				return a.browseDead(args[0], &listing)
			} else if listing != (browsing{limit: shownMessages}) || a.given("reason") {
				return errors.New("filters are for one entity's dead letters: name the entity")
			}
			all, err := a.list(params("sort", "dead"), 0)
			if err != nil {
				return err
			}
			all.Entities = slices.DeleteFunc(all.Entities, func(e wire.Summary) bool { return e.Counts.Dead+e.Counts.TransferDead == 0 })
			return table(a, all.Entities, "No dead letters.", "PATH,DEAD,TRANSFER DEAD", func(e wire.Summary) []any {
				return []any{e.Path, e.Counts.Dead, e.Counts.TransferDead}
			})
		})
	listing.add(list.Flags(), shownMessages)
	export := a.command("export ENTITY", "Print dead letters whole, as JSON lines that send --jsonl takes", "peeklock dlq export orders > dead.jsonl",
		func(args []string) error {
			a.json = true
			return a.browseDead(args[0], &exporting)
		})
	exporting.add(export.Flags(), 0)
	return group("dlq", "Look into dead letters, and replay or discard them", list, export, a.replay(), a.discard(), a.note(),
		a.command("reasons ENTITY", "Count dead letters by reason, with the notes on each", "", a.reasons),
		a.command("show ENTITY SEQUENCE", "Show a dead letter with its timeline, its note and its body", "", a.showDead))
}

// findDead returns the path of the dead-letter queue that a name means.
func (a *app) findDead(name string) (string, error) {
	e, path, err := a.findMessages(name)
	if err == nil && path == e.Path {
		if path += deadLetterPart; e.Kind == string(manage.Topic) {
			err = errors.New(e.Path + " is a topic, and dead letters are in its subscriptions: see peeklock dlq list")
		}
	}
	return path, err
}

func (a *app) browseDead(name string, b *browsing) error {
	path, err := a.findDead(name)
	if err != nil {
		return err
	}
	return a.browse(path, b, "No dead letters.", "SEQ,ENQUEUED,DELIVERIES,REASON,DESCRIPTION,MESSAGE ID,CORRELATION ID,VERSION", func(m wire.Stored) []any {
		return []any{m.SequenceNumber, m.EnqueuedAt, m.DeliveryCount, cut(m.DeadLetterReason), cut(m.DeadLetterDescription),
			cut(m.MessageID), cut(m.CorrelationID), cut(m.ContractVersion)}
	})
}

func (a *app) notes(path string) ([]wire.Note, error) {
	past, err := get[wire.Reasons](a, "/dead-letters", params("path", path, "from", int64(math.MaxInt64))) // so that nothing is counted
	return past.Notes, err
}

func noteOn(notes []wire.Note, reason string) wire.Note {
	if i := slices.IndexFunc(notes, func(n wire.Note) bool { return n.Reason == reason }); i >= 0 {
		return notes[i]
	}
	return wire.Note{Reason: reason}
}

func (s *sheet) note(n wire.Note) {
	s.field("owner", n.Owner)
	s.field("replay is", n.Replay)
	s.field("note", n.Text)
	s.field("noted by", n.By)
	s.field("noted", n.At)
}

func (a *app) showDead(args []string) error {
	path, err := a.findDead(args[0])
	if err != nil {
		return err
	}
	m, err := a.message(path, args[1])
	if err != nil {
		return err
	}
	notes, err := a.notes(path)
	if err != nil {
		return err
	}
	return a.show(m, func(s *sheet) {
		m.State = strings.TrimSuffix("dead, "+m.State, ", active")
		s.message(m)
		s.note(noteOn(notes, m.DeadLetterReason))
		s.timelineAndBody(m)
	})
}

func (a *app) reasons(args []string) error {
	path, err := a.findDead(args[0])
	if err != nil {
		return err
	}
	type reason struct {
		wire.Group
		Note wire.Note `json:"note,omitzero"`
	}
	var (
		all     []reason
		part    wire.Reasons
		counted int
		index   = map[string]int{}
	)
	for more := true; more; more = part.Next != 0 {
		if part, err = get[wire.Reasons](a, "/dead-letters", params("path", path, "from", part.Next)); err != nil {
			return err
		}
		for _, g := range part.Groups {
			counted += g.Count
			if i, ok := index[g.Reason]; ok {
				sum := &all[i]
				times := []time.Time{sum.Oldest, sum.Newest, g.Oldest, g.Newest}
				sum.Count, sum.Oldest, sum.Newest = sum.Count+g.Count, slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)
			} else {
				index[g.Reason], all = len(all), append(all, reason{Group: g})
			}
		}
		for _, n := range part.Notes {
			if i, ok := index[n.Reason]; ok {
				all[i].Note = n
			}
		}
		a.progress("Counted %d of %d", counted, part.Total)
	}
	slices.SortStableFunc(all, func(x, y reason) int { return cmp.Compare(y.Count, x.Count) })
	return table(a, all, "No dead letters.", "REASON,COUNT,OLDEST,NEWEST,DESCRIPTION,OWNER,REPLAY,NOTE", func(r reason) []any {
		return []any{cut(r.Reason), r.Count, r.Oldest, r.Newest, cut(r.Description), cut(r.Note.Owner), r.Note.Replay, cut(r.Note.Text)}
	})
}

func (a *app) note() *cobra.Command {
	var (
		change wire.Note
		remove bool
	)
	cmd := a.command("note ENTITY REASON", "Show or change the note on a reason: who owns it, and whether replay is safe",
		`peeklock dlq note orders CardDeclined --owner payments --replay unsafe --text "It would charge twice"`,
		func(args []string) error {
			changes := a.given("owner") || a.given("replay") || a.given("text")
			if remove && changes {
				return errors.New("--delete removes the whole note: leave out it or the other flags")
			}
			path, err := a.findDead(args[0])
			if err != nil {
				return err
			}
			notes, err := a.notes(path)
			note := noteOn(notes, args[1])
			switch {
			case err != nil:
				return err
			case changes:
				return a.putNote(path, note, change)
			case note.At.IsZero():
				return errors.New("that reason has no note: write one with --owner, --replay or --text")
			case !remove:
				return a.show(note, func(s *sheet) { s.note(note) })
			}
			if err := a.api.Call(a.ctx, http.MethodDelete, "/dead-letters/note", url.Values{"path": {path}, "reason": {note.Reason}}, nil, nil); err != nil {
				return err
			}
			return a.say(note, "Deleted the note on %q.", note.Reason)
		})
	flags := cmd.Flags()
	flags.StringVar(&change.Owner, "owner", "", "the `NAME` of who deals with these")
	flags.StringVar(&change.Replay, "replay", "", "the `VERDICT` on replaying them: safe or unsafe")
	flags.StringVar(&change.Text, "text", "", "the note's `TEXT`")
	flags.StringVar(&change.By, "by", "", byHelp)
	flags.BoolVar(&remove, "delete", false, "remove the note")
	return cmd
}

// putNote keeps the parts of a note that were not given.
func (a *app) putNote(path string, old, change wire.Note) error {
	pick := func(flag, given, kept string) string {
		if a.given(flag) {
			return given
		}
		return kept
	}
	note := wire.Note{
		Reason: old.Reason, By: author(change.By),
		Owner: pick("owner", change.Owner, old.Owner), Replay: pick("replay", change.Replay, old.Replay), Text: pick("text", change.Text, old.Text),
	}
	if err := a.api.Call(a.ctx, http.MethodPut, "/dead-letters/note", params("path", path), note, nil); err != nil {
		return err
	}
	// A note may come before its dead letters, but one on a misspelt reason guards nothing.
	// The note is saved, so a failure of this look is not the command's.
	query := params("path", path, "limit", 1, "bodyLimit", 1)
	query.Set("reason", note.Reason)
	if page, err := get[wire.Page](a, "/messages", query); err == nil && len(page.Messages) == 0 && page.Next == 0 {
		a.remark("Warning: no dead letter has the reason %q now. Check its spelling and letter case with peeklock dlq reasons.", note.Reason)
	}
	return a.say(note, "Saved the note on %q.", note.Reason)
}

const byHelp = "the `NAME` to record (default: your user name)"

func author(given string) string {
	if me, err := user.Current(); given == "" && err == nil {
		return me.Username
	}
	return given
}
