package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/server"
	"github.com/peeklock/peeklock/store/pebblestore"
)

func newRestore() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Fill a new data folder from a backup",
		Long:    "Fill a new or empty data folder from a backup. It never overwrites a store.",
		Example: "  peeklock restore monday.backup --data restored\n  peeklock serve --data restored",
		Args:    oneFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			source := newProgress(cmd.Context(), file, cmd.ErrOrStderr())
			if err := pebblestore.Restore(dir, source); err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Restored %s (%s). Start it with: peeklock serve --data %s\n", args[0], byteSize(source.total), dir)
			return nil
		},
	}
	cmd.Flags().StringVar(&dir, "data", server.DefaultDataDir, "the new or empty `DIR` to fill")
	return cmd
}
