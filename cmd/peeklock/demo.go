package main

import (
	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/demo"
)

func newDemo() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch locks, dead letters, duplicates, schedules, sessions and retries on a mock clock",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return demo.Run(cmd.Context(), cmd.OutOrStdout()) },
	}
}
