package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/cli"
	"github.com/peeklock/peeklock/internal/config"
	"github.com/peeklock/peeklock/internal/manage"
)

func newCheck() *cobra.Command {
	var printModel bool
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Check config files without starting a server",
		Long: "Check config files as one whole, as serve would read them with --config for each.\n" +
			"The exit status is 1 if there are errors, and 0 if there are only warnings.",
		Args: func(_ *cobra.Command, files []string) error {
			if len(files) == 0 {
				return errors.New("no file was given: write peeklock check Config.json")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, files []string) error { return check(cmd, files, printModel) },
	}
	cmd.Flags().BoolVar(&printModel, "print", false, "print what was understood, as one Config.json without secrets")
	return cmd
}

func check(cmd *cobra.Command, files []string, printModel bool) error {
	content := config.Load(files...)
	for _, p := range content.Problems {
		label := "error"
		if p.Warning {
			label = "warning"
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", label, p)
	}
	if content.Errors > 0 {
		return fmt.Errorf("the config has %s and %s", cli.Quantity(content.Errors, "error"), cli.Quantity(content.Warnings, "warning"))
	}
	if err := rehearse(cmd.Context(), content); err != nil {
		return err
	}
	if !printModel {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), summarize(content))
		return err
	}
	fmt.Fprintln(cmd.ErrOrStderr(), summarize(content))
	return config.Write(cmd.OutOrStdout(), content.Model)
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

func summarize(content *config.Config) string {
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
	return "ok: " + strings.Join([]string{
		cli.Quantity(len(content.Queues), "queue"), cli.Quantity(len(content.Topics), "topic"), cli.Quantity(subscriptions, "subscription"),
		cli.Quantity(rules, "rule"), cli.Quantity(len(keys), "key"), cli.Quantity(content.Warnings, "warning"),
	}, ", ")
}
