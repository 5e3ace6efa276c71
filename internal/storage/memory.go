package storage

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/tidwall/btree"
)

// Memory is a Store that lives and dies with the process.
// A commit fails only if [Op.New] is set falsely, which is a bug.
type Memory struct {
	mu      sync.RWMutex
	records *btree.Map[string, []byte]
	closed  atomic.Bool
	origin  *Memory // the store that this is a snapshot of, or nil

	// recent holds the newest records, which override those in the tree. Most
	// messages are deleted soon after they are put, and so are never sorted.
	recent map[shortKey][]byte
}

// shortKey is a key's length, and then its bytes.
type shortKey [24]byte

const maxRecent = 4096

func shorten(key []byte) (short shortKey, ok bool) {
	short[0] = byte(len(key))
	return short, copy(short[1:], key) == len(key)
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	return &Memory{records: new(btree.Map[string, []byte]), recent: map[shortKey][]byte{}}
}

// Commit implements Store. It keeps the value slices themselves.
func (m *Memory) Commit(groups ...[]Op) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isClosed() {
		return ErrClosed
	}
	var err error
	for _, group := range groups {
		for i := range group {
			if group[i].New && m.valueOf(group[i].Key) != nil {
				err = fmt.Errorf("a put of the key %x says that it is new, and it is not", group[i].Key)
			}
			m.apply(&group[i])
		}
	}
	if len(m.recent) > maxRecent {
		m.sortRecent()
	}
	return err
}

// valueOf returns nil if the key is absent.
func (m *Memory) valueOf(key []byte) (value []byte) {
	if short, isShort := shorten(key); isShort {
		value = m.recent[short]
	}
	if value == nil {
		value, _ = m.records.Get(unsafe.String(unsafe.SliceData(key), len(key))) // not kept, so not copied
	}
	return value
}

func (m *Memory) sortRecent() {
	for key, value := range m.recent {
		m.records.Set(string(key[1:1+key[0]]), value)
	}
	clear(m.recent)
}

func (m *Memory) apply(op *Op) {
	short, isShort := shorten(op.Key)
	switch op.Kind {
	case OpPut:
		value := op.Value
		if value == nil {
			value = []byte{} // to Get, nil means absent
		}
		if isShort {
			m.recent[short] = value
		} else {
			m.records.Set(string(op.Key), value)
		}
	case OpDelete:
		if isShort {
			delete(m.recent, short)
		}
		m.records.Delete(unsafe.String(unsafe.SliceData(op.Key), len(op.Key))) // not kept, so not copied
	case OpDeleteRange:
		m.sortRecent()
		var doomed []string
		m.records.Ascend(string(op.Key), func(key string, _ []byte) bool {
			if key >= string(op.Value) {
				return false
			}
			doomed = append(doomed, key)
			return true
		})
		for _, key := range doomed {
			m.records.Delete(key)
		}
	}
}

// Get implements Reader.
func (m *Memory) Get(keys ...[]byte) ([][]byte, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.isClosed() {
		return nil, ErrClosed
	}
	values := make([][]byte, len(keys))
	for i, key := range keys {
		values[i] = m.valueOf(key)
	}
	return values, nil
}

// Scan implements Reader. It walks a copy-on-write copy, so a slow visit holds
// up no commit and may itself use the store.
func (m *Memory) Scan(from, to []byte, visit func(key, value []byte) error) error {
	records, err := m.copyRecords()
	if err != nil {
		return err
	}
	var buf []byte
	records.Ascend(string(from), func(key string, value []byte) bool {
		if to != nil && key >= string(to) {
			return false
		}
		buf = append(buf[:0], key...)
		err = visit(buf, value)
		return err == nil
	})
	return err
}

// Snapshot implements Store.
func (m *Memory) Snapshot() (Snapshot, error) {
	records, err := m.copyRecords()
	if err != nil {
		return nil, err
	}
	return &Memory{records: records, origin: m}, nil
}

func (m *Memory) copyRecords() (*btree.Map[string, []byte], error) {
	m.mu.Lock() // Copy marks the original's nodes as shared, which is a write
	defer m.mu.Unlock()
	if m.isClosed() {
		return nil, ErrClosed
	}
	m.sortRecent()
	return m.records.Copy(), nil
}

// Failed implements Store. The channel is nil, and so never ready.
func (m *Memory) Failed() <-chan struct{} { return nil }

// Err implements Store.
func (m *Memory) Err() error { return nil }

// Close implements Store. It drops the records.
func (m *Memory) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed.Store(true)
	m.records, m.recent = nil, nil
	return nil
}

func (m *Memory) isClosed() bool {
	return m.closed.Load() || m.origin != nil && m.origin.closed.Load()
}
