package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/wire"
)

// triage is a replay or a discard.
type triage struct {
	*app
	verb    string
	filters filterFlags
	request wire.Triage
	path    string
}

func (t *triage) command(short, example string, prepare func() error) *cobra.Command {
	cmd := t.app.command(t.verb+" ENTITY [SEQUENCE...]", short, example, func(args []string) error {
		if err := t.choose(args); err != nil {
			return err
		}
		if err := prepare(); err != nil {
			return err
		}
		done, err := t.run(t.request)
		if err != nil {
			return err
		}
		return t.report(done)
	})
	flags := cmd.Flags()
	t.filters.add(flags)
	flags.BoolVar(&t.request.All, "all", false, "take all dead letters, or all that the filters pick")
	flags.BoolVar(&t.request.DryRun, "dry-run", false, "say which they would be, and change nothing")
	flags.StringVar(&t.request.By, "by", "", byHelp)
	return t.destructive(cmd)
}

func (t *triage) choose(args []string) (err error) {
	r := &t.request
	for _, arg := range args[1:] {
		n, err := sequenceNumber(arg)
		if err != nil {
			return err
		}
		r.SequenceNumbers = append(r.SequenceNumbers, n)
	}
	if r.Filter, err = t.filters.filter(t.app); err != nil {
		return err
	}
	if r.All = r.All || !isZero(r.Filter); r.All == (len(r.SequenceNumbers) > 0) {
		return fmt.Errorf("say which to %s in one way: with sequence numbers, or with --all or filters such as --reason", t.verb)
	}
	r.By = author(r.By)
	t.path, err = t.findDead(args[0])
	return err
}

// run repeats a request, of which the server does a bounded part each time.
func (t *triage) run(request wire.Triage) (all wire.Triaged, err error) {
	all.SequenceNumbers = []int64{}
	for {
		part, err := call[wire.Triaged](t.app, http.MethodPost, "/dead-letters/"+t.verb, params("path", t.path), request)
		done := len(all.SequenceNumbers)
		switch {
		case err == nil:
		case request.DryRun || done == 0 && changedNothing(err):
			return all, err
		case changedNothing(err):
			return all, fmt.Errorf("%w\n%s had been %sed. Repeat the command for the rest", err, Quantity(done, "dead letter"), t.verb)
		default:
			return all, fmt.Errorf("%w\n%s had been %sed, and perhaps more. See what is left with peeklock dlq list", err, Quantity(done, "dead letter"), t.verb)
		}
		all.SequenceNumbers = append(all.SequenceNumbers, part.SequenceNumbers...)
		all.ReplayedAs = append(all.ReplayedAs, part.ReplayedAs...)
		all.Skipped, all.Locked = append(all.Skipped, part.Skipped...), all.Locked+part.Locked
		if part.Next == 0 {
			return all, nil
		}
		request.From, request.Through = part.Next, part.Through
		if request.DryRun {
			t.progress("Found %d", len(all.SequenceNumbers))
		} else {
			t.progress("%d %sed", len(all.SequenceNumbers), t.verb)
		}
	}
}

func (t *triage) report(done wire.Triaged) error {
	text := strings.ToUpper(t.verb[:1]) + t.verb[1:] + "ed"
	if t.request.DryRun {
		text = "Would " + t.verb
	}
	text += fmt.Sprintf(" %s of %s", Quantity(len(done.SequenceNumbers), "dead letter"), strings.TrimSuffix(t.path, deadLetterPart))
	if len(done.SequenceNumbers) > 0 {
		text += ": " + someNumbers(done.SequenceNumbers)
	}
	if len(done.ReplayedAs) > 0 {
		text += ", now " + someNumbers(done.ReplayedAs)
	}
	err := t.say(done, "%s.", text)
	if done.Locked > 0 {
		err = errors.Join(err, fmt.Errorf("passed over %s that a receiver has locked: try again later", Quantity(done.Locked, "dead letter")))
	}
	if len(done.Skipped) > 0 {
		err = errors.Join(err, fmt.Errorf("passed over %s that cannot be replayed, which --json lists. The first is %d: %s",
			Quantity(len(done.Skipped), "dead letter"), done.Skipped[0].SequenceNumber, done.Skipped[0].Why))
	}
	return err
}

