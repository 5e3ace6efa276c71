package pebblestore_test

import (
	"io"
	"testing"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/store"
)

func init() {
	f := fixtures["v1-authority"]
	f.write, f.check = writeV1Authority, checkV1Authority
	fixtures["v1-authority"] = f
}

// The store does not look inside the record, so the fixture needs no private key.
const v1Authority = "a certificate authority for the fixture"

func writeV1Authority(t *testing.T, clock *clockx.Mock, data string, backup io.Writer) {
	t.Run("only life", func(t *testing.T) {
		ns := openNamespace(t, openStore(t, data), clock)
		_, err := actors.Plumbing{Namespace: ns}.KeepAuthority([]byte(v1Authority))
		noError(t, err)
		noError(t, ns.Backup(t.Context(), backup))
	})
}

func checkV1Authority(t *testing.T, s *store.Store) {
	kept, err := actors.Plumbing{Namespace: openNamespace(t, s, clockx.NewMock())}.KeepAuthority([]byte("a new one"))
	noError(t, err)
	same(t, "the authority", string(kept), v1Authority)
}
