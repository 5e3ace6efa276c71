package server

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"path/filepath"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb"
	"github.com/peeklock/peeklock/internal/storage/postgres"
)

func openStore(ctx context.Context, config Config) (storage.Store, error) {
	switch {
	case config.Memory:
		return storage.NewMemory(), nil
	case config.Cluster != "":
		return postgres.OpenShared(ctx, config.Store, postgres.Options{Logger: config.Logger})
	case config.Store != "":
		return postgres.Open(ctx, config.Store, postgres.Options{Logger: config.Logger})
	}
	return pebbledb.Open(config.DataDir, pebbledb.Options{Logger: config.Logger})
}

// Data says for people where the server keeps its data: a folder, or a database
// without its password. It is empty for a server in memory.
func (s *Server) Data() string {
	switch {
	case s.config.Memory:
		return ""
	case s.config.Store != "":
		database, _ := postgres.Describe(s.config.Store) // it has been opened
		return database
	}
	if abs, err := filepath.Abs(s.config.DataDir); err == nil {
		return abs
	}
	return s.config.DataDir
}

// storedSecret returns the store's own root key, made on first use, so that
// clients' connection strings outlive a restart.
func storedSecret(ctx context.Context, s storage.Store) (secret string, err error) {
	err = amend(ctx, s, func(catalog journal.Catalog) ([]storage.Op, error) {
		if secret = catalog.RootKey; secret != "" {
			return nil, nil
		}
		random := make([]byte, 32)
		_, err := rand.Read(random)
		secret = base64.StdEncoding.EncodeToString(random)
		return []storage.Op{journal.RootKeyOp(secret)}, err
	})
	return secret, err
}

// storedAuthority is [Server.keepAuthority] before there is a namespace.
func storedAuthority(ctx context.Context, s storage.Store, fresh []byte) (kept []byte, err error) {
	err = amend(ctx, s, func(journal.Catalog) (planned []storage.Op, err error) {
		kept, err = journal.KeepSecret(s, journal.AuthoritySecret, fresh, func(ops ...storage.Op) error {
			planned = ops
			return nil
		})
		return planned, err
	})
	return kept, err
}

// amend commits what plan returns, and plans again if another node came between.
func amend(ctx context.Context, s storage.Store, plan func(journal.Catalog) ([]storage.Op, error)) error {
	try := func(commit func([]storage.Op) error) error {
		catalog, err := journal.ReadCatalog(s)
		if err != nil {
			return err
		}
		ops, err := plan(catalog)
		if err != nil || len(ops) == 0 {
			return err
		}
		if catalog.Fresh { // or else it would lower the version
			ops = append(ops, journal.FormatOp())
		}
		return commit(ops)
	}
	shared, ok := s.(storage.Shared)
	if !ok {
		return try(func(ops []storage.Op) error { return s.Commit(ops) })
	}
	return storage.Exclusively(ctx, shared, func(tenure storage.Tenure) error {
		return try(func(ops []storage.Op) error {
			fenced, err := shared.CommitEach([]storage.Group{{Ops: ops, Tenure: tenure}})
			if err == nil && fenced[0] {
				return storage.ErrFenced
			}
			return err
		})
	})
}
