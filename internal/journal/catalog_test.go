package journal

import (
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
)

// overtaken is a store to which another node commits just before the first scan.
type overtaken struct {
	storage.Store
	ops []storage.Op
}

func (o *overtaken) Scan(from, to []byte, visit func(key, value []byte) error) error {
	if err := o.Commit(o.ops); err != nil {
		return err
	}
	o.ops = nil
	return o.Store.Scan(from, to, visit)
}

func TestACommitWhileTheCatalogIsReadIsNoDamage(t *testing.T) {
	format, create := []storage.Op{FormatOp()}, CreateOps(Entity{ID: 7, Name: "q", Kind: KindQueue})
	for name, c := range map[string]struct {
		before, during []storage.Op
		damaged        bool
	}{
		"the first commit":           {nil, append(format, create...), false},
		"a creation":                 {format, create, false},
		"data with no format":        {nil, create, true},
		"an id that was never given": {format, create[:1], true},
	} {
		s := &overtaken{storage.NewMemory(), c.during}
		if err := s.Commit(c.before); err != nil {
			t.Fatal(err)
		}
		got, err := ReadCatalog(s)
		if (err != nil) != c.damaged || err == nil && (got.Fresh || got.LastID != 7 || len(got.Entities) != 1) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}
