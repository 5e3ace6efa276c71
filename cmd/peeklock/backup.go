package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/api"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/connstr"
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
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			to, path := connstr.Local, args[0]
			if connection != "" {
				if to, err = connstr.Parse(connection); err != nil {
					return err
				}
			}
			if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
				return fmt.Errorf("%s is not a regular file: name a file to write", path)
			} else if err == nil && !force {
				return fmt.Errorf("%s exists: choose another name, or replace it with --force", path)
			}
			stream, err := requestBackup(cmd.Context(), to)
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

func requestBackup(ctx context.Context, to connstr.Connection) (io.ReadCloser, error) {
	scheme := "http://"
	if to.TLS {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+to.Host+api.BackupPath, nil)
	if err != nil {
		return nil, err
	}
	key := auth.Key{Name: to.KeyName, Secret: to.Key}
	request.Header.Set("Authorization", auth.Sign(key, "sb://"+to.Host+"/", clockx.Real().Now().Add(10*time.Minute)))
	// No proxy and no redirect: the token must go to this server alone.
	response, err := (&http.Transport{DisableKeepAlives: true, TLSHandshakeTimeout: time.Minute, ResponseHeaderTimeout: time.Minute}).RoundTrip(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, fmt.Errorf("cannot trust %s: %w: set SSL_CERT_FILE to a copy of its /-/ca.pem, and call it by a name that it has", to.Host, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w: start the server, or set PEEKLOCK_CONNECTION_STRING", to.Host, err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		problem := api.Problem{Error: "it does not answer as Peeklock does"}
		_ = json.NewDecoder(io.LimitReader(response.Body, 4<<10)).Decode(&problem) // the default says that this failed
		return nil, fmt.Errorf("%s refused the backup (%d): %s", to.Host, response.StatusCode, problem.Error)
	}
	return response.Body, nil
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
