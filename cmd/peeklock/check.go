package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/cli"
	"github.com/peeklock/peeklock/internal/config"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/manage"
)

func newCheck() *cobra.Command {
	var printModel bool
	var flagged []string
	cmd := &cobra.Command{
		Use:   "check FILE|DIR...",
		Short: "Check config files and workflows without starting a server",
		Long: "Check config files as one whole, as serve would read them with --config for each,\n" +
			"and folders of Logic Apps as it would with --workflows.\n" +
			"The exit status is 1 if there are errors, and 0 if there are only warnings.",
		Args: func(_ *cobra.Command, paths []string) error {
			if len(paths)+len(flagged) == 0 {
				return errors.New("no file was given: write peeklock check Config.json")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, paths []string) error {
			return check(cmd, append(flagged, paths...), printModel)
		},
	}
	cmd.Flags().BoolVar(&printModel, "print", false, "print what was understood, without secrets: one Config.json, then the workflows")
	// These let a line of serve's be checked as it stands.
	cmd.Flags().Func("config", "check this `FILE` too", func(paths string) error {
		flagged = append(flagged, strings.Split(paths, ",")...)
		return nil
	})
	cmd.Flags().Func("workflows", "check this `DIR` too", func(path string) error {
		flagged = append(flagged, path)
		return nil
	})
	cmd.PersistentPreRun = func(*cobra.Command, []string) {} // the server's variables add no files
	return cmd
}

func check(cmd *cobra.Command, paths []string, printModel bool) error {
	var files, folders []string
	for _, path := range paths {
		if definition.Holds(path) {
			folders = append(folders, path)
		} else {
			files = append(files, path)
		}
	}
	content, project := config.Load(files...), definition.Load(folders...)
	devOnly := content.DevOnly()
	for _, p := range slices.Concat(content.Problems, devOnly, project.Problems) {
		label := "error"
		if p.Warning {
			label = "warning"
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", label, p)
	}
	warnings := cli.Quantity(content.Warnings+len(devOnly)+project.Warnings, "warning")
	if errs := content.Errors + project.Errors; errs > 0 {
		subject := "the config has"
		if content.Errors == 0 {
			subject = "the workflows have"
		}
		return fmt.Errorf("%s %s and %s", subject, cli.Quantity(errs, "error"), warnings)
	}
	var counts []string
	if len(files) > 0 {
		if err := rehearse(cmd.Context(), content); err != nil {
			return err
		}
		counts = summarize(content)
	}
	if len(folders) > 0 {
		counts = append(counts, cli.Quantity(len(project.Workflows), "workflow"))
	}
	summary := "ok: " + strings.Join(append(counts, warnings), ", ")
	if !printModel {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), summary)
		return err
	}
	fmt.Fprintln(cmd.ErrOrStderr(), summary)
	if len(files) > 0 {
		if err := config.Write(cmd.OutOrStdout(), content.Model); err != nil || len(folders) == 0 {
			return err
		}
	}
	return printWorkflows(cmd.OutOrStdout(), project)
}

func printWorkflows(to io.Writer, project *definition.Project) error {
	all := []any{}
	for _, w := range project.Workflows {
		all = append(all, w.Describe())
	}
	encoder := json.NewEncoder(to)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(map[string]any{"workflows": all})
}

// rehearse applies the files to a namespace in memory, which knows the quotas.
func rehearse(ctx context.Context, content *config.Config) error {
	namespace, err := actors.Open(ctx, actors.Options{})
	if err != nil {
		return err
	}
	_, err = content.Apply(ctx, manage.New(namespace))
	return errors.Join(err, namespace.Close(context.WithoutCancel(ctx)))
}

func summarize(content *config.Config) []string {
	subscriptions, rules, keys := 0, 0, map[string]bool{}
	for _, topic := range content.Topics {
		subscriptions += len(topic.Subscriptions)
		for _, s := range topic.Subscriptions {
			rules += len(s.Rules)
		}
	}
	for _, key := range content.Keys {
		keys[key.Name] = true
	}
	counts := []string{
		cli.Quantity(len(content.Queues), "queue"), cli.Quantity(len(content.Topics), "topic"), cli.Quantity(subscriptions, "subscription"),
		cli.Quantity(rules, "rule"), cli.Quantity(len(keys), "key"),
	}
	if n := len(content.EventHubs); n > 0 {
		counts = append(counts, cli.Quantity(n, "event hub"))
	}
	if n := len(content.GridTopics); n > 0 {
		routes := 0
		for _, topic := range content.GridTopics {
			routes += len(topic.Subscriptions)
		}
		counts = append(counts, cli.Quantity(n, "Event Grid topic")+" with "+cli.Quantity(routes, "event subscription"))
	}
	if n := len(content.TaskHubs); n > 0 {
		counts = append(counts, cli.Quantity(n, "task hub"))
	}
	return counts
}
