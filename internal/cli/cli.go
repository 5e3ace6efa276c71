// Package cli is the commands that talk to a running server.
package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/manage"
)

// Commands returns the client commands.
func Commands() []*cobra.Command {
	return (&app{isTerminal: func(stream any) bool {
		file, ok := stream.(*os.File)
		return ok && term.IsTerminal(int(file.Fd()))
	}}).commands()
}

// app is the state of the one command that runs.
type app struct {
	isTerminal func(stream any) bool

	connection string
	taskHub    string
	json, yes  bool

	cmd         *cobra.Command
	ctx         context.Context
	api         *client.Client
	progressing bool // standard error ends in a line of progress
}

func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.entities(manage.Queue), a.entities(manage.Topic), a.entities(manage.Subscription), a.rules(),
		a.send(), a.receive(), a.peek(), a.sessions(), a.purge(), a.stats(), a.deadLetters(),
		a.grid(), a.eventHubs(), a.taskHubs(), a.tasks(), a.workflows(),
		a.cluster(), a.config(), a.clock(), a.reset(), a.faults(), a.token(), a.health(), a.version(),
	}
}

// command makes a command whose usage line also says how many arguments it
// takes, and how the first is completed.
func (a *app) command(use, short, example string, run func(args []string) error) *cobra.Command {
	words := strings.Fields(use)[1:]
	cmd := &cobra.Command{
		Use: use, Short: short, Example: indent(example),
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < len(words)-strings.Count(use, "[") || len(args) > len(words) && !strings.Contains(use, "...") {
				return fmt.Errorf("wrong number of arguments: write %s", cmd.UseLine())
			}
			return nil
		},
		// This replaces the root's, which fills flags from the environment. A variable
		// meant for the server must not choose what a client destroys.
		PersistentPreRun: func(*cobra.Command, []string) {},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.connect(cmd); err != nil {
				return err
			}
			defer a.api.Close()
			defer a.endProgress()
			return run(args)
		},
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) >= len(words) || a.connect(cmd) != nil {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			defer a.api.Close()
			return a.complete(strings.Trim(words[len(args)], "[]"), args, typed), cobra.ShellCompDirectiveNoFileComp
		},
	}
	cmd.Flags().StringVar(&a.connection, "connection-string", "", "the server's connection `STRING` (default: $"+client.Variable+", or the local server's)")
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON, one object on each line")
	return cmd
}

func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("unknown command %q: see %s --help", args[0], cmd.CommandPath())
		}
		return cmd.Help()
	}}
	cmd.AddCommand(commands...)
	return cmd
}

func indent(lines string) string {
	if lines == "" {
		return ""
	}
	return "  " + strings.ReplaceAll(lines, "\n", "\n  ")
}

func (a *app) connect(cmd *cobra.Command) (err error) {
	a.cmd, a.ctx = cmd, cmd.Context()
	if err := a.refuseEmpty("connection-string"); err != nil {
		return err
	}
	if a.connection == "" {
		a.connection = os.Getenv(client.Variable)
	}
	a.api, err = client.New(a.connection)
	return err
}

// refuseEmpty catches a shell variable that was not set, which would otherwise
// widen a filter or choose another server.
func (a *app) refuseEmpty(flags ...string) error {
	for _, name := range flags {
		if f := a.cmd.Flags().Lookup(name); f != nil && f.Changed && f.Value.String() == "" {
			return fmt.Errorf("--%s is empty: give it a value, or leave the flag out", name)
		}
	}
	return nil
}

func (a *app) given(flag string) bool { return a.cmd.Flags().Changed(flag) }

func call[T any](a *app, method, route string, query url.Values, body any) (answer T, err error) {
	err = a.api.Call(a.ctx, method, route, query, body, &answer)
	return answer, err
}

func get[T any](a *app, route string, query url.Values) (T, error) {
	return call[T](a, http.MethodGet, route, query, nil)
}

// params makes a query of names and values, without the values that are empty.
func params(pairs ...any) url.Values {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if value := fmt.Sprint(pairs[i+1]); value != "" {
			query.Set(fmt.Sprint(pairs[i]), value)
		}
	}
	return query
}

func (a *app) destructive(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask")
	return cmd
}

func (a *app) canAsk() bool {
	return a.isTerminal(a.cmd.InOrStdin()) && a.isTerminal(a.cmd.ErrOrStderr())
}

// confirm returns nil if the user agrees to a deed, such as "delete the queue a".
func (a *app) confirm(format string, args ...any) error {
	deed := plain(fmt.Sprintf(format, args...)) + " on " + a.api.Host()
	if a.yes {
		return nil
	} else if !a.canAsk() {
		return fmt.Errorf("this would %s: add --yes to do it", deed)
	}
	a.endProgress()
	fmt.Fprintf(a.cmd.ErrOrStderr(), "Really %s? [y/N] ", deed)
	answer, _ := bufio.NewReader(a.stdin()).ReadString('\n') // no answer is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

func (a *app) stdin() io.Reader { return interruptible{a.ctx, a.cmd.InOrStdin()} }

// interruptible gives up a blocked read when its context ends, as it does on Ctrl-C.
type interruptible struct {
	ctx  context.Context
	from io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	var (
		own  = make([]byte, len(p)) // the read may outlive this call
		done = make(chan struct{})
		n    int
		err  error
	)
	go func() { n, err = r.from.Read(own); close(done) }()
	select {
	case <-done:
		return copy(p, own[:n]), err
	case <-r.ctx.Done():
		return 0, fmt.Errorf("stopped: %w", context.Cause(r.ctx))
	}
}
