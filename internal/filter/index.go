package filter

import (
	"math/bits"
	"slices"
)

// index finds the correlation filters that a message may match, without looking
// at the others.
//
// It is a trie. A filter's path is the hashes of its terms, in sorted order. A
// message has terms too, one for each field and property, and the search follows
// only those. So filters that share some terms share a few nodes, and the term in
// which they differ is one lookup. A node's key is a hash of its path, so the
// whole trie is one map with no pointers. A collision can only add a candidate,
// and the router evaluates every candidate.
type index struct {
	nodes map[uint64]trieNode
	next  []ruleRef // by rule number: another rule whose path ends at the same node

	// Which of a message's terms are worth hashing, by term.field.
	fields [applicationProperty + 1]bool
}

type trieNode struct {
	first    ruleRef // a rule whose path ends here
	branches bool
}

// ruleRef is a rule's number plus one. Zero is no rule.
type ruleRef int32

func newIndex(rules []routedRule) index {
	count := 0
	for _, r := range rules {
		if c, ok := r.filter.(*correlation); ok {
			count += len(c.hashes)
		}
	}
	x := index{nodes: make(map[uint64]trieNode, count), next: make([]ruleRef, len(rules))}
	for number, r := range rules {
		if c, ok := r.filter.(*correlation); ok {
			x.add(number, c)
		}
	}
	return x
}

func (x *index) add(number int, c *correlation) {
	for i := range c.terms {
		x.fields[c.terms[i].field] = true
	}
	var key uint64
	for i, hash := range c.hashes {
		key = child(key, hash)
		n := x.nodes[key]
		if i < len(c.hashes)-1 {
			n.branches = true
		} else {
			x.next[number], n.first = n.first, ruleRef(number+1)
		}
		x.nodes[key] = n
	}
}

func child(parent, hash uint64) uint64 {
	return bits.RotateLeft64(parent, 23)*0x9e3779b97f4a7c15 + hash
}

// hashTerms gives the hashes of a message's terms, sorted and distinct. It
// overwrites buffer.
func (x *index) hashTerms(buffer []uint64, m *view) []uint64 {
	hashes := buffer[:0]
	for field := range m.fields {
		if x.fields[field] && m.fields[field] != nil {
			hashes = append(hashes, term{field: field, value: m.field(field)}.hash())
		}
	}
	if x.fields[applicationProperty] {
		for _, p := range m.properties {
			hashes = append(hashes, p.term().hash())
		}
	}
	slices.Sort(hashes)
	return slices.Compact(hashes)
}

// search appends the numbers of the rules below a node whose remaining terms are
// all among hashes. The root's key is 0.
func (x *index) search(dst []int32, parent uint64, hashes []uint64) []int32 {
	for i, hash := range hashes {
		key := child(parent, hash)
		n := x.nodes[key]
		for ref := n.first; ref != 0; ref = x.next[ref-1] {
			dst = append(dst, int32(ref-1))
		}
		if n.branches {
			dst = x.search(dst, key, hashes[i+1:])
		}
	}
	return dst
}
