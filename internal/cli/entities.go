package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) entities(kind manage.Kind) *cobra.Command {
	word := strings.ToUpper(string(kind))
	setStatus := func(status string) func([]string) error {
		return func(args []string) error { return a.update(args[0], kind, wire.Settings{Status: &status}) }
	}
	var settings wire.Settings
	update := a.command("update "+word, "Change the settings that are given, and keep the others", "", func(args []string) error {
		if settings == (wire.Settings{}) {
			return fmt.Errorf("no setting was given: see %s --help", a.cmd.CommandPath())
		}
		return a.update(args[0], kind, settings)
	})
	addSettings(update.Flags(), kind, &settings)

	return group(string(kind), "Create, list, change and delete "+string(kind)+"s",
		a.create(kind), a.listEntities(kind), update,
		a.command("show "+word, "Show its counts and settings", "", func(args []string) error { return a.showEntity(args[0], kind) }),
		a.command("enable "+word, "Allow sends and receives", "", setStatus("Active")),
		a.command("disable "+word, "Refuse sends and receives, and keep the messages", "", setStatus("Disabled")),
		a.destructive(a.command("delete "+word, "Delete it with all that it holds", "", func(args []string) error { return a.delete(args[0], kind) })),
	)
}

func (a *app) create(kind manage.Kind) *cobra.Command {
	var (
		entity = wire.NewEntity{Kind: string(kind)}
		rule   ruleFlags
		use    = "create NAME"
	)
	if kind == manage.Subscription {
		use = "create TOPIC/NAME"
	}
	cmd := a.command(use, "Create a "+string(kind), "", func(args []string) error {
		if entity.Path = args[0]; kind == manage.Subscription {
			path, _ := subscriptionPath(args[0])
			topic, _, ok := manage.SplitPath(path)
			if !ok {
				return fmt.Errorf("%.300q is not a subscription's path: write TOPIC/NAME, as in events/audit", args[0])
			} else if _, err := a.find(topic, manage.Topic); err != nil {
				return err
			}
			first := wire.Rule{Name: defaultRule}
			if given, err := rule.apply(a, &first); err != nil {
				return err
			} else if given {
				entity.Rules = []wire.Rule{first}
			}
			entity.Path = path
		}
		e, err := call[wire.Entity](a, http.MethodPost, "/entities", nil, entity)
		if err != nil {
			return err
		}
		return a.say(e, "Created the %s %s.", kind, e.Path)
	})
	addSettings(cmd.Flags(), kind, &entity.Settings)
	if kind == manage.Subscription {
		rule.add(cmd.Flags())
	}
	return cmd
}

func (a *app) update(name string, kind manage.Kind, settings wire.Settings) error {
	e, err := a.find(name, kind)
	if err != nil {
		return err
	}
	if e, err = call[wire.Entity](a, http.MethodPatch, "/entity", params("path", e.Path), settings); err != nil {
		return err
	}
	return a.say(e, "Updated the %s %s, which is %s.", kind, e.Path, e.Status)
}

func (a *app) delete(name string, kind manage.Kind) error {
	e, err := a.find(name, kind)
	if err != nil {
		return err
	}
	contents := Quantity(held(e.Counts)+e.Counts.Dead+e.Counts.TransferDead, "message")
	if kind == manage.Topic {
		below, err := a.list(params("kind", manage.Subscription, "topic", e.Path), 1)
		if err != nil {
			return err
		}
		c := below.Sum.Counts
		contents = Quantity(below.Total, "subscription") + " and " + Quantity(e.Counts.Scheduled+held(c)+c.Dead+c.TransferDead, "message")
	}
	if err := a.confirm("delete the %s %s with %s", kind, e.Path, contents); err != nil {
		return err
	}
	if err := a.api.Call(a.ctx, http.MethodDelete, "/entity", params("path", e.Path), nil, nil); err != nil {
		return err
	}
	return a.say(e, "Deleted the %s %s.", kind, e.Path)
}

