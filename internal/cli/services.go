package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/wire"
)

// strict is [app.command] that refuses empty values, since the services take one
// as left out. The exceptions are a BODY, and a flag whose help offers the empty value.
func (a *app) strict(use, short, example string, run func(args []string) error) *cobra.Command {
	words := strings.Fields(use)[1:]
	return a.command(use, short, example, func(args []string) (err error) {
		for i, arg := range args {
			if word := strings.Trim(words[min(i, len(words)-1)], "[]."); arg == "" && word != "BODY" {
				return fmt.Errorf("%s is empty: give it a value", word)
			}
		}
		a.cmd.Flags().Visit(func(f *pflag.Flag) {
			if list, ok := f.Value.(pflag.SliceValue); strings.Contains(f.Usage, "''") {
				return
			} else if ok && strings.Join(list.GetSlice(), "") == "" || f.Value.String() == "" {
				err = fmt.Errorf("--%s is empty: give it a value, or leave the flag out", f.Name)
			} else if strings.Contains(f.Usage, "`N`") && f.Name != "limit" && f.Value.String() == "0" {
				err = fmt.Errorf("--%s is 0: give more, or leave the flag out", f.Name)
			}
		})
		if err != nil {
			return err
		}
		return run(args)
	})
}

// needsSetting refuses an update that would change nothing.
func (a *app) needsSetting() error {
	given := false
	a.cmd.Flags().Visit(func(f *pflag.Flag) {
		given = given || f.Name != "json" && f.Name != "connection-string" && f.Name != "taskhub"
	})
	if !given {
		return fmt.Errorf("no setting was given: see %s --help", a.cmd.CommandPath())
	}
	return nil
}

// override replaces a value if its flag was given.
func override[T any](a *app, flag string, value *T, with T) {
	if a.given(flag) {
		*value = with
	}
}

// content returns the last, optional argument, or else the text of --file, if that is given.
func (a *app) content(rest []string, file string) (string, error) {
	switch {
	case len(rest) > 0 && a.given("file"):
		return "", errors.New("it was given twice: leave out the last argument, or --file")
	case len(rest) > 0:
		return rest[0], nil
	case file == "":
		return "", nil
	}
	var m wire.Message
	if err := a.readBody(&m, file); err != nil {
		return "", err
	} else if m.Body == nil {
		return "", fmt.Errorf("%s is not UTF-8: save it as that", file)
	}
	text := strings.TrimSpace(strings.TrimPrefix(*m.Body, "\ufeff"))
	if text == "" {
		return "", fmt.Errorf("--file %s is empty: put JSON in it", file)
	}
	return text, nil
}

// jsonContent is [app.content] that must be JSON.
func (a *app) jsonContent(rest []string, file string) (string, error) {
	text, err := a.content(rest, file)
	if err == nil && text != "" {
		if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
			return "", fmt.Errorf(`it is not JSON (%w): write it as '{"n": 1}', or text as '"text"'`, err)
		}
	}
	return text, err
}

func addFile(cmd *cobra.Command, file *string) *cobra.Command {
	cmd.Flags().StringVar(file, "file", "", "read the JSON from `FILE`; - is standard input")
	return cmd
}

// period is when runs were started.
type period struct{ since, before string }

func (p *period) add(flags *pflag.FlagSet) {
	flags.StringVar(&p.since, "since", "", "only those started since a `TIME` (RFC 3339), or a duration ago")
	flags.StringVar(&p.before, "before", "", "only those started before a `TIME`, or a duration ago")
}

func (p *period) addTo(a *app, query url.Values) error {
	for flag, text := range map[string]string{"since": p.since, "before": p.before} {
		if t, err := a.parseTime(flag, text, -1); err != nil {
			return err
		} else if text != "" {
			query.Set(flag, t.Format(time.RFC3339Nano))
		}
	}
	return nil
}

// paged joins the pages of a route with a cursor, up to a limit unless that is zero.
func paged[P, T any](a *app, route string, query url.Values, limit int, open func(P) (items []T, next string)) (all []T, err error) {
	if limit < 0 {
		return nil, errNegativeLimit
	}
	for {
		query.Set("limit", fmt.Sprint(nextPage(limit, len(all))))
		page, err := get[P](a, route, query)
		items, next := open(page)
		if all = append(all, items...); err != nil || next == "" {
			return all, err
		} else if limit > 0 && len(all) >= limit {
			a.remark("Stopped at %d. There may be more: use --limit 0 for all.", len(all))
			return all, nil
		}
		query.Set("cursor", next)
		a.progress("Read %d", len(all))
	}
}

// deciding makes the commands approve and reject.
func deciding(build func(verb, short, decision string) *cobra.Command) []*cobra.Command {
	return []*cobra.Command{build("approve", "Approve", "approved"), build("reject", "Reject", "rejected")}
}

// took is how long something lasted, if it has ended.
func took(started, ended time.Time) string {
	if started.IsZero() || ended.IsZero() {
		return ""
	}
	return ended.Sub(started).Round(time.Millisecond).String()
}

// excerpt is a payload on one line of a sheet.
func excerpt(text string) string {
	const width = 400
	if short := fmt.Sprintf("%.*s", width, text); short != text {
		return short + "… (--json gives all)"
	}
	return text
}

func namesOf[T any](items []T, name func(T) string) (names []string) {
	for _, item := range items {
		names = append(names, name(item))
	}
	return names
}

// missing is the error for a name that is not among those that the server has.
func (a *app) missing(noun, name string, names []string, lister string) error {
	advice := "peeklock " + lister + " shows what there is"
	if nearest := jsonfile.Nearest(name, names); nearest != "" {
		advice = "did you mean " + nearest + "?"
	}
	return fmt.Errorf("%s has no %s %.300q: %s", a.api.Host(), noun, name, advice)
}
