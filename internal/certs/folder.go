package certs

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
)

// InUserFolder keeps the authority in the user's configuration folder, so that
// all of that user's servers share it. If it cannot, it warns and keeps nothing.
func InUserFolder(log *slog.Logger) Keeper {
	return func(fresh []byte) (kept []byte, err error) {
		dir, err := os.UserConfigDir()
		if err == nil {
			kept, err = keepInFile(filepath.Join(dir, "peeklock", "ca-key.pem"), fresh)
		}
		if err != nil {
			log.Warn("cannot keep the certificate authority, so clients must trust a new one after each start", "cause", err)
			return fresh, nil
		}
		return kept, nil
	}
}

func keepInFile(path string, fresh []byte) ([]byte, error) {
	kept, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createWhole(path, fresh); err == nil || errors.Is(err, fs.ErrExist) {
			kept, err = os.ReadFile(path) // another process may have come first
		}
	}
	if err != nil {
		return nil, err
	}
	if _, err := parseAuthority(kept); err != nil {
		return nil, fmt.Errorf("%s is damaged, so delete it to have a new one made: %w", path, err)
	}
	return kept, nil
}

// createWhole makes a file that only its owner can read. A link, unlike a
// rename, fails if the file exists, and nobody sees a part of it.
func createWhole(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".ca-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(content)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Link(temp.Name(), path)
}
