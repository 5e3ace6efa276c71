package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/peeklock/peeklock/internal/storage"
)

// Catalog is what a store says of the namespace as a whole.
type Catalog struct {
	Fresh    bool      // the store is empty, and wants FormatOp
	LastTime time.Time // the broker's time at the last commit; zero if there was none
	LastID   EntityID
	RootKey  string // the generated one; empty if none was ever needed
	Entities []Entity
}

var (
	formatKey  = metaKey("format")
	clockKey   = metaKey("clock")
	lastIDKey  = metaKey("last-entity")
	rootKeyKey = metaKey("root-key")
)

// Version numbers the layout of the records. A store has the lowest version that
// can describe it, so a backup or a database that holds only queues and topics still
// opens in an older release. The next is 4, since 3 names a layout of the data folder.
const Version = 2

// versionOf says which version brought each kind of entity.
var versionOf = map[string]int64{KindQueue: 1, KindTopic: 1, KindDepot: 2, KindHub: 2}

// FormatOp marks a fresh store as ours.
func FormatOp() storage.Op { return put(formatKey, appendInt(nil, 1)) }

// ClockOp records the broker's time.
func ClockOp(now time.Time) storage.Op { return put(clockKey, appendInt(nil, now.UnixMicro())) }

// RootKeyOp records a generated root key.
func RootKeyOp(secret string) storage.Op { return put(rootKeyKey, []byte(secret)) }

// CreateOps adds an entity, whose id is the highest yet.
func CreateOps(e Entity) []storage.Op {
	ops := []storage.Op{put(catalogKey(e.Name), marshal(e)), put(lastIDKey, appendInt(nil, int64(e.ID)))}
	if versionOf[e.Kind] > 1 {
		ops = append(ops, put(formatKey, appendInt(nil, Version)))
	}
	return ops
}

// DeleteOps removes an entity with all that it holds.
func DeleteOps(id EntityID, name string) []storage.Op {
	return []storage.Op{
		{Kind: storage.OpDelete, Key: catalogKey(name)},
		{Kind: storage.OpDeleteRange, Key: appendEntity(nil, id), Value: appendEntity(nil, id+1)},
	}
}

// ReadCatalog reads a store's catalog, and refuses a store of a newer format.
// Other nodes may commit meanwhile, so what seems damaged is looked at again.
func ReadCatalog(from storage.Reader) (Catalog, error) {
	keys := [][]byte{clockKey, formatKey, lastIDKey, rootKeyKey}
	values, err := from.Get(keys...)
	if err != nil {
		return Catalog{}, err
	}
	clock, format, lastID := values[0], values[1], values[2]
	if format == nil {
		err := from.Scan(nil, nil, func([]byte, []byte) error {
			return corrupt(formatKey, errors.New("the store holds data but no format version"))
		})
		if err != nil {
			if again, failed := from.Get(formatKey); failed == nil && again[0] != nil {
				return ReadCatalog(from)
			}
		}
		return Catalog{Fresh: true}, err
	}
	if len(format) == 8 && readInt(format) > Version {
		return Catalog{}, fmt.Errorf("the store has format version %d and this release reads up to %d: use a newer Peeklock",
			readInt(format), Version)
	}
	for i, value := range values[:3] {
		if value != nil && len(value) != 8 {
			return Catalog{}, corrupt(keys[i], errMalformed)
		}
	}

	c := Catalog{RootKey: string(values[3])}
	if clock != nil {
		c.LastTime = time.UnixMicro(readInt(clock))
	}
	if lastID != nil {
		c.LastID = EntityID(readInt(lastID))
	}
	err = from.Scan([]byte{spaceCatalog}, []byte{spaceCatalog + 1}, func(key, value []byte) error {
		e, err := parseEntity(key, value)
		c.Entities = append(c.Entities, e)
		return err
	})
	for i := 0; i < len(c.Entities) && err == nil; i++ {
		if e := &c.Entities[i]; e.ID > c.LastID {
			if c.LastID, err = ReadLastID(from); err == nil && e.ID > c.LastID {
				err = corrupt(catalogKey(e.Name), errMalformed)
			}
		}
	}
	return c, err
}

// ErrNoEntity means that the catalog has no such name.
var ErrNoEntity = errors.New("it is not in the store")

// ReadEntity reads the description of an entity.
func ReadEntity(from storage.Reader, name string) (Entity, error) {
	values, err := from.Get(catalogKey(name))
	if err != nil {
		return Entity{}, err
	} else if values[0] == nil {
		return Entity{}, ErrNoEntity
	}
	return parseEntity(catalogKey(name), values[0])
}

// ReadLastID returns the highest id that an entity has had.
func ReadLastID(from storage.Reader) (EntityID, error) {
	switch values, err := from.Get(lastIDKey); {
	case err != nil || values[0] == nil:
		return 0, err
	case len(values[0]) != 8:
		return 0, corrupt(lastIDKey, errMalformed)
	default:
		return EntityID(readInt(values[0])), nil
	}
}

// Description is how an entity is shown to those who look it up.
func (e Entity) Description() Subscription {
	return Subscription{Name: e.Name, Settings: e.Settings, Profile: e.Profile, Hub: e.Hub}
}

// ReadDescriptions returns an entity's own description and those of its subscriptions, and loads nothing else.
func ReadDescriptions(from storage.Reader, e Entity) ([]Subscription, error) {
	all := []Subscription{e.Description()}
	if e.Kind != KindTopic && e.Kind != KindDepot {
		return all, nil
	}
	err := replay(from, e.ID, []restorerOf[*[]Subscription]{{kindSubscription, func(to *[]Subscription, sub Sub, _, value []byte) error {
		s := Subscription{Sub: sub}
		err := json.Unmarshal(value, &s)
		*to = append(*to, s)
		return err
	}}}, &all)
	return all, err
}

func parseEntity(key, value []byte) (e Entity, err error) {
	if err := json.Unmarshal(value, &e); err != nil || e.ID == 0 || versionOf[e.Kind] == 0 {
		return e, corrupt(key, errors.Join(errMalformed, err))
	}
	return e, nil
}
