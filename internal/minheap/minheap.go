// Package minheap is a binary heap whose items know their place in it, so any
// item can be removed or moved without a search. It is container/heap without
// the five methods that every use of that package must repeat.
package minheap

// Slot is embedded in an item and holds its place. An item is in at most one heap.
type Slot struct {
	place int // index + 1, so that zero means "in no heap"
}

// InHeap reports whether the item is in a heap.
func (s *Slot) InHeap() bool { return s.place != 0 }

func (s *Slot) slot() *Slot { return s }

// Item is a pointer to a struct that embeds [Slot].
type Item[T any] interface {
	Less(T) bool
	slot() *Slot
}

// Heap yields its least item first. The zero value is empty.
type Heap[T Item[T]] struct{ items []T }

// Len returns the number of items.
func (h *Heap[T]) Len() int { return len(h.items) }

// Min returns the least item of a heap that is not empty.
func (h *Heap[T]) Min() T { return h.items[0] }

// Push adds x, or moves it to its proper place if it is in the heap already.
func (h *Heap[T]) Push(x T) {
	if place := x.slot().place; place != 0 {
		h.settle(x, place-1)
		return
	}
	h.items = append(h.items, x)
	h.settle(x, len(h.items)-1)
}

// Remove takes x out, if it is in.
func (h *Heap[T]) Remove(x T) {
	s := x.slot()
	if s.place == 0 {
		return
	}
	i, end := s.place-1, len(h.items)-1
	s.place = 0
	last := h.items[end]
	clear(h.items[end:])
	h.items = h.items[:end]
	if i != end {
		h.settle(last, i)
	}
}

// settle puts x into the hole at i, first moving the hole up or down to where x belongs.
func (h *Heap[T]) settle(x T, i int) {
	for i > 0 && x.Less(h.items[(i-1)/2]) {
		h.set(i, h.items[(i-1)/2])
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h.items); child = 2*i + 1 {
		if child+1 < len(h.items) && h.items[child+1].Less(h.items[child]) {
			child++
		}
		if !h.items[child].Less(x) {
			break
		}
		h.set(i, h.items[child])
		i = child
	}
	h.set(i, x)
}

func (h *Heap[T]) set(i int, x T) {
	h.items[i] = x
	x.slot().place = i + 1
}
