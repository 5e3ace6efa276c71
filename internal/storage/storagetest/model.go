package storagetest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
)

// Put returns the operation that sets key to value.
func Put(key, value string) storage.Op {
	return storage.Op{Kind: storage.OpPut, Key: []byte(key), Value: []byte(value)}
}

// Delete returns the operation that removes key.
func Delete(key string) storage.Op {
	return storage.Op{Kind: storage.OpDelete, Key: []byte(key)}
}

// DeleteRange returns the operation that removes the keys in [from, to).
func DeleteRange(from, to string) storage.Op {
	return storage.Op{Kind: storage.OpDeleteRange, Key: []byte(from), Value: []byte(to)}
}

// Model is what a store should hold, as a plain map.
type Model map[string]string

// Dump returns all that r holds.
func Dump(r storage.Reader) (Model, error) {
	m := Model{}
	return m, r.Scan(nil, nil, func(key, value []byte) error {
		m[string(key)] = string(value)
		return nil
	})
}

// Apply does to the model what Commit does to a store.
func (m Model) Apply(ops []storage.Op) {
	for _, op := range ops {
		switch op.Kind {
		case storage.OpPut:
			m[string(op.Key)] = string(op.Value)
		case storage.OpDelete:
			delete(m, string(op.Key))
		case storage.OpDeleteRange:
			maps.DeleteFunc(m, func(key, _ string) bool {
				return string(op.Key) <= key && key < string(op.Value)
			})
		}
	}
}

// MarkNew sets New on the puts whose keys will be absent, if ops are applied to m next.
func (m Model) MarkNew(ops []storage.Op) []storage.Op {
	then := maps.Clone(m)
	for i := range ops {
		_, present := then[string(ops[i].Key)]
		ops[i].New = ops[i].Kind == storage.OpPut && !present
		then.Apply(ops[i : i+1])
	}
	return ops
}

// RandomOps returns a few operations on a small set of keys, so that they
// collide. Values are incompressible, and about as long as headers or bodies.
func RandomOps(rng *rand.Rand) []storage.Op {
	ops := make([]storage.Op, 1+rng.IntN(12))
	for i := range ops {
		switch n := rng.IntN(100); {
		case n < 2:
			ops[i] = DeleteRange(randomKey(rng), randomKey(rng))
		case n < 30:
			ops[i] = Delete(randomKey(rng))
		default:
			value := make([]byte, rng.IntN([]int{50, 2000}[n%2]))
			for j := range value {
				value[j] = byte(rng.Uint32())
			}
			ops[i] = Put(randomKey(rng), string(value))
		}
	}
	return ops
}

func randomKey(rng *rand.Rand) string {
	const alphabet = "\x00\x01aez\xff"
	key := make([]byte, 1+rng.IntN(3))
	for i := range key {
		key[i] = alphabet[rng.IntN(len(alphabet))]
	}
	return string(key)
}

// A scan may make a store sort what it has, so the second half leaves several commits between scans.
func agreesWithMap(t *testing.T, s storage.Store) {
	rng := rand.New(rand.NewPCG(1, 2))
	model := Model{}
	for round := range 40 {
		snap, err := s.Snapshot()
		must(t, err)
		frozen := maps.Clone(model)
		for range 15 {
			ops := model.MarkNew(slices.Concat(RandomOps(rng), RandomOps(rng)))
			must(t, s.Commit(ops[:len(ops)/2], ops[len(ops)/2:]))
			model.Apply(ops)
			if compareGet(t, rng, s, model); round < 20 || rng.IntN(4) == 0 {
				compareScan(t, rng, s, model)
			}
		}
		compareGet(t, rng, snap, frozen)
		compareScan(t, rng, snap, frozen)
		must(t, snap.Close())
	}
}

func compareGet(t *testing.T, rng *rand.Rand, r storage.Reader, model Model) {
	keys := make([][]byte, rng.IntN(60))
	for i := range keys {
		keys[i] = []byte(randomKey(rng))
	}
	if rng.IntN(2) == 0 {
		slices.SortFunc(keys, slices.Compare)
	}
	got, err := r.Get(keys...)
	must(t, err)
	for i, key := range keys {
		if want, present := model[string(key)]; present != (got[i] != nil) || string(got[i]) != want {
			t.Fatalf("Get(%q) = %.20q, want %.20q (present: %t)", key, got[i], want, present)
		}
	}
}

func compareScan(t *testing.T, rng *rand.Rand, r storage.Reader, model Model) {
	from, to := randomKey(rng), randomKey(rng)
	var want []string
	for _, key := range slices.Sorted(maps.Keys(model)) {
		if from <= key && key < to {
			want = append(want, fmt.Sprintf("%s=%s", key, model[key]))
		}
	}
	wantScan(t, r, []byte(from), []byte(to), want...)
}
