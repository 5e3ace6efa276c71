package server

import (
	"crypto/rand"
	"encoding/base64"
	"errors"

	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/store"
)

// rootKey chooses the key with every right. Everyone knows the emulator's, so
// it opens only a server that no other machine can reach.
func rootKey(secret string, local bool, handle *store.Store) (key auth.Key, err error) {
	switch {
	case secret == connstr.WellKnownKey && !local:
		err = errors.New("the emulator's well-known key protects nothing, and a listener is not on loopback: choose another root key, or give none to have one generated")
	case secret == "" && local:
		secret = connstr.WellKnownKey
	case secret == "":
		secret, err = storedSecret(handle)
	}
	return auth.Key{Name: connstr.RootKeyName, Secret: secret, Rights: auth.Manage}, err
}

// storedSecret returns the store's own root key, made on first use, so that
// clients' connection strings outlive a restart.
func storedSecret(handle *store.Store) (string, error) {
	s, release, err := storage.Claim(handle)
	if err != nil {
		return "", err
	}
	defer release()
	catalog, err := journal.ReadCatalog(s)
	if err != nil || catalog.RootKey != "" {
		return catalog.RootKey, err
	}
	random := make([]byte, 32)
	if _, err := rand.Read(random); err != nil {
		return "", err
	}
	secret := base64.StdEncoding.EncodeToString(random)
	return secret, s.Commit([]storage.Op{journal.FormatOp(), journal.RootKeyOp(secret)})
}
