// Peeklock is a message broker that Azure Service Bus SDKs connect to unmodified.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/cli"
	"github.com/peeklock/peeklock/internal/tuning"
	"github.com/peeklock/peeklock/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once, unless it comes with the first, as
	// it does from a supervisor that signals both the process and its group.
	context.AfterFunc(ctx, func() { clockx.Real().At(clockx.Real().Now().Add(time.Second), stop) })
	tuning.Apply()
	if err := newRoot().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "peeklock:", cli.PlainLines(err.Error()))
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "peeklock",
		Short: "A message broker that Azure Service Bus SDKs connect to unmodified",
		Long: "A message broker that Azure Service Bus SDKs connect to unmodified.\n\n" +
			"Every flag of serve can also be set in the environment: --session-queue is\n" +
			"PEEKLOCK_SESSION_QUEUE, with commas between several values.\n" +
			"The client commands read PEEKLOCK_CONNECTION_STRING, and no other variable.",
		Version:           version.String(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return readEnvironment(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, cmd.CommandPath())
	})
	addGroup(root, "Server commands:", newServe(), newEmulator(emulatorConfig, emulatorHubs), newCheck(), newBackup(), newRestore())
	addGroup(root, "Client commands:", cli.Commands()...)
	root.AddCommand(newDemo(), newBench())
	refuseUnknownShell(root)
	return root
}

// refuseUnknownShell keeps cobra from answering a misspelt shell with its help
// and the status 0, which "source <(...)" would run as a script.
func refuseUnknownShell(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, _ := root.Find([]string{"completion"}) // it was just added
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(*cobra.Command, []string) error {
		return errors.New("name a shell: write peeklock completion bash, zsh, fish or powershell")
	}
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// rivals are flags that exclude each other. One given on the command line
// overrides the other's variable too.
var rivals = map[string][]string{"data": {"memory", "store"}, "memory": {"data", "store"}, "store": {"data", "memory"}}

func variableOf(f *pflag.Flag) string {
	return "PEEKLOCK_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

// othersVariables are the clients', and those that Kubernetes sets for a service named peeklock.
var othersVariables = regexp.MustCompile(`^PEEKLOCK_(CONNECTION_STRING$|(.*_)?(PORT(_\d|$)|SERVICE_))`)

// warnOfUnknownVariables catches a misspelt variable, which would otherwise mean the default.
func warnOfUnknownVariables(flags *pflag.FlagSet, log *slog.Logger) {
	known := map[string]bool{}
	flags.VisitAll(func(f *pflag.Flag) { known[variableOf(f)] = true })
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "PEEKLOCK_") && !known[name] && !othersVariables.MatchString(name) {
			log.Warn("a variable is ignored, since it names no flag: see peeklock serve --help", "variable", name)
		}
	}
}

// readEnvironment fills in the flags that the command line left out.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		variable := variableOf(f)
		value := os.Getenv(variable)
		if value == "" || f.Changed || slices.ContainsFunc(rivals[f.Name], flags.Changed) || err != nil {
			return
		}
		switch {
		case f.Value.Set(value) == nil:
		case f.Value.Type() == "bool":
			err = fmt.Errorf("%s is %q: use true or false", variable, value)
		default:
			err = fmt.Errorf("%s is %q, which is not a valid %s for --%s", variable, value, f.Value.Type(), f.Name)
		}
	})
	return err
}
