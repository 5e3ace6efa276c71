package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/faults"
	"github.com/peeklock/peeklock/internal/version"
	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) clock() *cobra.Command {
	ask := func(method, route string, body any) error {
		clock, err := call[wire.Clock](a, method, "/clock"+route, nil, body)
		if err != nil {
			return err
		}
		state := "running"
		if clock.Frozen {
			state = "frozen"
		}
		return a.say(clock, "%s, %s, at an offset of %s from the system's clock.", moment(clock.Now), state, clock.Offset)
	}
	return group("clock", "Show the broker's clock, or steer it under --dev",
		a.command("show", "Show the broker's time", "", func([]string) error { return ask(http.MethodGet, "", nil) }),
		a.command("advance DURATION", "Move it on, and return once all that came due has happened", "peeklock clock advance 3d",
			func(args []string) error { return ask(http.MethodPost, "/advance", wire.Advance{By: args[0]}) }),
		a.command("freeze", "Stop it, so that only advance moves it", "", func([]string) error { return ask(http.MethodPost, "/freeze", nil) }),
		a.command("resume", "Let it run again", "", func([]string) error { return ask(http.MethodPost, "/resume", nil) }))
}

func (a *app) reset() *cobra.Command {
	return a.destructive(a.command("reset", "Delete all messages, events and runs, and keep the entities, under --dev", "", func([]string) error {
		// Asked first, so that nobody confirms what will be refused.
		if _, err := get[wire.FaultList](a, "/faults", nil); err != nil {
			return err
		}
		if err := a.confirm("delete every message, event, run, session state and duplicate history"); err != nil {
			return err
		}
		deleted, err := call[wire.Deleted](a, http.MethodPost, "/reset", nil, nil)
		if err != nil {
			return err
		}
		return a.say(deleted, "Deleted %s.", Quantity(deleted.Messages, "message"))
	}))
}

var faultKinds = faults.Kinds()

func (a *app) faults() *cobra.Command {
	var fault wire.Fault
	add := a.command("add KIND [ENTITY]", "Add a fault",
		"peeklock fault add server-busy orders --operation send --count 3\npeeklock fault add delay --delay 2s --rate 0.1 --seed 7",
		func(args []string) (err error) {
			// The server takes a zero as left out, so such a fault would strike.
			if a.given("count") && fault.Count == 0 || a.given("rate") && fault.Rate == 0 {
				return errors.New("a --count or --rate of 0 would never strike: give more, or leave the flag out")
			}
			if fault.Kind = args[0]; len(args) > 1 {
				if hub, missing := get[wire.EventHub](a, "/eventhub", params("hub", args[1])); missing == nil {
					fault.Entity = hub.Name
				} else if _, fault.Entity, err = a.findMessages(args[1]); err != nil {
					return err
				}
			}
			added, err := call[wire.Fault](a, http.MethodPost, "/faults", nil, fault)
			if err != nil {
				return err
			}
			return a.say(added, "Added fault %d.", added.ID)
		})
	add.Long = "Add a fault, for one entity or for all. KIND is one of:\n" + indent(strings.Join(faultKinds, "\n"))
	flags := add.Flags()
	flags.StringVar(&fault.Operation, "operation", "", "strike only this `OPERATION` (default: all that the kind can)")
	flags.IntVar(&fault.Count, "count", 0, "strike `N` times (default: once, or without end with --rate)")
	flags.Float64Var(&fault.Rate, "rate", 0, "strike with this `CHANCE`, up to 1")
	flags.Uint64Var(&fault.Seed, "seed", 0, "the `SEED` of that chance")
	flags.StringVar(&fault.Delay, "delay", "", "the `DURATION` of a delay")

	list := a.command("list", "List the faults, and how often each has struck", "", func([]string) error {
		all, err := get[wire.FaultList](a, "/faults", nil)
		if err != nil {
			return err
		}
		return table(a, all.Faults, "No faults.", "ID,KIND,ENTITY,OPERATION,COUNT,RATE,DELAY,STRUCK", func(f wire.Fault) []any {
			return []any{f.ID, f.Kind, cmp.Or(f.Entity, "(all)"), cmp.Or(f.Operation, "(all)"), countOf(f), cmp.Or(f.Rate, 1), f.Delay, f.Struck}
		})
	})
	remove := func(query url.Values, what string) error {
		if err := a.api.Call(a.ctx, http.MethodDelete, "/faults", query, nil, nil); err != nil {
			return err
		}
		return a.say(struct{}{}, "Removed %s.", what)
	}
	return group("fault", "Make the broker misbehave for a test, under --dev", add, list,
		a.command("remove ID", "Remove a fault", "", func(args []string) error { return remove(url.Values{"id": args}, "fault "+args[0]) }),
		a.command("clear", "Remove all faults", "", func([]string) error { return remove(nil, "all faults") }))
}

func countOf(f wire.Fault) any {
	if f.Count == 0 {
		return "(no end)"
	}
	return f.Count
}

func (a *app) config() *cobra.Command {
	return group("config", "Export the running server's topology",
		a.command("export", "Print the entities and rules as a Config.json, without secrets", "peeklock config export > Config.json", func([]string) error {
			stream, err := a.api.Open(a.ctx, http.MethodGet, "/-/api/config", nil)
			if err != nil {
				return err
			}
			defer stream.Close()
			content, err := io.ReadAll(stream) // whole, so that a failure prints no part
			if err != nil {
				return err
			} else if a.json {
				return a.printJSON(json.RawMessage(content))
			}
			return a.write(plainJSON(string(content)))
		}))
}

func (a *app) health() *cobra.Command {
	return a.command("health", "Exit with 0 if the server is healthy", "", func([]string) error {
		stream, err := a.api.Open(a.ctx, http.MethodGet, "/health", nil)
		if client.Status(err) == http.StatusServiceUnavailable {
			return fmt.Errorf("%s is unhealthy: its log has the cause", a.api.Host())
		} else if err != nil {
			return err
		}
		defer stream.Close()
		var health struct {
			Status string `json:"status"`
		}
		if json.NewDecoder(io.LimitReader(stream, 4<<10)).Decode(&health) != nil || health.Status != "healthy" {
			return fmt.Errorf("%s does not say that it is healthy: check the Endpoint in %s", a.api.Host(), client.Variable)
		}
		return a.say(health, "%s is healthy.", a.api.Host())
	})
}

func (a *app) version() *cobra.Command {
	var ofServer bool
	cmd := a.command("version", "Print this program's version, or the server's", "", func([]string) error {
		if !ofServer {
			return a.say(map[string]string{"version": version.String()}, "peeklock %s (%s, %s/%s)", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		}
		info, err := get[wire.Info](a, "/info", nil)
		if err != nil {
			return err
		}
		return a.say(info, "peeklock %s at %s", info.Version, a.api.Host())
	})
	cmd.Flags().BoolVar(&ofServer, "server", false, "ask the running server")
	return cmd
}