func someNumbers(numbers []int64) string {
	const shown = 10
	text := strings.Trim(fmt.Sprint(numbers[:min(shown, len(numbers))]), "[]")
	if len(numbers) > shown {
		text += " …"
	}
	return text
}

func (a *app) discard() *cobra.Command {
	t := &triage{app: a, verb: "discard"}
	return t.command("Delete dead letters", "peeklock dlq discard orders --reason TTLExpiredException --before 30d", func() error {
		if t.request.DryRun || a.yes {
			return nil
		}
		rehearsal := t.request
		rehearsal.DryRun = true
		found, err := t.run(rehearsal)
		if err != nil {
			return err
		}
		if len(found.SequenceNumbers) == 0 {
			return errors.New("no dead letter that is free to discard matches: see peeklock dlq list")
		} else if t.request.All { // so that later messages that die while the user thinks are spared
			t.request.Through = slices.Max(found.SequenceNumbers)
		}
		return a.confirm("discard %s of %s", Quantity(len(found.SequenceNumbers), "dead letter"), strings.TrimSuffix(t.path, deadLetterPart))
	})
}

func (a *app) replay() *cobra.Command {
	var (
		t          = &triage{app: a, verb: "replay"}
		edit       wire.Edit
		fields     messageFlags
		body, file string
	)
	cmd := t.command("Put dead letters back where they failed, with an edit if wanted",
		"peeklock dlq replay orders --all\npeeklock dlq replay orders --reason BadSchema --set-property version:=2 --dry-run\npeeklock dlq replay orders 17 --set-body-file fixed.json",
		func() (err error) {
			edit.Message, err = fields.message()
			names := []string{"set-body-file"}
			for _, field := range addressingOf(&edit.Addressing) {
				names = append(names, "set-"+field.flag)
			}
			switch err = cmp.Or(err, a.refuseEmpty(names...)); {
			case err != nil:
			case a.given("set-body") && file != "":
				err = errors.New("a body was given twice: leave out --set-body or --set-body-file")
			case a.given("set-body"):
				setBody(&edit.Message, []byte(body))
			case file != "":
				err = a.readBody(&edit.Message, file)
			}
			if err != nil {
				return err
			} else if !isZero(edit) {
				t.request.Edit = &edit
			}
			return t.warn()
		})
	flags := cmd.Flags()
	fields.add(flags, "set-", "set")
	flags.StringVar(&body, "set-body", "", "replace the body of one message with this `TEXT`")
	flags.StringVar(&file, "set-body-file", "", "replace it with the content of `FILE`")
	flags.StringArrayVar(&edit.RemoveProperties, "remove-property", nil, "remove the property `NAME`; repeatable")
	flags.Lookup("yes").Usage = "do not ask when a note says that replay is unsafe"
	return cmd
}

// warn quotes the notes that call a part of this replay unsafe. A person is then
// asked, and a script needs --yes.
func (t *triage) warn() error {
	notes, err := t.notes(t.path)
	if err != nil {
		return err
	}
	unsafe, chosen := 0, t.request.SequenceNumbers
	for _, note := range notes {
		probe := wire.Triage{All: true, DryRun: true, Filter: t.request.Filter}
		if note.Replay != "unsafe" || probe.Filter.Reason != nil && *probe.Filter.Reason != note.Reason {
			continue
		}
		if probe.Filter.Reason = &note.Reason; chosen != nil {
			probe.From, probe.Through = slices.Min(chosen), slices.Max(chosen)
		}
		found, err := t.run(probe)
		if err != nil {
			return err
		}
		hits := slices.DeleteFunc(found.SequenceNumbers, func(n int64) bool { return chosen != nil && !slices.Contains(chosen, n) })
		if unsafe += len(hits); len(hits) > 0 {
			t.remark("Warning: the note on %q, the reason of %d of these, says that replay is unsafe. Owner: %s. %s",
				note.Reason, len(hits), cmp.Or(note.Owner, "none"), note.Text)
		}
	}
	if unsafe == 0 || t.request.DryRun {
		return nil
	}
	return t.confirm("replay them")
}
