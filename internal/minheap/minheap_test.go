package minheap

import (
	"math/rand/v2"
	"testing"
)

type item struct {
	Slot
	key int
}

func (a *item) Less(b *item) bool { return a.key < b.key }

func TestMinIsTheLeastAfterAnyPushMoveOrRemove(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	items := make([]item, 50)
	var h Heap[*item]
	in := map[*item]bool{}
	for range 20_000 {
		x := &items[random.IntN(len(items))]
		if random.IntN(3) == 0 {
			h.Remove(x)
			delete(in, x)
		} else {
			x.key = random.IntN(100)
			h.Push(x)
			in[x] = true
		}
		if h.Len() != len(in) || x.InHeap() != in[x] {
			t.Fatalf("Len = %d, InHeap = %v; want %d, %v", h.Len(), x.InHeap(), len(in), in[x])
		}
		for other := range in {
			if other.key < h.Min().key {
				t.Fatalf("Min is %d, but %d is in the heap", h.Min().key, other.key)
			}
		}
	}
}
