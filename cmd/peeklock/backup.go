package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/api"
	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/storage/backup"
)

func newBackup() *cobra.Command {
	var (
		connection string
		force      bool
	)
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy everything in a running server to a file",
		Long: "Copy everything in a running server to a file, as it was at one moment.\n" +
			"The server goes on working. FILE appears only once it is whole and checked.",
		Example: "  peeklock backup monday.backup",
		Args:    oneFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			path := args[0]
			server, err := client.New(connection)
			if err != nil {
				return err
			}
			defer server.Close()
			if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
				return fmt.Errorf("%s is not a regular file: name a file to write", path)
			} else if err == nil && !force {
				return fmt.Errorf("%s exists: choose another name, or replace it with --force", path)
			}
			stream, err := server.Open(cmd.Context(), http.MethodGet, api.BackupPath, nil)
			if err != nil {
				return err
			}
			defer stream.Close()
			source := newProgress(cmd.Context(), stream, cmd.ErrOrStderr())
			if err := saveBackup(path, source); err != nil {
				return fmt.Errorf("no backup was written to %s: %w", path, err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s (%s).\n", path, byteSize(source.total))
			return nil
		},
	}
	cmd.Flags().StringVar(&connection, "connection-string", "", "the server's connection `STRING` (default: the local server's)")
	cmd.Flags().BoolVar(&force, "force", false, "replace FILE if it exists")
	return cmd
}

func oneFile(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one file, as in: %s monday.backup", cmd.CommandPath())
	}
	return nil
}

// saveBackup writes beside path and renames, so that a failure leaves no part
// of a backup, and spares an earlier one.
func saveBackup(path string, stream io.Reader) (err error) {
	dir := filepath.Dir(path)
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the folder %s does not exist: create it first", dir)
	} else if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if err := errors.Join(backup.Verify(io.TeeReader(stream, temp)), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil || runtime.GOOS == "windows" { // which cannot sync a folder
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
