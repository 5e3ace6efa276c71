package journal

import "github.com/peeklock/peeklock/internal/storage"

var authorityKey = metaKey("tls-authority")

// AuthorityOp records the server's certificate authority: its certificate and key, as PEM.
func AuthorityOp(pem []byte) storage.Op { return put(authorityKey, pem) }

// ReadAuthority returns what AuthorityOp recorded, or nil.
func ReadAuthority(from storage.Reader) ([]byte, error) {
	values, err := from.Get(authorityKey)
	if err != nil {
		return nil, err
	}
	return values[0], nil
}
