package postgres

import (
	"bytes"
	"slices"

	"github.com/tidwall/btree"

	"github.com/peeklock/peeklock/internal/storage"
)

// headBytes is how much of a key the index holds. schema.sql has the same number.
const headBytes = 2048

// changes has the effect of a list of operations, if the ranges are deleted
// first. No key is in it twice, and each part is in ascending order.
type changes struct {
	lows, highs  [][]byte
	gone         [][]byte
	keys, values [][]byte
	bytes        int
}

func fold(groups [][]storage.Op) (c changes) {
	points := btree.NewBTreeGOptions(func(a, b *storage.Op) bool { return bytes.Compare(a.Key, b.Key) < 0 }, btree.Options{NoLocks: true})
	var ranges []storage.Op
	var covered []*storage.Op
	for _, ops := range groups {
		for i := range ops {
			op := &ops[i]
			if op.Kind != storage.OpDeleteRange {
				points.Set(op)
				continue
			}
			if bytes.Compare(op.Key, op.Value) >= 0 {
				continue
			}
			ranges, covered = append(ranges, *op), covered[:0]
			points.Ascend(op, func(point *storage.Op) bool {
				inside := bytes.Compare(point.Key, op.Value) < 0
				if inside {
					covered = append(covered, point)
				}
				return inside
			})
			for _, point := range covered {
				points.Delete(point)
			}
		}
	}
	points.Scan(func(op *storage.Op) bool {
		switch {
		case op.Kind == storage.OpPut:
			c.keys, c.values = append(c.keys, notNull(op.Key)), append(c.values, notNull(op.Value))
			c.bytes += len(op.Key) + len(op.Value)
		case len(op.Key) < headBytes:
			c.gone = append(c.gone, notNull(op.Key))
		default: // others may have the same head
			ranges = append(ranges, storage.Op{Key: op.Key, Value: after(op.Key)})
		}
		return true
	})

	slices.SortFunc(ranges, func(a, b storage.Op) int { return bytes.Compare(a.Key, b.Key) })
	for _, r := range ranges {
		if last := len(c.highs) - 1; last < 0 || bytes.Compare(r.Key, c.highs[last]) > 0 {
			c.lows, c.highs = append(c.lows, notNull(r.Key)), append(c.highs, r.Value)
		} else if bytes.Compare(r.Value, c.highs[last]) > 0 {
			c.highs[last] = r.Value
		}
	}
	return c
}

// after returns the first key after a key.
func after(key []byte) []byte { return append(slices.Clip(key), 0) }

// notNull keeps the driver from sending nil as NULL.
func notNull(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}