// held counts the messages that are not dead.
func held(c wire.Counts) int {
	return c.Active + c.Locked + c.Delayed + c.Deferred + c.Scheduled + c.Transferring
}

func (a *app) showEntity(name string, kind manage.Kind) error {
	e, err := a.find(name, kind)
	if err != nil {
		return err
	}
	return a.show(e, func(s *sheet) {
		c, t := e.Counts, e.Totals
		s.field(e.Kind, e.Path)
		s.field("messages", fmt.Sprintf("%d active, %d locked, %d delayed, %d deferred, %d scheduled, %d in transfer",
			c.Active, c.Locked, c.Delayed, c.Deferred, c.Scheduled, c.Transferring))
		s.field("dead letters", fmt.Sprintf("%d, and %d of transfers", c.Dead, c.TransferDead))
		s.field("since the start", fmt.Sprintf("%d arrived, %d completed, %d retried, %d locks expired, %d dead-lettered",
			t.Arrived, t.Completed, t.Retried, t.LockExpiries, t.DeadLettered))
		s.field("oldest", age(e.Now, e.Oldest))
		s.field("bytes", e.SizeInBytes)
		s.field("receivers", e.Receivers)
		s.field("created", e.Created)
		s.field("updated", e.Updated)
		s.row("")
		for _, setting := range settingsOf(&e.Settings) {
			s.field(setting.flag, setting.String())
		}
	})
}

func (a *app) listEntities(kind manage.Kind) *cobra.Command {
	use := "list"
	if kind == manage.Subscription {
		use = "list [TOPIC]"
	}
	var search string
	cmd := a.command(use, "List the "+string(kind)+"s with their counts", "", func(args []string) error {
		query := params("kind", kind, "search", search)
		if len(args) > 0 {
			topic, err := a.find(args[0], manage.Topic)
			if err != nil {
				return err
			}
			query.Set("topic", topic.Path)
		}
		list, err := a.list(query, 0)
		if err != nil {
			return err
		}
		return a.printEntities(list, "No "+string(kind)+"s.")
	})
	cmd.Flags().StringVar(&search, "search", "", "only those with `TEXT` in their path")
	return cmd
}

func (a *app) stats() *cobra.Command {
	var (
		search, sort string
		limit        int
	)
	cmd := a.command("stats [ENTITY]", "Show the counts of all entities, or all about one", "peeklock stats --sort oldest --limit 10", func(args []string) error {
		if len(args) > 0 {
			if a.given("search") || a.given("sort") || a.given("limit") {
				return errors.New("--search, --sort and --limit are for a list: leave out them or the entity")
			}
			return a.showEntity(args[0], anyKind)
		}
		list, err := a.list(params("search", search, "sort", sort), limit)
		if err != nil {
			return err
		}
		if !a.json && list.Total > 1 {
			list.Entities = append(list.Entities, wire.Summary{Path: fmt.Sprintf("(all %d)", list.Total), Figures: list.Sum})
		}
		return a.printEntities(list, "No entities.")
	})
	cmd.Flags().StringVar(&search, "search", "", "only those with `TEXT` in their path")
	cmd.Flags().StringVar(&sort, "sort", "name", "the `ORDER`: name, active, dead or oldest")
	cmd.Flags().IntVar(&limit, "limit", 0, "show at most `N`")
	return cmd
}

func (a *app) printEntities(list wire.EntityList, none string) error {
	return table(a, list.Entities, none, "PATH,KIND,STATUS,ACTIVE,LOCKED,DELAYED,DEFERRED,SCHEDULED,DEAD,OLDEST,RECEIVERS", func(e wire.Summary) []any {
		c := e.Counts
		if e.Unavailable {
			return []any{e.Path, e.Kind, "unavailable", "?", "?", "?", "?", "?", "?", "?", "?"}
		}
		return []any{e.Path, e.Kind, e.Status, c.Active, c.Locked, c.Delayed, c.Deferred, c.Scheduled, c.Dead + c.TransferDead, age(list.Now, e.Oldest), e.Receivers}
	})
}
