package journal

import "github.com/peeklock/peeklock/internal/storage"

// AuthoritySecret names the certificate authority.
const AuthoritySecret = "tls-authority"

// SecretOp records something that the server makes once and keeps, such as its certificate authority.
func SecretOp(name string, secret []byte) storage.Op { return put(metaKey(name), secret) }

// ReadSecret returns what SecretOp recorded, or nil.
func ReadSecret(from storage.Reader, name string) ([]byte, error) {
	values, err := from.Get(metaKey(name))
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

// KeepSecret returns the secret that is stored. If there is none, it has fresh committed and returns that.
func KeepSecret(from storage.Reader, name string, fresh []byte, commit func(...storage.Op) error) ([]byte, error) {
	kept, err := ReadSecret(from, name)
	if err != nil || kept != nil {
		return kept, err
	}
	if err := commit(SecretOp(name, fresh)); err != nil {
		return nil, err
	}
	return fresh, nil
}
