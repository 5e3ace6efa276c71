package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/storage/postgres"
	"github.com/peeklock/peeklock/server"
	"github.com/peeklock/peeklock/store/pebblestore"
	"github.com/peeklock/peeklock/store/pgstore"
)

func newRestore() *cobra.Command {
	var dir, url string
	cmd := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Fill a new data folder or database from a backup",
		Long:    "Fill a new or empty data folder, or a PostgreSQL database, from a backup. It never overwrites a store.",
		Example: "  peeklock restore monday.backup --data restored\n  peeklock serve --data restored\n  peeklock restore monday.backup --store postgres://peeklock@localhost/peeklock",
		Args:    oneFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			restore := func(source io.Reader) error { return pebblestore.Restore(dir, source) }
			target, start := "", "--data "+dir
			if url != "" {
				if cmd.Flags().Changed("data") || dir != server.DefaultDataDir {
					return errors.New("--data and --store each name where to restore to: leave one out")
				}
				name, err := postgres.Describe(url)
				if err != nil {
					return fmt.Errorf("--store: %w", err)
				}
				restore = func(source io.Reader) error { return pgstore.Restore(cmd.Context(), url, source) }
				target, start = " into "+name, "--store URL" // which may hold a password
			}
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			source := newProgress(cmd.Context(), file, cmd.ErrOrStderr())
			if err := restore(source); err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Restored %s (%s)%s. Start it with: peeklock serve %s\n", args[0], byteSize(source.total), target, start)
			return nil
		},
	}
	cmd.Flags().StringVar(&dir, "data", server.DefaultDataDir, "the new or empty `DIR` to fill")
	cmd.Flags().StringVar(&url, "store", "", "fill the PostgreSQL database at `URL` instead, which must hold no namespace")
	return cmd
}
