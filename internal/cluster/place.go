package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync/atomic"

	protocluster "github.com/asynkron/protoactor-go/cluster"
)

const placedKind = "entity"

// A placer keeps the last ring that it used, as calls come in long runs.
type placer struct{ last atomic.Pointer[ring] }

type ring struct {
	among     []string
	hash      *protocluster.Rendezvous
	addresses map[string]string // by alias
}

func (p *placer) place(key string, among []string) string {
	r := p.last.Load()
	if r == nil || !slices.Equal(r.among, among) {
		r = newRing(among)
		p.last.Store(r)
	}
	return r.addresses[r.hash.GetByClusterIdentity(&protocluster.ClusterIdentity{Kind: placedKind, Identity: key})]
}

// newRing gives each address the quarters of its digest as aliases. Proto.Actor scores
// by FNV over the key and then the address, which hardly mixes: of three nodes on
// consecutive ports one would get half of the keys, and with a single alias each,
// shares would still be off by a fifth.
//
// Nodes of different releases must choose alike, so the aliases cannot change.
func newRing(among []string) *ring {
	r := &ring{among: slices.Clone(among), hash: protocluster.NewRendezvous(), addresses: map[string]string{}}
	var members protocluster.Members
	for _, address := range among {
		digest := sha256.Sum256([]byte(address))
		for quarter := range slices.Chunk(digest[:], len(digest)/4) {
			name := hex.EncodeToString(quarter)
			alias := &protocluster.Member{Id: name, Host: name, Kinds: []string{placedKind}}
			members = append(members, alias)
			r.addresses[alias.Address()] = address
		}
	}
	r.hash.UpdateMembers(members)
	return r
}
