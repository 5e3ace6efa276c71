package journal

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/peeklock/peeklock/internal/storage"
)

// Restorer takes an entity's records back: kind by kind in the order of these
// methods, and each kind in key order. It fails on a record that cannot be right.
type Restorer interface {
	Subscription(Subscription) error
	Rule(Sub, Rule) error
	Counter(Counter) error
	Message(Header) error
	Transfer(Transfer) error
	Mark(source EntityID, number int64) error
	Sighting(Sighting) error
	SessionState(sub Sub, session string, size int, updated int64) error
}

// restorerOf reads the records of one kind.
type restorerOf[R any] struct {
	kind    byte
	restore func(to R, sub Sub, name, value []byte) error
}

var restorers = []restorerOf[Restorer]{
	{kindSubscription, func(to Restorer, sub Sub, _, value []byte) error {
		s := Subscription{Sub: sub}
		if err := json.Unmarshal(value, &s); err != nil {
			return err
		}
		return to.Subscription(s)
	}},
	{kindRule, func(to Restorer, sub Sub, _, value []byte) error {
		var r Rule
		if err := json.Unmarshal(value, &r); err != nil {
			return err
		}
		return to.Rule(sub, r)
	}},
	{kindLastNumber, func(to Restorer, sub Sub, _, value []byte) error {
		if len(value) != 8 {
			return errMalformed
		}
		return to.Counter(Counter{Sub: sub, Last: readInt(value)})
	}},
	{kindHeader, func(to Restorer, sub Sub, name, value []byte) error {
		h, err := parseHeader(sub, name, value)
		if err != nil {
			return err
		}
		return to.Message(h)
	}},
	{kindTransfer, func(to Restorer, _ Sub, name, value []byte) error {
		t, err := parseTransfer(name, value)
		if err != nil {
			return err
		}
		return to.Transfer(t)
	}},
	{kindMark, restoreMark[Restorer]},
	{kindDuplicate, func(to Restorer, _ Sub, name, value []byte) error {
		s, err := parseSighting(name, value)
		if err != nil {
			return err
		}
		return to.Sighting(s)
	}},
	{kindStateSize, func(to Restorer, sub Sub, name, value []byte) error {
		if len(value) != 16 {
			return errMalformed
		}
		return to.SessionState(sub, string(name), int(readInt(value)), readInt(value[8:]))
	}},
}

func restoreMark[R interface{ Mark(EntityID, int64) error }](to R, _ Sub, name, value []byte) error {
	if len(name) != 8 || len(value) != 8 {
		return errMalformed
	}
	return to.Mark(EntityID(readInt(name)), readInt(value))
}

// Replay gives a restorer every record of an entity but its blobs.
func Replay(from storage.Reader, id EntityID, to Restorer) error {
	return replay(from, id, restorers, to)
}

func replay[R any](from storage.Reader, id EntityID, kinds []restorerOf[R], to R) error {
	for _, r := range kinds {
		err := from.Scan(append(appendEntity(nil, id), r.kind), append(appendEntity(nil, id), r.kind+1), func(key, value []byte) error {
			if len(key) < prefixLen {
				return corrupt(key, errMalformed)
			}
			return corrupt(key, r.restore(to, Sub(binary.BigEndian.Uint32(key[prefixLen-4:])), key[prefixLen:], value))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// corrupt names the record that could not be read. It passes nil through.
func corrupt(key []byte, cause error) error {
	if cause == nil || errors.Is(cause, storage.ErrCorrupt) {
		return cause
	}
	return fmt.Errorf("%w: record %x: %w", storage.ErrCorrupt, key, cause)
}
